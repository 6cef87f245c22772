//! One function per PTX instruction. This is the only module of the library that contains `asm!`.
//!
//! Addresses are generic: they may point to global or shared memory. Section names in the docs are
//! those of the [PTX manual](https://docs.nvidia.com/cuda/parallel-thread-execution/).
//!
//! # Targets
//!
//! | PTX target | Adds |
//! |---|---|
//! | below `sm_60` | one scope of atomics, to which [`Block`] widens |
//! | `sm_60` | [`System`], and `f64` addition |
//! | `sm_70` | ordered instructions, [`match_any`], [`match_all`], [`nanosleep`], `f16` addition |
//! | `sm_80` | [`redux_add`], [`redux_min`], [`redux_max`] |
//! | `sm_90` | [`Cluster`], one-way fences, 128-bit atomics, `bf16` addition |
//!
//! A target below `sm_70` is *legacy*. There an ordering becomes `membar` around the plain
//! instruction. Using what the target lacks is a compile error that says why.
//!
//! # On the CPU
//!
//! Built for the host, every function runs on the test bed in `ptx::cpu`, which acts as the newest target.

/// An `asm!` statement that may touch memory, and that the compiler moves no access across.
#[cfg(target_arch = "nvptx64")]
macro_rules! emit {
    ([$($text:expr),+] $(, $($operands:tt)*)?) => {
        core::arch::asm!(concat!($($text),+), options(nostack), $($($operands)*)?)
    };
}

/// Keeps LLVM from copying the code around it into the arms of a branch, where lanes that must run an
/// instruction together would run different copies.
///
/// rustc marks neither `asm!` nor a function as convergent. LLVM copies no block that calls a convergent
/// intrinsic, so this calls one, which ptxas drops as unused. LLVM starts copying before it inlines,
/// so a function that uses this is `rustc_force_inline`.
macro_rules! pin_lanes {
    () => {
        #[cfg(target_arch = "nvptx64")]
        $crate::ptx::convergent_intrinsic();
    };
}

#[cfg(target_arch = "nvptx64")]
unsafe extern "C" {
    #[link_name = "llvm.nvvm.activemask"]
    pub(crate) safe fn convergent_intrinsic() -> u32;
}

#[macro_use]
mod scope;

mod access;
mod atom;
mod convert;
#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
mod fence;
mod heap;
mod hint;
mod outcome;
mod print;
mod shared;
mod shuffle;
mod space;
mod target;
mod thread;
mod time;
mod warp;
#[cfg(all(target_arch = "nvptx64", target_feature = "sm_90"))]
mod wide;

pub use access::{ld, ld_volatile, st, st_volatile};
pub use atom::{
    atom_add, atom_and, atom_cas, atom_dec, atom_exch, atom_inc, atom_max, atom_min, atom_or,
    atom_xor, red_add, red_and, red_dec, red_inc, red_max, red_min, red_or, red_xor,
};
pub use fence::{fence, membar};
pub use heap::{free, malloc};
pub use hint::{opaque, spin_hint};
pub use scope::{Block, Cluster, Device, Scope, System};
pub use shuffle::{shfl_bfly, shfl_down, shfl_idx, shfl_up};
pub use space::{is_global, is_local, is_shared};
pub use thread::{
    Dim3, block_dim, block_idx, block_rank, grid_dim, grid_stride, grid_thread_rank, lane_id,
    lanemask_eq, lanemask_ge, lanemask_gt, lanemask_le, lanemask_lt, sm_id, sync_threads,
    thread_idx, thread_rank, trap,
};
pub use time::{clock, clock64, global_timer, nanosleep};
pub use warp::{
    WARP_SIZE, activemask, match_all, match_any, redux_add, redux_max, redux_min, sync_warp,
    vote_all, vote_any, vote_ballot,
};

pub(crate) use {
    access::Transfer,
    atom::{Exchange, Operand, atom, op, red},
    convert::{f16_to_f32, f32_to_f16},
    outcome::{keep_warp_waits_below, settled},
    scope::Level,
    shuffle::{shfl_bytes, shfl_in_team},
    space::{assume_global, to_global},
    target::{HAS_WIDE_ATOMICS, IS_LEGACY},
    warp::{activemask_for, vote_any_here},
};

#[doc(inline)]
pub use crate::{__print as print, __shared as shared, __shared_kernel as shared_kernel};

/// What the macros of this module expand to. Not public API.
#[doc(hidden)]
pub mod __private {
    pub use super::print::{Argument, Format, print};
    pub use super::shared::{Staged, Variable, address, zero};
}
