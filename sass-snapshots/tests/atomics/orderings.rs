//! The fences, cache control and scope of each operation in the SASS, and the same from nvcc.

use std::{collections::BTreeMap, sync::LazyLock};

use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use warplock_sass::{Kernel, Listing};
use warplock_toolchain::{Source, Toolchain};

use crate::{cell::Cell, module, target};

/// One for each way of expressing an ordering. libcu++ has no atomics on the first.
const TARGETS: [&str; 5] = ["compute_52:sm_75", "sm_61", "compute_60:sm_75", "sm_75", "sm_90"];

const SCOPES: [&str; 4] = ["Block", "Cluster", "Device", "System"];
const ORDERS: [&str; 5] = ["Relaxed", "Acquire", "Release", "AcqRel", "SeqCst"];

/// Every width of the basic operations, and each other path through the library.
const OPERATIONS: [(&str, &[&str]); 11] = [
    ("fence", &["u32"]),
    ("load", &["packed u8", "packed u16", "u32", "u64", "u128"]),
    ("store", &["packed u8", "packed u16", "u32", "u64", "u128"]),
    ("swap", &["u32", "u64", "u128"]),
    ("compare_exchange", &["packed u8", "packed u16", "u32", "u64", "u128"]),
    ("fetch_add", &["packed u8", "u32", "u64", "f32"]),
    ("store_add", &["u32"]),
    ("fetch_and", &["packed u16", "u64"]),
    ("fetch_min", &["i32"]),
    ("fetch_max", &["f32"]),
    ("fetch_update", &["u32"]),
];

/// By target, operation and type, and then by scope and ordering, as indices: what the SASS has.
type Table = BTreeMap<(String, String), BTreeMap<(usize, usize), String>>;

static OURS: LazyLock<Table> = LazyLock::new(|| {
    measure(&TARGETS, |_| true, |cells| module(&cells.iter().map(Cell::rust).join("")))
});

fn exists(cell: &Cell, target: &str) -> bool {
    let has_order = match cell.operation {
        "fence" => cell.order != "Relaxed",
        "load" => !matches!(cell.order, "Release" | "AcqRel"),
        "store" => !matches!(cell.order, "Acquire" | "AcqRel"),
        _ => true,
    };
    has_order
        && (target == "sm_90" || cell.ty != "u128" && cell.scope != "Cluster")
        && (target != TARGETS[0] || cell.scope != "System")
}

fn measure(targets: &[&str], keep: fn(&Cell) -> bool, source: fn(&[Cell]) -> Source) -> Table {
    let on_target = |&name: &&str| {
        let rows = OPERATIONS
            .iter()
            .flat_map(|&(operation, types)| types.iter().map(move |&ty| (operation, ty)));
        let cells = iproduct!(rows, SCOPES, ORDERS)
            .map(|((operation, ty), scope, order)| Cell { operation, ty, scope, order })
            .filter(|cell| exists(cell, name) && keep(cell))
            .collect_vec();
        let toolchain = Toolchain::new().unwrap();
        let cubin = toolchain
            .build(&source(&cells), target(name))
            .unwrap_or_else(|error| panic!("{error}"));
        let text = toolchain.disassemble(&cubin).unwrap();
        let listing = Listing::parse(&text).unwrap();
        let kernels: BTreeMap<_, _> =
            listing.kernels().map(|entry| (entry.symbol(), entry.read())).collect();
        let mut table = Table::new();
        for cell in cells {
            let row =
                table.entry((name.into(), format!("{} {}", cell.operation, cell.ty))).or_default();
            row.insert(
                place(cell.scope, cell.order),
                signature(&kernels[&*cell.name()], cell.order),
            );
        }
        table
    };
    targets.par_iter().flat_map(on_target).collect()
}

fn place(scope: &str, order: &str) -> (usize, usize) {
    let index = |names: &[&str], name| names.iter().position(|&other| other == name).unwrap();
    (index(&SCOPES, scope), index(&ORDERS, order))
}

/// A kernel's fences and atomic accesses in order, each access as `op` with its scope.
///
/// A loop has several copies of its CAS. The signature is the part that repeats, so it is one CAS only if
/// every copy has the same fences. The loads of an update are left out, unless they acquire as it does.
fn signature(kernel: &Kernel, order: &str) -> String {
    let steps = kernel.instructions().iter().filter_map(|it| step(it.text())).collect_vec();
    let unit = |with_loads: bool| {
        let texts = steps
            .iter()
            .filter(|(_, is_load)| with_loads || !is_load)
            .map(|(text, _)| text)
            .collect_vec();
        let repeats = |&length: &usize| texts.chunks(length).all_equal();
        texts[..(1..=texts.len()).find(repeats).unwrap_or(0)].iter().join("  ")
    };
    let is_update = steps.iter().any(|(text, is_load)| text.starts_with("op") && !is_load);
    match order {
        _ if !is_update => unit(true),
        "Acquire" => std::cmp::min_by_key(unit(true), unit(false), String::len),
        _ => unit(false),
    }
}

