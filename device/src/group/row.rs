//! The shared memory of [raking](super::raking): a place for each thread of a block, and one for the total.

use core::marker::PhantomData;

use bytemuck::Pod;

use super::Group;
use crate::ptx::{self, RacyArray, Site, WARP_SIZE};

/// A block whose size is in its type.
pub(super) trait Size: 'static {
    const THREADS: u32;
}

struct Scratch<B, const ROWS: u32>(PhantomData<B>);

impl<B: Size, const ROWS: u32> Site for Scratch<B, ROWS> {
    const LEN: usize = (ROWS * Row::<u32, B>::LEN) as usize;

    #[inline(never)]
    fn symbol() {}
}

/// The scratch memory of one collective.
pub(super) struct Row<T, B> {
    places: RacyArray<T>,
    first: u32,
    /// The start of this lane's segment, in registers, so that a scan need not load it twice.
    kept: [T; 8],
    block: PhantomData<B>,
}

impl<T: Pod, B: Size> Row<T, B> {
    /// The places of the threads, with their gaps. The last gap has the total.
    const LEN: u32 = B::THREADS + B::THREADS / 8;
    const SEGMENT: u32 = B::THREADS / WARP_SIZE;

    /// How many values it keeps. More would take too many registers.
    const KEPT: usize = if size_of::<T>() <= 4 && Self::SEGMENT <= 8 { 8 } else { 0 };

    /// The elements in 16 bytes, which one instruction can load.
    const VECTOR: u32 = match size_of::<T>() {
        ..=4 => 4,
        5..=8 => 2,
        _ => 1,
    };

    /// Stores this thread's value, and waits for the `block`, which is a `B` of whole warps. It is `None` if a thread has
    /// returned, and left a gap.
    ///
    /// One row is enough where a second barrier follows the raking. Otherwise collectives take turns at two.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn fill<const ROWS: u32>(block: &mut Group, value: T) -> Option<Self> {
        let first = if ROWS == 1 { 0 } else { block.next_row() * Self::LEN };
        let row = Self {
            places: RacyArray::of::<Scratch<B, ROWS>>(),
            first,
            kept: [value; 8],
            block: PhantomData,
        };
        // SAFETY: each rank has a place. Threads that make different calls may race here, and then get arbitrary bits.
        unsafe { row.places.store(row.index(ptx::thread_rank()), [value]) };
        block.is_complete().then_some(row)
    }

    /// The total of this lane's segment, if it is in the first warp. It keeps the first values for a scan.
    #[inline(always)]
    pub(super) fn segment(&mut self, combine: impl Fn(T, T) -> T) -> Option<T> {
        let (mut total, mut kept) = (None, self.kept);
        self.rake(false, |at, value| {
            if at < Self::KEPT {
                kept[at] = *value;
            }
            total = Some(total.map_or(*value, |before| combine(before, *value)));
        });
        self.kept = kept;
        total
    }

    /// Replaces each value of this lane's segment by the total of those before it, from `earlier` on.
    #[inline(always)]
    pub(super) fn scan_segment(&self, mut earlier: Option<T>, combine: impl Fn(T, T) -> T) {
        self.rake(true, |at, value| {
            let own = if at < Self::KEPT { self.kept[at] } else { *value };
            let so_far = earlier.map_or(own, |before| combine(before, own));
            *value = earlier.replace(so_far).unwrap_or(so_far);
        });
    }

    /// After a scan, the total of the threads before this one, if there are any.
    #[inline(always)]
    pub(super) fn before(&self) -> Option<T> {
        // SAFETY: each rank has a place.
        let [before] = unsafe { self.places.load(self.index(ptx::thread_rank())) };
        (ptx::thread_rank() != 0).then_some(before)
    }

    /// Keeps the `total` of the first warp's last lane.
    #[inline(always)]
    pub(super) fn set_total(&self, total: T) {
        if ptx::thread_rank() == WARP_SIZE - 1 {
            // SAFETY: it is the row's last place.
            unsafe { self.places.store(self.first + Self::LEN - 1, [total]) };
        }
    }

    #[inline(always)]
    pub(super) fn total(&self) -> T {
        // SAFETY: it is the row's last place.
        unsafe { self.places.load::<1>(self.first + Self::LEN - 1)[0] }
    }

    /// In the first warp, has `visit` go over this lane's segment in order, and keeps its changes if it `stores`.
    #[inline(always)]
    fn rake(&self, stores: bool, visit: impl FnMut(usize, &mut T)) {
        match Self::VECTOR.min(1 << Self::SEGMENT.trailing_zeros().min(2)) {
            _ if ptx::thread_rank() >= WARP_SIZE => {}
            4 => self.rake_by::<4>(stores, visit),
            2 => self.rake_by::<2>(stores, visit),
            _ => self.rake_by::<1>(stores, visit),
        }
    }

    #[inline(always)]
    fn rake_by<const N: usize>(&self, stores: bool, mut visit: impl FnMut(usize, &mut T)) {
        for run in 0..Self::SEGMENT / N as u32 {
            let index = self.index(ptx::thread_rank() * Self::SEGMENT + run * N as u32);
            // SAFETY: the run is within the segment, and `N` divides a segment, a gap and a row.
            let mut values = unsafe { self.places.load::<N>(index) };
            for (at, value) in values.iter_mut().enumerate() {
                visit(run as usize * N + at, value);
            }
            if stores {
                // SAFETY: as for the load.
                unsafe { self.places.store(index, values) };
            }
        }
    }

    /// A gap of one vector follows each eight, so that the lanes rake in different banks.
    #[inline(always)]
    fn index(&self, rank: u32) -> u32 {
        self.first + rank + rank / (8 * Self::VECTOR) * Self::VECTOR
    }
}
