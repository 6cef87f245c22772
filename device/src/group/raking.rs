//! Collectives in which the first warp does the work of the block.
//!
//! Every thread leaves its value in shared memory, and each lane of the first warp then *rakes* one *segment* of
//! neighbours. See Merrill and Grimshaw, "Parallel Scan for Stream Architectures", 2009.

use bytemuck::Pod;

use super::row::{Row, Size};
use super::{Group, LiveWarp, ThreadBlock};
use crate::atomic::Number;
use crate::ptx::{self, WARP_SIZE};

/// Reductions and scans of a block of `THREADS` threads, from [`ThreadBlock::raking`].
///
/// Only one warp shuffles, and a small [`ThreadBlock`] works this way by itself. Here a reduction also saves a barrier, as
/// only one thread gets its result. The price is shared memory, for each type of value: a little over one for each thread
/// to scan, and two to reduce. `THREADS` is a multiple of 32. If some threads have returned, the others fall back on the
/// methods of a [`Group`].
///
/// ```
/// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
/// use warplock_device::{group::ThreadBlock, kernel, ptx};
///
/// #[kernel]
/// pub fn largest(block: &mut ThreadBlock<64>, largest: &Atomic<u32>) {
///     if let Some(rank) = block.raking::<64>().reduce(ptx::thread_rank(), u32::max) {
///         largest.store(rank, Relaxed);
///     }
/// }
///
/// let rank = Atomic::new(0);
/// ptx::cpu::launch(1, 64, largest(&rank));
/// assert_eq!(rank.into_inner(), 63);
/// ```
#[derive(Debug)]
pub struct Raking<'a, const THREADS: u32>(&'a mut Group);

impl<'a, const THREADS: u32> Raking<'a, THREADS> {
    #[inline(always)]
    pub(super) fn new(block: &'a mut Group) -> Self {
        const {
            assert!(
                matches!(THREADS, 32..=1024) && THREADS.is_multiple_of(WARP_SIZE),
                "a block that rakes has from 1 to 32 whole warps"
            );
        }
        assert!(block.size == THREADS, "the block has another size than its raking states");
        Self(block)
    }

    /// The values of all threads, combined. Only the first thread that has not returned gets it, and the other warps
    /// do not wait for that.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn reduce<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> Option<T> {
        let Some(mut row) = Row::<T, ThreadBlock<THREADS>>::fill::<2>(self.0, value) else {
            return self.reduce_the_rest(value, combine);
        };
        let total = LiveWarp::whole().reduce(row.segment(&combine)?, combine);
        (ptx::thread_rank() == 0).then_some(total)
    }

    /// [`reduce`](Self::reduce) by addition, which wraps. For 32-bit integers it is faster from `sm_80` on.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sum<T: Number>(&mut self, value: T) -> Option<T> {
        let Some(mut row) = Row::<T, ThreadBlock<THREADS>>::fill::<2>(self.0, value) else {
            return self.reduce_the_rest(value, T::plus);
        };
        let total = LiveWarp::whole().sum(row.segment(T::plus)?);
        (ptx::thread_rank() == 0).then_some(total)
    }

    /// As [`Group::inclusive_scan`].
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn inclusive_scan<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        inclusive_scan::<ThreadBlock<THREADS>, T>(self.0, value, combine)
    }

    /// As [`Group::exclusive_scan`].
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn exclusive_scan<T: Pod>(
        &mut self,
        value: T,
        initial: T,
        combine: impl Fn(T, T) -> T,
    ) -> (T, T) {
        exclusive_scan::<ThreadBlock<THREADS>, T>(self.0, value, initial, combine)
    }

    /// A reduction of the threads that have not returned.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn reduce_the_rest<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> Option<T> {
        let total = self.0.reduce(value, combine);
        (self.0.reduce(ptx::thread_rank(), u32::min) == ptx::thread_rank()).then_some(total)
    }
}

#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub(super) fn reduce<B: Size, T: Pod>(
    block: &mut Group,
    value: T,
    combine: impl Fn(T, T) -> T,
) -> T {
    let Some(mut row) = Row::<T, B>::fill::<1>(block, value) else {
        return block.reduce(value, combine);
    };
    if let Some(segment) = row.segment(&combine) {
        row.set_total(LiveWarp::whole().reduce(segment, combine));
    }
    block.sync();
    row.total()
}

#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub(super) fn inclusive_scan<B: Size, T: Pod>(
    block: &mut Group,
    value: T,
    combine: impl Fn(T, T) -> T,
) -> T {
    match scan::<B, T>(block, value, &combine) {
        Some(row) => row.before().map_or(value, |before| combine(before, value)),
        None => block.inclusive_scan(value, combine),
    }
}

#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub(super) fn exclusive_scan<B: Size, T: Pod>(
    block: &mut Group,
    value: T,
    initial: T,
    combine: impl Fn(T, T) -> T,
) -> (T, T) {
    let Some(row) = scan::<B, T>(block, value, &combine) else {
        return block.exclusive_scan(value, initial, combine);
    };
    (row.before().map_or(initial, |before| combine(initial, before)), combine(initial, row.total()))
}

/// Leaves the total in the row, and for each thread that of the threads before it.
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
fn scan<B: Size, T: Pod>(
    block: &mut Group,
    value: T,
    combine: impl Fn(T, T) -> T,
) -> Option<Row<T, B>> {
    let mut row = Row::<T, B>::fill::<1>(block, value)?;
    if let Some(segment) = row.segment(&combine) {
        let warp = LiveWarp::whole();
        let so_far = warp.inclusive_scan(segment, &combine);
        let earlier = warp.previous(so_far);
        row.set_total(so_far);
        row.scan_segment((ptx::thread_rank() != 0).then_some(earlier), combine);
    }
    block.sync();
    Some(row)
}