/// An instruction that bears on ordering, and whether it is a load.
fn step(instruction: &str) -> Option<(String, bool)> {
    let opcode = instruction
        .split([' ', ';'])
        .find(|word| !word.is_empty() && !word.starts_with(['@', '{']))?;
    let (name, modifiers) = opcode.split_once('.')?;
    let reach = ["STRONG", "CTA", "SM", "GPU", "SYS", "CV", "CG", "WT"];
    let reach = modifiers.split('.').filter(|modifier| reach.contains(modifier)).collect_vec();
    let access = || ["op"].iter().chain(&reach).join(".");
    match name {
        "MEMBAR" | "CCTL" => Some((opcode.into(), false)),
        // `CAST` is ptxas's own loop for shared memory, which lacks some instructions.
        "ATOM" | "ATOMG" | "RED" | "REDG" if !modifiers.contains("CAST") => Some((access(), false)),
        // Weak ones are the kernel's own, or stand in for an atomic on the stack.
        "LD" | "ST" if matches!(reach[..], ["STRONG" | "CV" | "WT", ..]) => {
            Some((access(), name == "LD"))
        }
        _ => None,
    }
}

/// A section for each set of a target's operations that agree in every scope and ordering.
fn render(table: &Table) -> String {
    let mut text = String::new();
    for name in TARGETS {
        let rows = table.iter().filter(|((target, _), _)| target == name).collect_vec();
        for cells in rows.iter().map(|(_, cells)| cells).unique() {
            let alike =
                rows.iter().filter(|(_, other)| other == cells).map(|((_, row), _)| row).join(", ");
            text += &format!("## {name} | {alike}\n");
            for (&(scope, order), signature) in *cells {
                text += &format!("{:<8}{:<9}{signature}\n", SCOPES[scope], ORDERS[order]);
            }
            text += "\n";
        }
    }
    text
}

/// The inverse of [`render`].
fn parse(text: &str) -> Table {
    let mut table = Table::new();
    for section in text.split("## ").skip(1) {
        let (head, lines) = section.trim().split_once('\n').unwrap();
        let (name, rows) = head.split_once(" | ").unwrap();
        let cell =
            |line: &str| (place(line[..8].trim(), line[8..17].trim()), line[17..].to_owned());
        table.extend(
            rows.split(", ")
                .map(|row| ((name.into(), row.into()), lines.lines().map(cell).collect())),
        );
    }
    table
}

#[test]
fn every_scope_and_ordering_is_as_reviewed() {
    insta::assert_snapshot!("orderings", render(&OURS));
}

/// Keeps the fixture of the next test true. `cuda::atomic_ref` has no cluster scope.
#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn the_fixture_is_what_nvcc_emits() {
    let source = |cells: &[Cell]| {
        let head = "#include <cstdint>\n#include <cuda/atomic>\n";
        Source::cuda("atomics", head.to_owned() + &cells.iter().map(Cell::cuda).join(""))
    };
    insta::assert_snapshot!(
        "nvcc",
        render(&measure(
            &TARGETS[1..],
            |cell| cell.scope != "Cluster" && cell.ty != "u128",
            source
        ))
    );
}

/// The differences that docs/atomics.md explains. Each must still have the shape that the reason implies.
fn explain(
    (name, row): &(String, String),
    order: &str,
    ours: &str,
    theirs: &str,
) -> Option<&'static str> {
    let fences =
        |signature: &str| signature.split("  ").filter(|step| !step.starts_with("op")).join("  ");
    let without = |prefix| theirs.split("  ").filter(|step| !step.starts_with(prefix)).join("  ");
    let is_legacy = target(name).is_legacy();
    match (row.as_str(), order) {
        ("fence u32", "Acquire") if name == "sm_90" && ours == without("MEMBAR") => {
            Some("a one-way fence")
        }
        ("fence u32", "Release") if name == "sm_90" && ours == without("CCTL") => {
            Some("a one-way fence")
        }
        ("store packed u8" | "store packed u16", _)
            if fences(ours).starts_with(&fences(theirs)) =>
        {
            Some("a CAS for a store")
        }
        ("fetch_max f32", "Acquire")
            if is_legacy && ours == [&*fences(theirs), theirs, theirs].join("  ") =>
        {
            Some("the first look acquires too")
        }
        _ => None,
    }
}

#[test]
fn fences_and_scopes_are_those_of_nvcc() {
    let fixture = parse(include_str!("snapshots/atomics__orderings__nvcc.snap"));
    let mut reasons = Vec::new();
    for (row, cells) in &fixture {
        for (&(scope, order), theirs) in cells {
            let (ours, scope, order) = (&OURS[row][&(scope, order)], SCOPES[scope], ORDERS[order]);
            let reason =
                if ours == theirs { Some("the same") } else { explain(row, order, ours, theirs) };
            reasons.push(reason.unwrap_or_else(|| {
                panic!("{row:?} {scope} {order}: we have `{ours}`, and nvcc `{theirs}`")
            }));
        }
    }
    let counts = reasons
        .into_iter()
        .counts()
        .into_iter()
        .sorted()
        .map(|(reason, count)| format!("{count} {reason}"))
        .join("\n");
    insta::assert_snapshot!(counts, @"
    30 a CAS for a store
    5 a one-way fence
    5 the first look acquires too
    1256 the same
    ");
}

/// The SASS of an H100 does not tell a cluster from the whole device.
#[test]
fn cluster_scope_reaches_the_ptx() {
    let cell = Cell { operation: "fetch_add", ty: "u32", scope: "Cluster", order: "SeqCst" };
    let ptx = Toolchain::new().unwrap().compile(&module(&cell.rust()), target("sm_90")).unwrap();
    for instruction in ["fence.sc.cluster;", "atom.acquire.cluster.add.u32 "] {
        assert!(ptx.text().contains(instruction), "{}", ptx.text());
    }
}
