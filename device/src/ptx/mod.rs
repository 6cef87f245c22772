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
//! | `sm_80` | [`redux_add`] and its relatives, [`mbarrier_init`] and its, [`cp_async`] |
//! | `sm_90` | [`Cluster`], one-way fences, 128-bit atomics, `bf16` addition, [`mapa`], [`cp_async_bulk_load`] |
//! | `sm_90a` | [`setmaxnreg_inc`], [`setmaxnreg_dec`] |
//!
//! A target below `sm_70` is *legacy*. There an ordering becomes `membar` around the plain
//! instruction. Using what the target lacks is a compile error that says why.
//!
//! # On the CPU
//!
//! Built for the host, every function runs on the test bed in `ptx::cpu`, which has every instruction.

#[cfg(target_arch = "nvptx64")]
unsafe extern "C" {
    #[link_name = "llvm.nvvm.activemask"]
    pub(crate) safe fn convergent_intrinsic() -> u32;
}

#[macro_use]
mod instruction;
#[macro_use]
mod scope;

mod access;
mod atom;
mod barrier;
mod cluster;
mod convert;
mod copy;
#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
mod entry;
mod fence;
mod float;
mod heap;
mod hint;
mod mbarrier;
mod outcome;
mod print;
mod racy;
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
pub use barrier::{barrier_arrive, barrier_popc, barrier_sync};
pub use cluster::{cluster_arrive, cluster_wait, mapa};
pub use copy::{
    cp_async, cp_async_bulk_commit_group, cp_async_bulk_load, cp_async_bulk_store,
    cp_async_bulk_wait_group, cp_async_commit_group, cp_async_mbarrier_arrive, cp_async_wait_group,
    fence_proxy_async, fence_proxy_async_global, fence_proxy_async_shared,
};
pub use entry::{setmaxnreg_dec, setmaxnreg_inc};
pub use fence::{fence, membar};
pub use float::{cos_approx, ex2_approx, lg2_approx, rcp_approx, rsqrt_approx, sin_approx};
pub use heap::{free, malloc};
pub use hint::{opaque, spin_hint};
pub use mbarrier::{
    mbarrier_arrive, mbarrier_arrive_cluster, mbarrier_arrive_drop, mbarrier_arrive_expect_tx,
    mbarrier_complete_tx, mbarrier_expect_tx, mbarrier_init, mbarrier_inval, mbarrier_test_wait,
    mbarrier_test_wait_parity, mbarrier_try_wait, mbarrier_try_wait_parity,
    mbarrier_try_wait_parity_cluster,
};
pub use scope::{Block, Cluster, Device, Scope, System};
pub use shared::dynamic_shared;
pub use shuffle::{shfl_bfly, shfl_down, shfl_idx, shfl_up};
pub use space::{is_global, is_local, is_shared};
pub use thread::{
    Dim3, block_dim, block_idx, block_rank, cluster_rank, cluster_size, grid_dim, grid_stride,
    grid_thread_rank, lane_id, lanemask_eq, lanemask_ge, lanemask_gt, lanemask_le, lanemask_lt,
    sm_id, sync_threads, thread_idx, thread_rank, trap,
};
pub use time::{clock, clock64, global_timer, nanosleep};
pub use warp::{
    WARP_SIZE, activemask, elect, match_all, match_any, redux_add, redux_and, redux_max,
    redux_max_signed, redux_min, redux_min_signed, redux_or, redux_xor, sync_warp, vote_all,
    vote_any, vote_ballot,
};

#[cfg(all(feature = "panic-report", target_arch = "nvptx64"))]
pub(crate) use thread::exit;
pub(crate) use {
    access::{Transfer, ld_shared},
    atom::{Exchange, Operand, atom, atom_add_by_space, op, red},
    convert::{f16_to_f32, f32_to_f16},
    entry::{Directives, ask_for_cooperative_launch, direct},
    float::{Exact, div_moderate, min_nan},
    hint::opaque_one,
    outcome::{keep_warp_waits_below, settled},
    racy::{RacyArray, st_racy, st_racy_global},
    scope::{Level, WiderThanBlock},
    shared::{DYNAMIC_ALIGNMENT, Site},
    shuffle::{shfl_bytes, shfl_in_team},
    space::{assume_global, to_global},
    target::{HAS_WIDE_ATOMICS, HasClusters, HasIndependentLanes, Target, is_legacy},
    thread::{is_unwinding, stride},
    time::{deadline, pause},
    warp::{activemask_for, vote_any_here},
};

#[doc(inline)]
pub use crate::{__print as print, __shared as shared};

/// What the macros of this module expand to. Not public API.
#[doc(hidden)]
pub mod __private {
    pub use super::print::{Argument, Format, print};
    pub use super::shared::{Site, address};
}
