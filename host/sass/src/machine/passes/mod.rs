//! The four questions that the machine asks of a kernel. Each has a slice and a search of its own, so that the cheap
//! one can try many inputs.

pub(super) mod exchanges;
pub(super) mod grid;
pub(super) mod hangs;
pub(super) mod races;
mod shapes;
