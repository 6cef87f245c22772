//! Which kernels got no verdict on a target that was asked for.

use std::collections::HashSet;

use itertools::Itertools;
use warplock_sass::demangle;
use warplock_toolchain::Target;

use super::{Notes, accepts_ptx};
use crate::{KernelReview, names::some_of};

/// Code of an unknown architecture may be for any GPU.
fn serves(kernel: &KernelReview, wanted: Target) -> bool {
    kernel
        .target
        .is_none_or(|built| wanted.sass().loads(built.sass()) && accepts_ptx(wanted, built.ptx()))
}

pub(super) fn has_verdict(kernels: &[KernelReview], target: Target) -> bool {
    kernels.iter().any(|kernel| serves(kernel, target))
}

/// The targets that some kernels have no code for, though the compiler did not refuse them.
pub(super) fn left_out(
    asked: &[Target],
    notes: &Notes,
    kernels: &[KernelReview],
) -> Vec<(Target, String)> {
    let built = asked
        .iter()
        .filter(|&target| !notes.unsupported.iter().any(|(refuser, _)| refuser == target));
    let lacking = built.filter_map(|&target| {
        let judged: HashSet<_> =
            kernels.iter().filter(|it| serves(it, target)).map(|it| &it.symbol).collect();
        let others = notes.symbols.iter().filter(|symbol| !judged.contains(symbol));
        let names = others.map(|symbol| format!("`{}`", demangle(symbol))).sorted().collect_vec();
        (!names.is_empty()).then(|| (target, format!("there is no code for {}", some_of(&names))))
    });
    lacking.collect()
}
