//! rustc does not mark `asm!` as convergent (rust-lang/rust#137086), so LLVM may copy a vote, a shuffle or
//! a barrier into two branches. Lanes then wait at different copies, which is undefined on legacy targets.

use itertools::Itertools;
use warplock_toolchain::{Source, Target, Toolchain};

const CONVERGENT: [&str; 6] = ["vote.", "shfl.", "match.", "redux.", "bar.", "barrier."];

/// The convergent instructions that a function has twice from one chain of inlined calls.
fn duplicates(ptx: &str) -> Vec<String> {
    let (mut function, mut calls) = ("", "");
    let convergent = ptx.lines().map(str::trim).filter_map(|line| {
        if line.contains(".entry") || line.contains(".func") {
            function = line;
        } else if line.trim_start_matches("// ").starts_with(".loc") {
            calls = line.rsplit_once("// ")?.1;
        }
        let is_convergent = |word: &&str| CONVERGENT.iter().any(|prefix| word.starts_with(prefix));
        let opcode = line.split_whitespace().find(is_convergent)?;
        Some(format!("{opcode} in {function} at {calls}"))
    });
    // The loop over the three locks of `with_all` is unrolled, to two copies that every lane passes in turn.
    let allowed = |place: &str| if place.contains(".entry with_all(") { 2 } else { 1 };
    let counts = convergent.counts().into_iter();
    counts.filter(|(place, count)| *count > allowed(place)).map(|(place, _)| place).collect()
}

#[test]
fn the_compiler_has_duplicated_no_vote_shuffle_or_barrier() {
    let toolchain = Toolchain::new().unwrap();
    let targets = Target::MATRIX.iter().unique_by(|target| target.ptx());
    for (source, &target) in sass_snapshots::kernels().unwrap().iter().cartesian_product(targets) {
        match toolchain.compile(source, target) {
            // The snapshot says so.
            Err(warplock_toolchain::Error::Rejected(_)) => {}
            ptx => assert_eq!(
                duplicates(ptx.unwrap().text()),
                [""; 0],
                "{} on {target}",
                source.name()
            ),
        }
    }
}

#[test]
fn a_bare_vote_that_llvm_copies_is_caught() {
    let threaded = r#"
        #![no_std]
        #![feature(abi_ptx, asm_experimental_arch)]
        use warplock_device::ptx;

        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn threaded(out: *mut u32) {
            let is_first = ptx::lane_id() == 0;
            unsafe {
                if is_first { out.write_volatile(1) }
                let lanes: u32;
                core::arch::asm!("vote.sync.ballot.b32 {}, 1, -1;", out(reg32) lanes);
                if is_first { out.write_volatile(lanes) }
            }
        }
    "#;
    let ptx = Toolchain::new()
        .unwrap()
        .compile(&Source::rust("threaded", threaded), Target::MATRIX[0])
        .unwrap();
    assert_eq!(duplicates(ptx.text()).len(), 1, "{}", ptx.text());
}
