//! Atomics for every type, scope and ordering, with the operations that people write CAS loops for.
//!
//! Rust's own atomics lose the ordering of `swap` and `fetch_*` on nvptx, and have no scopes and no
//! floats. [`Atomic`] has their methods, and uses the native instruction wherever the target has one.
//! Every other operation is one CAS loop, in which the lanes that want the same word share a CAS.
//!
//! ```
//! use warplock_device::atomic::{ArgMin, Atomic, Ordering::Relaxed};
//! use warplock_device::ptx;
//!
//! let hits = Atomic::new(250_u8);
//! let nearest = Atomic::<ArgMin<f32>>::default();
//!
//! ptx::cpu::launch(1, 8, || {
//!     let thread = ptx::thread_rank();
//!     hits.fetch_saturating_add(1, Relaxed);
//!     nearest.fetch_min(ArgMin::new((thread as f32 - 4.5).abs(), thread), Relaxed);
//! });
//!
//! assert_eq!(hits.into_inner(), 255);
//! assert_eq!(nearest.into_inner().get(), Some((0.5, 4)));
//! ```

/// Evaluates `$body` with `$W` as the word that holds a `$T`.
macro_rules! with_word {
    ($T:ty, $W:ident => $body:expr) => {
        if const { size_of::<$T>() <= 4 } {
            type $W = u32;
            $body
        } else if const { size_of::<$T>() == 8 } {
            type $W = u64;
            $body
        } else {
            type $W = $crate::atomic::word::Widest;
            $body
        }
    };
}

mod arg;
mod arithmetic;
mod bitwise;
mod cas_loop;
mod cell;
mod exchange;
mod extremes;
mod merge;
mod native;
mod number;
mod order;
mod packed;
mod pointer;
mod tagged;
mod totals;
mod update;
mod word;

pub use core::sync::atomic::Ordering;

pub use arg::{ArgMax, ArgMin};
pub use cell::{Atomic, Layout, Packed, Padded, Value};
pub use merge::Merge;
pub use number::{Bitwise, Integer, Number};
pub use packed::{PackedArray, PackedAtomic};
pub use pointer::AtomicPtr;
pub use tagged::Tagged;
pub use totals::{Max, Min, Sum};
pub(crate) use {
    merge::merge_in_warp,
    word::{Word, convert, recast},
};

pub use crate::ptx::{Block, Cluster, Device, Scope, System, fence};
