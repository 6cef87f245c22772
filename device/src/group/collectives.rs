//! Collectives of several warps. Each warp combines its own values, and leaves the result in shared memory.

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
    /// A bit for each warp that has left a part, unless all have and each has all its lanes.
    live: Option<u32>,
}

impl<T: Pod> Parts<T> {
    #[inline(always)]
    fn of(&self, warp: u32) -> T {
        // SAFETY: the callers name warps of the group, and a block has at most 32.
        unsafe { self.places.load::<1>(self.first + warp)[0] }
    }

    /// The parts of the warps before `own`, if there are any, combined, and those of all.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn scan(&self, own: u32, combine: impl Fn(T, T) -> T) -> (Option<T>, T) {
        if let Some(live) = self.live {
            return self.fold(live, own, combine);
        }
        // Each lane takes a part, so the work does not grow with the square of the warps.
        let warp = LiveWarp::whole();
        let so_far = warp.scan_lowest(self.of_lane(), self.warps, combine);
        let before = warp.read(so_far, own.wrapping_sub(1));
        ((own != 0).then_some(before), warp.read(so_far, self.warps - 1))
    }

    #[inline(always)]
    fn of_lane(&self) -> T {
        self.of(ptx::lane_id().min(self.warps - 1))
    }

    /// As [`scan`](Self::scan), with no help from other lanes.
    #[inline(always)]
    fn fold(&self, mut live: u32, own: u32, combine: impl Fn(T, T) -> T) -> (Option<T>, T) {
        let mut total = self.of(live.trailing_zeros() % WARP_SIZE);
        let (mut before, has_before) = (total, own != live.trailing_zeros());
        loop {
            // Opaque, so that this rare path stays short.
            live = ptx::opaque(live & live.wrapping_sub(1));
            if live == 0 {
                return (has_before.then_some(before), total);
            }
            before = if live.trailing_zeros() == own { total } else { before };
            total = combine(total, self.of(live.trailing_zeros()));
        }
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
        self.exchange(part, speaks).scan(0, combine).1
    }

    /// [`reduce`](Self::reduce) by addition, which wraps. For 32-bit integers it is faster from `sm_80` on.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sum<T: Number>(&mut self, value: T) -> T {
        let warp = LiveWarp::of(self.warp());
        let (part, speaks) = (warp.sum(value), warp.is_first());
        let parts = self.exchange(part, speaks);
        if const { size_of::<T>() == 4 && !T::KIND.is_float() } && parts.live.is_none() {
            let has_part = ptx::lane_id() < parts.warps;
            return LiveWarp::whole().sum(if has_part { parts.of_lane() } else { T::zeroed() });
        }
        parts.scan(0, T::plus).1
    }

    /// The values of the threads up to this one, combined.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn inclusive_scan<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        let warp = LiveWarp::of(self.warp());
        let (in_warp, speaks) = (warp.inclusive_scan(value, &combine), warp.is_last());
        let (before, _) = self.exchange(in_warp, speaks).scan(self.rank() / WARP_SIZE, &combine);
        before.map_or(in_warp, |before| combine(before, in_warp))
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
        let (before, total) =
            self.exchange(in_warp, speaks).scan(self.rank() / WARP_SIZE, &combine);
        let before = before.map_or(initial, |before| combine(initial, before));
        (if is_first { before } else { combine(before, below) }, combine(initial, total))
    }

    /// Gives each warp the start of a range of `len`, which is the same in its lanes. The ranges follow each other from the
    /// number that one thread gets by calling `draw` on their total.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) fn share_out(&mut self, len: u32, draw: impl FnOnce(u32) -> u32) -> u32 {
        let speaks = LiveWarp::of(self.warp()).is_first();
        let lens = self.exchange(len, speaks);
        let (before, total) = lens.scan(self.rank() / WARP_SIZE, u32::wrapping_add);
        let draws = speaks && before.is_none();
        let starts = self.leave(if draws { draw(total) } else { 0 }, draws);
        self.sync();
        let first_warp = lens.live.map_or(0, u32::trailing_zeros) % WARP_SIZE;
        starts.of(first_warp).saturating_add(before.unwrap_or(0))
    }

    /// Has the lane that `speaks` leave its warp's `part`, and waits for the group.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn exchange<T: Pod>(&mut self, part: T, speaks: bool) -> Parts<T> {
        let parts = self.leave(part, speaks);
        let live = if self.is_complete() {
            (!self.size.is_multiple_of(WARP_SIZE)).then_some(u32::MAX >> (WARP_SIZE - parts.warps))
        } else {
            Some(self.live_warps(parts.warps))
        };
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
            // Unrolled, this rare path would take registers from the kernel.
            warp += ptx::opaque_one();
            if warp >= warps {
                return live;
            }
        }
    }
}
