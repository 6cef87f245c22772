//! Collectives of several warps. Each warp combines its own values, and leaves the result in shared memory.

use core::iter;

use bytemuck::Pod;

use super::{Group, LiveWarp};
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
    /// A bit for each warp that has left a part, unless all the group's threads are there.
    live: Option<u32>,
}

impl<T: Pod> Parts<T> {
    #[inline(always)]
    fn of(&self, warp: u32) -> T {
        // SAFETY: the callers name warps of the group, and a block has at most 32.
        unsafe { self.places.load::<1>(self.first + warp)[0] }
    }

    #[inline(always)]
    fn has_any_before(&self, warp: u32) -> bool {
        warp != self.live.map_or(0, u32::trailing_zeros)
    }

    /// `initial` and the parts, combined: up to the warp before `own`, if that is anything, and to the end.
    #[inline(always)]
    fn fold(&self, initial: Option<T>, own: u32, combine: impl Fn(T, T) -> T) -> (T, T) {
        let step = |(before, total), warp| {
            (if warp == own { total } else { before }, combine(total, self.of(warp)))
        };
        let Some(mut live) = self.live else {
            let start = initial.unwrap_or_else(|| self.of(0));
            return (initial.is_none().into()..self.warps).fold((start, start), step);
        };
        let mut warps = iter::from_fn(|| {
            let warp = (live != 0).then_some(live.trailing_zeros())?;
            // Opaque, so that this rare path stays short.
            live = ptx::opaque(live & (live - 1));
            Some(warp)
        });
        let start = initial.unwrap_or_else(|| self.of(warps.next().unwrap_or(0)));
        warps.fold((start, start), step)
    }
}

impl Group {
    /// The `value` of the thread whose rank is `from`.
    ///
    /// # Panics
    ///
    /// If the group has no such thread, or it has returned.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn broadcast<T: Pod>(&mut self, value: T, from: u32) -> T {
        let is_sender = self.rank() == from;
        let parts = self.leave(value, is_sender);
        assert!(
            self.count(is_sender) != 0 && from < self.size,
            "the group has no thread of that rank, or it has returned"
        );
        parts.of(from / WARP_SIZE)
    }

    /// The values of all threads, combined. Every thread gets it.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn reduce<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        let warp = LiveWarp::of(self.warp());
        let (part, speaks) = (warp.reduce(value, &combine), warp.is_first());
        self.exchange(part, speaks).fold(None, 0, combine).1
    }

    /// [`reduce`](Self::reduce) by addition, which wraps. For 32-bit integers it is faster from `sm_80` on.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sum<T: Number>(&mut self, value: T) -> T {
        let warp = LiveWarp::of(self.warp());
        let (part, speaks) = (warp.sum(value), warp.is_first());
        self.exchange(part, speaks).fold(None, 0, T::plus).1
    }

    /// The values of the threads up to this one, combined.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn inclusive_scan<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        let warp = LiveWarp::of(self.warp());
        let (in_warp, speaks) = (warp.inclusive_scan(value, &combine), warp.is_last());
        let (parts, own) = (self.exchange(in_warp, speaks), self.rank() / WARP_SIZE);
        let (before, _) = parts.fold(None, own, &combine);
        if parts.has_any_before(own) { combine(before, in_warp) } else { in_warp }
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
        let warp = LiveWarp::of(self.warp());
        let (in_warp, speaks) = (warp.inclusive_scan(value, &combine), warp.is_last());
        let (below, is_first) = (warp.previous(in_warp), warp.is_first());
        let parts = self.exchange(in_warp, speaks);
        let (before, total) = parts.fold(Some(initial), self.rank() / WARP_SIZE, &combine);
        (if is_first { before } else { combine(before, below) }, total)
    }

    /// Has the lane that `speaks` leave its warp's `part`, and waits for the group.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn exchange<T: Pod>(&mut self, part: T, speaks: bool) -> Parts<T> {
        let parts = self.leave(part, speaks);
        let live = if self.is_complete() { None } else { Some(self.live_warps(parts.warps)) };
        Parts { live, ..parts }
    }

    /// As [`exchange`](Self::exchange), but the caller waits.
    #[inline(always)]
    fn leave<T: Pod>(&mut self, part: T, speaks: bool) -> Parts<T> {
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
        Parts { places, first, warps: self.size.div_ceil(WARP_SIZE), live: None }
    }

    /// A bit for each warp that has a thread left. It takes a vote for each, since what a warp that has exited left in
    /// shared memory cannot be told from a part.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn live_warps(&mut self, warps: u32) -> u32 {
        let (mut live, mut warp) = (0, 0);
        loop {
            live |= u32::from(self.count(self.rank() / WARP_SIZE == warp) != 0) << warp;
            warp = ptx::opaque(warp + 1);
            if warp == warps {
                return live;
            }
        }
    }
}
