//! Locks, atomics and collections for Rust kernels on NVIDIA GPUs.

#![no_std]
// rustc will not inline a function whose call graph it cannot search to the end. See `pin_lanes!`.
#![recursion_limit = "1024"]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(
        allow_internal_unsafe,
        allow_internal_unstable,
        asm_experimental_arch,
        link_llvm_intrinsics,
        rustc_attrs,
        specialization,
        stdarch_nvptx
    ),
    allow(incomplete_features, internal_features, reason = "the compiler is pinned")
)]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

pub mod atomic;
pub mod collections;
pub mod ptx;
#[cfg(feature = "__sources")]
#[doc(hidden)]
pub mod sources;
pub mod sync;
