//! Collectives in which the first warp does the work of the block.
//!
//! Every thread leaves its value in shared memory, and each lane of the first warp then *rakes* one *segment* of
//! neighbours. See Merrill and Grimshaw, "Parallel Scan for Stream Architectures", 2009.

use bytemuck::Pod;

use super::{Group, LiveWarp};
use crate::atomic::Number;
use crate::ptx::{self, RacyArray, Site, WARP_SIZE};

/// Reductions and scans of a block of `THREADS` threads, from [`ThreadBlock::raking`](super::ThreadBlock::raking).
///
/// Only one warp shuffles, so a kernel that does little else runs faster than with the methods of a [`Group`]. The
/// price is shared memory: a little over two values for each thread, for each type of value. `THREADS` is a multiple
/// of 32. If some threads have returned, the others fall back on the methods of the `Group`.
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
        let Some(row) = self.leave(value) else { return self.reduce_the_rest(value, combine) };
        let total = LiveWarp::whole().reduce(row.rake(&combine, false)?, combine);
        (ptx::thread_rank() == 0).then_some(total)
    }

    /// [`reduce`](Self::reduce) by addition, which wraps. For 32-bit integers it is faster from `sm_80` on.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sum<T: Number>(&mut self, value: T) -> Option<T> {
        let Some(row) = self.leave(value) else { return self.reduce_the_rest(value, T::plus) };
        let total = LiveWarp::whole().sum(row.rake(T::plus, false)?);
        (ptx::thread_rank() == 0).then_some(total)
    }

    /// As [`Group::inclusive_scan`].
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn inclusive_scan<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        match self.scan(value, &combine) {
            Some(row) => row.up_to(ptx::thread_rank(), combine),
            None => self.0.inclusive_scan(value, combine),
        }
    }

    /// As [`Group::exclusive_scan`].
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn exclusive_scan<T: Pod>(
        &mut self,
        value: T,
        initial: T,
        combine: impl Fn(T, T) -> T,
    ) -> (T, T) {
        let Some(row) = self.scan(value, &combine) else {
            return self.0.exclusive_scan(value, initial, combine);
        };
        let from_initial = |last| combine(initial, row.up_to(last, &combine));
        (ptx::thread_rank().checked_sub(1).map_or(initial, from_initial), from_initial(THREADS - 1))
    }

    /// Leaves each segment scanned, and beside them the scan of their totals.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn scan<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> Option<Row<T, THREADS>> {
        let row = self.leave(value)?;
        if let Some(part) = row.rake(&combine, true) {
            let so_far = LiveWarp::whole().inclusive_scan(part, combine);
            row.store(Place::Segment(ptx::thread_rank()), so_far);
        }
        self.0.sync();
        Some(row)
    }

    /// Stores this thread's value, and waits for the block. It is `None` if a thread has returned, and left a gap.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn leave<T: Pod>(&mut self, value: T) -> Option<Row<T, THREADS>> {
        let first = self.0.next_row() * Scratch::<THREADS>::ROW;
        let row = Row { places: RacyArray::of::<Scratch<THREADS>>(), first };
        row.store(Place::Thread(ptx::thread_rank()), value);
        self.0.is_complete().then_some(row)
    }

    /// A reduction of the threads that have not returned.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    fn reduce_the_rest<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> Option<T> {
        let total = self.0.reduce(value, combine);
        (self.0.reduce(ptx::thread_rank(), u32::min) == ptx::thread_rank()).then_some(total)
    }
}

struct Scratch<const THREADS: u32>;

impl<const THREADS: u32> Scratch<THREADS> {
    /// The places of the threads, with their gaps.
    const PADDED: u32 = THREADS + THREADS / 8;
    const ROW: u32 = Self::PADDED + WARP_SIZE;
}

impl<const THREADS: u32> Site for Scratch<THREADS> {
    const LEN: usize = 2 * Self::ROW as usize;

    #[inline(never)]
    fn symbol() {}
}

#[derive(Clone, Copy)]
enum Place {
    /// That of a rank in the block.
    Thread(u32),
    /// That of a lane of the first warp.
    Segment(u32),
}

/// The scratch memory of one collective.
struct Row<T, const THREADS: u32> {
    places: RacyArray<T>,
    first: u32,
}

impl<T: Pod, const THREADS: u32> Row<T, THREADS> {
    const SEGMENT: u32 = THREADS / WARP_SIZE;

    /// The elements in 16 bytes, which one instruction can load.
    const VECTOR: u32 = match size_of::<T>() {
        ..=4 => 4,
        5..=8 => 2,
        _ => 1,
    };

    /// The total of this lane's segment, if it is in the first warp. If it `scans`, each place is left with the total
    /// up to it.
    #[inline(always)]
    fn rake(&self, combine: impl Fn(T, T) -> T, scans: bool) -> Option<T> {
        match Self::VECTOR.min(1 << Self::SEGMENT.trailing_zeros()) {
            _ if ptx::thread_rank() >= WARP_SIZE => None,
            4 => self.rake_by::<4>(combine, scans),
            2 => self.rake_by::<2>(combine, scans),
            _ => self.rake_by::<1>(combine, scans),
        }
    }

    #[inline(always)]
    fn rake_by<const N: usize>(&self, combine: impl Fn(T, T) -> T, scans: bool) -> Option<T> {
        let mut total = None;
        for run in 0..Self::SEGMENT / N as u32 {
            let index =
                self.index(Place::Thread(ptx::thread_rank() * Self::SEGMENT + run * N as u32));
            // SAFETY: the run is within the segment, and `N` divides a segment, a gap and a row.
            let mut values = unsafe { self.places.load::<N>(index) };
            for value in &mut values {
                *value = total.map_or(*value, |before| combine(before, *value));
                total = Some(*value);
            }
            if scans {
                // SAFETY: as for the load.
                unsafe { self.places.store(index, values) };
            }
        }
        total
    }

    /// After a scan, the values up to that of `rank`, combined.
    #[inline(always)]
    fn up_to(&self, rank: u32, combine: impl Fn(T, T) -> T) -> T {
        let in_segment = self.load(Place::Thread(rank));
        match (rank / Self::SEGMENT).checked_sub(1) {
            Some(earlier) => combine(self.load(Place::Segment(earlier)), in_segment),
            None => in_segment,
        }
    }

    #[inline(always)]
    fn load(&self, place: Place) -> T {
        // SAFETY: the block has `THREADS` threads, and there are two rows.
        unsafe { self.places.load::<1>(self.index(place))[0] }
    }

    #[inline(always)]
    fn store(&self, place: Place, value: T) {
        // SAFETY: as for a load. Threads that make different calls may race here, and then get arbitrary bits.
        unsafe { self.places.store(self.index(place), [value]) }
    }

    /// A gap of one vector follows each eight, so that the lanes rake in different banks.
    #[inline(always)]
    fn index(&self, place: Place) -> u32 {
        self.first
            + match place {
                Place::Thread(rank) => rank + rank / (8 * Self::VECTOR) * Self::VECTOR,
                Place::Segment(lane) => Scratch::<THREADS>::PADDED + lane,
            }
    }
}
