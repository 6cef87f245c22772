//! Locks, atomics and collections for Rust kernels on NVIDIA GPUs.

#![no_std]

#[cfg(feature = "__sources")]
#[doc(hidden)]
pub mod sources;
