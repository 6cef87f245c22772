//! Locks, barriers, pipelines, atomics and collections for Rust kernels on NVIDIA GPUs.
//!
//! | To | See |
//! |---|---|
//! | define a kernel, with its launch bounds and shared memory | [`kernel`] |
//! | launch it with arguments of the right types | [`launch`], [`Portable`] |
//! | reduce, scan or wait across a warp or a block | [`group`] |
//! | copy ahead into shared memory | [`pipeline`] |
//! | write results, fill a tile, or reach another block's shared memory | [`memory`] |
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
#[cfg(not(target_arch = "nvptx64"))]
pub mod launch;
pub mod math;
pub mod memory;
pub mod pipeline;
mod portable;
#[cfg(feature = "__sources")]
#[doc(hidden)]
pub mod sources;
pub mod sync;

pub use portable::Portable;
/// Implements [`Portable`](trait@Portable) for a type with a `#[repr]`, if all its fields have it.
pub use warplock_macros::Portable;
/// Makes a function a kernel: its entry on the GPU, and its [launcher](launch) on the host.
///
/// ```
/// use warplock_device::atomic::{Atomic, Block, Ordering::Relaxed};
/// use warplock_device::{group::ThreadBlock, kernel, ptx};
///
/// /// Finds the most threads of any block whose number is odd.
/// #[kernel]
/// pub fn most_odd(
///     block: &mut ThreadBlock<4>,
///     most: &Atomic<u32>,
///     numbers: &[u32],
///     #[shared] odd: &Atomic<u32, Block>,
/// ) {
///     odd.store_add(numbers[ptx::grid_thread_rank()] % 2, Relaxed);
///     block.sync();
///     most.store_max(odd.load(Relaxed), Relaxed);
/// }
///
/// let most = Atomic::new(0);
/// ptx::cpu::launch(2, 4, most_odd(&most, &[1, 2, 4, 6, 1, 3, 5, 8]));
/// assert_eq!(most.into_inner(), 3);
/// ```
///
/// # Parameters
///
/// The host passes what threads may share: a `Copy` value, a reference to something `Sync`, or an
/// [output](memory). The kernel's entry makes the others, since only there is every thread sure to come:
///
/// | Parameter | Is |
/// |---|---|
/// | `block: &mut ThreadBlock` | the [block](group::ThreadBlock), of any size; `ThreadBlock<256>` or `<32, 8>` fixes that |
/// | `#[shared] x: &T` | shared memory that starts as zeroes, for a `Zeroable + Sync` type such as an atomic or a lock |
/// | `#[shared] x: &[T]` | the same, in all the dynamic shared memory of the launch |
/// | `#[shared] x: &Distributed<T>` | the same, with [the other blocks'](memory::Distributed) of its cluster |
/// | `#[shared] x: Tile<T>` | plain arrays that the block [fills and then reads](memory::Tile) |
/// | `#[shared] x: Participant` | this thread's [part in a barrier](sync::Participant) for the block |
/// | `#[shared(count = n)] x: &Barrier<Block>` | a [`Barrier`](sync::Barrier) for the first thread's `n` arrivals; or a [`Latch`](sync::Latch) |
/// | `#[shared] x: Pipeline<T, LEN, STAGES>` | a [ring of stages](pipeline) |
/// | `#[shared(of = table)] x: Cache<K, V, N>` | the parameter `table` [behind a cache](collections::table::Cache) |
///
/// # Options
///
/// Each number is a constant expression. The driver refuses a launch that does not fit.
///
/// | In `#[kernel(…)]` | Means | In CUDA |
/// |---|---|---|
/// | `max_threads = N` | a block has at most N threads, in any shape | `__launch_bounds__(N)` |
/// | `blocks_per_sm = M` | few enough registers for M blocks on an SM | `__launch_bounds__(N, M)` |
/// | `cluster = N` | a cluster is N × 1 × 1 blocks; needs `sm_90` | `__cluster_dims__(N)` |
/// | `instances(a<f32>, b<u64>)` | the kernels `a` and `b` are made of a generic function | explicit instantiation |
pub use warplock_macros::kernel;

/// What [`kernel`] expands to. Not public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::__entry as entry;
    pub use crate::entry::{
        BlockParameter, Kernel, Needs, Parameter, Shape, Shared, enter, leave, meet,
    };
    #[cfg(not(target_arch = "nvptx64"))]
    pub use crate::launch::{Argument, Bytes, Call, Machine};
}
