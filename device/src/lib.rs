//! Locks, atomics and collections for Rust kernels on NVIDIA GPUs.

#![no_std]
