//! Which PTX instruction each operation on each type is.

use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use warplock_sass::PtxModule;
use warplock_toolchain::Toolchain;

use crate::{cell::Cell, module, target};

const TARGETS: [&str; 3] = ["sm_52", "sm_60", "sm_90"];

const TYPES: [&str; 12] = [
    "packed u8",
    "packed f16",
    "u8",
    "i16",
    "f16",
    "bf16",
    "u32",
    "i32",
    "f32",
    "i64",
    "f64",
    "u128",
];

const FOR_NUMBERS: [&str; 10] = [
    "load",
    "store",
    "swap",
    "compare_exchange",
    "fetch_add",
    "store_add",
    "fetch_sub",
    "fetch_mul",
    "fetch_max",
    "store_min",
];

const FOR_INTEGERS: [&str; 7] = [
    "fetch_and",
    "store_or",
    "fetch_xor",
    "fetch_nand",
    "fetch_saturating_add",
    "fetch_inc",
    "fetch_dec",
];

/// The accesses of a kernel without their ordering and scope, or `loop` for the shared CAS loop.
fn describe(instructions: &[&str]) -> String {
    let opcodes = instructions
        .iter()
        .filter_map(|text| text.split_whitespace().find(|word| word.contains('.')));
    let opcodes = opcodes.collect_vec();
    let has = |part| opcodes.iter().any(|opcode| opcode.contains(part));
    if has("shfl") && has(".cas") {
        // Two, and one more where ballots stand in for `match`. More would be copies in the arms of a branch.
        let count = |prefix| opcodes.iter().filter(|opcode| opcode.starts_with(prefix)).count();
        assert_eq!(count("vote.sync.ballot") + count("match"), 3, "{instructions:#?}");
        return "loop".into();
    }
    let is_shown = |part: &&str| !["relaxed", "volatile", "gpu", "noftz"].contains(part);
    opcodes
        .iter()
        .map(|opcode| opcode.split('.').filter(is_shown).join("."))
        .sorted()
        .dedup()
        .join(" ")
}

#[test]
fn each_operation_is_the_native_instruction_where_there_is_one() {
    let cells = iproduct!(FOR_NUMBERS.iter().chain(&FOR_INTEGERS), TYPES)
        .filter(|(operation, ty)| !(FOR_INTEGERS.contains(operation) && ty.contains('f')))
        .map(|(operation, ty)| Cell { operation, ty, scope: "Device", order: "Relaxed" })
        .collect_vec();
    let exists = |cell: &Cell, name| cell.ty != "u128" || name == "sm_90";
    let compile = |name| {
        let kernels = cells.iter().filter(|cell| exists(cell, name)).map(Cell::rust).join("");
        PtxModule::parse(
            Toolchain::new().unwrap().compile(&module(&kernels), target(name)).unwrap().text(),
        )
    };
    let modules: Vec<_> = TARGETS.into_par_iter().map(compile).collect();

    let mut table = String::new();
    for (operation, cells) in &cells.iter().chunk_by(|cell| cell.operation) {
        table += &format!("{operation}\n");
        let on_targets = |cell: &Cell| {
            let each = TARGETS.iter().zip(&modules).filter(|(name, _)| exists(cell, name));
            let each =
                each.map(|(name, module)| (name, describe(&module.synchronisation(&cell.name()))));
            let since = |(name, text)| {
                if name == &TARGETS[0] { text } else { format!("from {name}: {text}") }
            };
            each.dedup_by(|a, b| a.1 == b.1).map(since).join(", ")
        };
        let described = cells.map(|cell| (on_targets(cell), cell.ty)).collect_vec();
        for text in described.iter().map(|(text, _)| text).unique() {
            let types =
                described.iter().filter(|(other, _)| other == text).map(|(_, ty)| ty).join(", ");
            table += &format!("    {text:<48} {types}\n");
        }
    }
    insta::assert_snapshot!("instructions", table);
}
