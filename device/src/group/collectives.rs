//! Collectives of several warps. Each warp combines its own values, and leaves the result in shared memory.

use bytemuck::Pod;

use super::Group;
use crate::atomic::Number;
use crate::ptx::{self, RacyArray, Site, WARP_SIZE};

/// The groups that lie so many splits below the block. Each depth has its own scratch memory, since a part may begin
/// while other threads still read what its parent left.
struct Depth<const SPLITS: u32>;

impl<const SPLITS: u32> Site for Depth<SPLITS> {
    /// Two rows, with a place for each warp of a block.
    const LEN: usize = 2 * WARP_SIZE as usize;

    #[inline(never)]
    fn symbol() {}
}

/// What the warps of a group have left for each other.
struct Parts<T> {
    places: RacyArray<T>,
    /// The place of the first warp.
    first: u32,
    warps: u32,
}

impl<T: Pod> Parts<T> {
    #[inline(always)]
    fn of(&self, warp: u32) -> T {
        // SAFETY: the callers name warps of the group, and a block has at most 32.
        unsafe { self.places.load::<1>(self.first + warp)[0] }
    }

    /// `start` and the parts from warp `from` on, combined: up to the warp before `own`, and to the end.
    #[inline(always)]
    fn fold(&self, start: T, from: u32, own: u32, combine: impl Fn(T, T) -> T) -> (T, T) {
        (from..self.warps).fold((start, start), |(before, total), warp| {
            (if warp == own { total } else { before }, combine(total, self.of(warp)))
        })
    }
}

impl Group {
    /// The `value` of the thread whose rank is `from`.
    ///
    /// # Panics
    ///
    /// If the group has no such thread.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn broadcast<T: Pod>(&mut self, value: T, from: u32) -> T {
        assert!(from < self.size, "the group has no thread of that rank");
        self.exchange(value, self.rank() == from).of(from / WARP_SIZE)
    }

    /// The values of all threads, combined. Every thread gets it.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn reduce<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        let part = self.warp().reduce(value, &combine);
        self.combine_warps(part, combine)
    }

    /// [`reduce`](Self::reduce) by addition, which wraps. For 32-bit integers it is faster from `sm_80` on.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sum<T: Number>(&mut self, value: T) -> T {
        let part = self.warp().sum(value);
        self.combine_warps(part, T::plus)
    }

    /// The values of the threads up to this one, combined.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn inclusive_scan<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        let (in_warp, parts) = self.scan_warps(value, &combine);
        let warp = self.rank() / WARP_SIZE;
        let (before, _) = parts.fold(parts.of(0), 1, warp, &combine);
        if warp == 0 { in_warp } else { combine(before, in_warp) }
    }

    /// `initial` and the values of the threads before this one, combined, and the same with those of all threads.
    ///
    /// The second is the `initial` of the next tile, where a group scans several.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn exclusive_scan<T: Pod>(
        &mut self,
        value: T,
        initial: T,
        combine: impl Fn(T, T) -> T,
    ) -> (T, T) {
        let (in_warp, parts) = self.scan_warps(value, &combine);
        let below = self.warp().below(in_warp, 1);
        let (before, total) = parts.fold(initial, 0, self.rank() / WARP_SIZE, &combine);
        (if ptx::lane_id() == 0 { before } else { combine(before, below) }, total)
    }

    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn combine_warps<T: Pod>(&mut self, part: T, combine: impl Fn(T, T) -> T) -> T {
        let parts = self.exchange(part, ptx::lane_id() == 0);
        parts.fold(parts.of(0), 1, 0, combine).1
    }

    /// This thread's inclusive scan within its warp, and each warp's total.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn scan_warps<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> (T, Parts<T>) {
        let mut warp = self.warp();
        let (in_warp, is_last) =
            (warp.inclusive_scan(value, combine), warp.rank() == warp.size() - 1);
        (in_warp, self.exchange(in_warp, is_last))
    }

    /// Has the lane that `speaks` leave its warp's `part`, and waits for the group.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn exchange<T: Pod>(&mut self, part: T, speaks: bool) -> Parts<T> {
        let places = match self.depth() {
            0 => RacyArray::of::<Depth<0>>(),
            1 => RacyArray::of::<Depth<1>>(),
            _ => RacyArray::of::<Depth<2>>(),
        };
        let first = self.next_row() * WARP_SIZE + self.first / WARP_SIZE;
        if speaks {
            let own = first + self.rank() / WARP_SIZE;
            // SAFETY: there are two rows, and a block has at most 32 warps. Threads that make different calls may race
            // here, and then get arbitrary bits.
            unsafe { places.store(own, [part]) };
        }
        self.sync_all();
        Parts { places, first, warps: self.size.div_ceil(WARP_SIZE) }
    }
}
