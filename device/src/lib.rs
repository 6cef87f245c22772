//! Locks, barriers, pipelines, atomics and collections for Rust kernels on NVIDIA GPUs.
//!
//! | To | See |
//! |---|---|
//! | define a kernel, with its launch bounds and shared memory | [`kernel!`] |
//! | reduce, scan or wait across a warp or a block | [`group`] |
//! | copy ahead into shared memory | [`pipeline`] |
//! | write results, or reach another block's shared memory | [`memory`] |
//! | share data between any threads | [`atomic`], [`sync`], [`collections`] |
//! | call `sqrt` and the like | [`math`] |
//! | use one instruction, or run a kernel on the CPU | [`ptx`] |

#![no_std]
// rustc will not inline a function whose call graph it cannot search to the end. See `pin_lanes!`.
#![recursion_limit = "1024"]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(
        allow_internal_unsafe,
        allow_internal_unstable,
        asm_experimental_arch,
        const_type_name,
        link_llvm_intrinsics,
        rustc_attrs,
        specialization,
        stdarch_nvptx
    ),
    allow(incomplete_features, internal_features, reason = "the compiler is pinned")
)]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

#[macro_use]
pub mod ptx;

pub mod atomic;
mod backoff;
pub mod collections;
mod entry;
pub mod group;
mod lanes;
pub mod math;
pub mod memory;
pub mod pipeline;
#[cfg(feature = "__sources")]
#[doc(hidden)]
pub mod sources;
pub mod sync;

/// What [`kernel!`] expands to. Not public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::entry::{Kernel, Shape, Shared, Staged, enter, from_host, leave, meet};
}
