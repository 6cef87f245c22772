//! Makes small programs from a seed, so that the checker meets some that nobody chose.

pub(crate) mod hangs;
pub(crate) mod races;

/// A kernel of CUDA C++ that takes what a [`BarrierCase`](crate::BarrierCase) does.
#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) code: String,
    pub(crate) grid: u32,
    pub(crate) threads: u32,
    pub(crate) n: i32,
}
