//! Reductions and scans among the lanes of a warp that have not returned from the kernel.

use bytemuck::Pod;

use super::Warp;
use crate::atomic::Number;
use crate::ptx::{self, WARP_SIZE};

/// A warp in the middle of a collective, which knows which of its lanes take part.
pub(super) struct LiveWarp<'a> {
    warp: Warp<'a>,
    /// A bit for each lane that has not exited.
    lanes: u32,
}

impl<'a> LiveWarp<'a> {
    /// Waits for the lanes of `warp`, and finds out which are left.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn of(mut warp: Warp<'a>) -> Self {
        Self { lanes: warp.ballot(true), warp }
    }

    /// A warp whose 32 lanes are known to be there.
    #[inline(always)]
    pub(super) fn whole() -> Self {
        Self { warp: Warp::new(WARP_SIZE), lanes: u32::MAX }
    }

    #[inline(always)]
    pub(super) fn is_first(&self) -> bool {
        self.lanes & ptx::lanemask_lt() == 0
    }

    #[inline(always)]
    pub(super) fn is_last(&self) -> bool {
        self.lanes & ptx::lanemask_gt() == 0
    }

    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn broadcast<T: Pod>(&self, value: T, from: u32) -> T {
        assert!(
            self.lanes >> (from % WARP_SIZE) & 1 == 1,
            "the warp has no such lane, or it has returned"
        );
        self.read(value, from)
    }

    /// The `value` of the last lane.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn last<T: Pod>(&self, value: T) -> T {
        self.read(value, highest_or_own(self.lanes))
    }

    /// The `value` of the lane before this one. The first gets its own.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn previous<T: Pod>(&self, value: T) -> T {
        self.read(value, highest_or_own(self.lanes & ptx::lanemask_lt()))
    }

    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn reduce<T: Pod>(&self, value: T, combine: impl Fn(T, T) -> T) -> T {
        if self.lanes != u32::MAX {
            return self.last(self.scan_with_gaps(value, combine));
        }
        // This is no loop, since LLVM must never copy a shuffle.
        let value = self.join_runs(value, 1, &combine);
        let value = self.join_runs(value, 2, &combine);
        let value = self.join_runs(value, 4, &combine);
        let value = self.join_runs(value, 8, &combine);
        self.join_runs(value, 16, &combine)
    }

    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn sum<T: Number>(&self, value: T) -> T {
        #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_80"))]
        if const { size_of::<T>() == 4 && !T::KIND.is_float() } {
            // SAFETY: see `Warp::gather`. The instruction leaves out the lanes that have exited.
            return bytemuck::cast(unsafe {
                ptx::redux_add(self.warp.gather().mask(), bytemuck::cast(value))
            });
        }
        self.reduce(value, T::plus)
    }

    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn inclusive_scan<T: Pod>(&self, value: T, combine: impl Fn(T, T) -> T) -> T {
        if self.lanes != u32::MAX {
            return self.scan_with_gaps(value, combine);
        }
        self.scan_lowest(value, WARP_SIZE, combine)
    }

    /// In a whole warp, an inclusive scan of the lowest `count` lanes. The others keep their values.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn scan_lowest<T: Pod>(
        &self,
        value: T,
        count: u32,
        combine: impl Fn(T, T) -> T,
    ) -> T {
        let value = self.join_below(value, 1, count, &combine);
        let value = self.join_below(value, 2, count, &combine);
        let value = self.join_below(value, 4, count, &combine);
        let value = self.join_below(value, 8, count, &combine);
        self.join_below(value, 16, count, &combine)
    }

    /// In a whole warp, from the total of each run of `len` lanes to that of each run of twice as many.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn join_runs<T: Pod>(&self, value: T, len: u32, combine: impl Fn(T, T) -> T) -> T {
        self.warp.gather();
        // SAFETY: see `Warp::gather`.
        let theirs = unsafe { ptx::shfl_bfly(u32::MAX, value, len) };
        let (left, right) =
            if ptx::lane_id() & len == 0 { (value, theirs) } else { (theirs, value) };
        combine(left, right)
    }

    /// In a whole warp, from the total of the `len` lanes that end at this one to that of twice as many.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn join_below<T: Pod>(&self, value: T, len: u32, count: u32, combine: impl Fn(T, T) -> T) -> T {
        if len >= count {
            return value;
        }
        self.warp.gather();
        // SAFETY: see `Warp::gather`.
        let below = unsafe { ptx::shfl_up(u32::MAX, value, len) };
        let joins = ptx::lane_id() >= len && (count == WARP_SIZE || ptx::lane_id() < count);
        if joins { hidden(combine(below, value)) } else { value }
    }

    /// An inclusive scan of any set of lanes, by Sklansky's method: in each run of 2, 4, 8, 16 and 32 lanes, the upper
    /// half adds the total of the lower, which the last lane there has.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn scan_with_gaps<T: Pod>(&self, mut value: T, combine: impl Fn(T, T) -> T) -> T {
        let (lane, mut half) = (ptx::lane_id(), 1);
        loop {
            // In the lower half this is no lanes.
            let lower = self.lanes & ((1 << (lane & half)) - 1) << (lane & !(2 * half - 1));
            let below = self.read(value, highest_or_own(lower));
            if lower != 0 {
                value = combine(below, value);
            }
            // Opaque, so that this rare path stays short.
            half = ptx::opaque(2 * half);
            if half == WARP_SIZE {
                return value;
            }
        }
    }

    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn read<T: Pod>(&self, value: T, lane: u32) -> T {
        // SAFETY: see `Warp::gather`.
        unsafe { self.warp.gather().read(value, lane) }
    }
}

#[inline(always)]
fn highest_or_own(lanes: u32) -> u32 {
    lanes.checked_ilog2().unwrap_or(ptx::lane_id())
}

/// Keeps LLVM from turning a scan's predicated addition into a selection and two additions.
#[inline(always)]
fn hidden<T: Pod>(value: T) -> T {
    if size_of::<T>() == 4 {
        bytemuck::cast::<u32, T>(ptx::opaque(bytemuck::cast(value)))
    } else {
        value
    }
}
