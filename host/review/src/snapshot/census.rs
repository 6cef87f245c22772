//! Counts a kernel's synchronisation instructions, so that a lost fence shows even on a target whose code is left out.

use std::collections::BTreeSet;

use itertools::Itertools;
use warplock_toolchain::{Arch, Target};

use super::Edition;
use crate::KernelReview;

/// A row for each instruction, the PTX's first, and a column for each target.
pub(super) fn table(targets: &[KernelReview], edition: Edition) -> String {
    let half = |name: &str, half: fn(Target) -> Arch| {
        let cell = |kernel: &KernelReview| kernel.target.map(|it| half(it).to_string());
        (name.to_owned(), targets.iter().map(cell).collect_vec())
    };
    let mut rows = vec![half("PTX", Target::ptx), half("GPU", Target::sass)];
    for opcodes in [in_ptx, in_sass] {
        let counts = targets
            .iter()
            .map(|kernel| opcodes(kernel, edition).into_iter().counts())
            .collect_vec();
        let found: BTreeSet<_> = counts.iter().flat_map(|column| column.keys()).collect();
        rows.extend(found.into_iter().map(|opcode| {
            let cells = counts.iter().map(|column| column.get(opcode).map(usize::to_string));
            (opcode.clone(), cells.collect())
        }));
    }
    // The widths are fixed, or a long opcode would change every row.
    let line = |(name, cells): &(String, Vec<Option<String>>)| {
        let cells = cells.iter().map(|cell| format!("{:>7}", cell.as_deref().unwrap_or(".")));
        format!("{name:36}{}\n", cells.format(" "))
    };
    rows.iter().map(line).collect()
}

fn in_ptx(kernel: &KernelReview, edition: Edition) -> Vec<String> {
    edition.ptx(kernel).into_iter().flatten().map(str::to_owned).collect()
}

fn in_sass(kernel: &KernelReview, edition: Edition) -> Vec<String> {
    edition.sass(kernel).map(|sass| sass.synchronisation()).unwrap_or_default()
}
