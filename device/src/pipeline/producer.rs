//! The side that writes.

use core::cell::Cell;
use core::fmt;
use core::marker::PhantomData;

use bytemuck::Pod;

use super::copy;
use super::ring::{Cursor, END, Ring};
use crate::atomic::Ordering::Relaxed;
use crate::ptx;

/// A lane of the warp that fills the stages of a [`Pipeline`](super::Pipeline), from slices that last for `'source`.
///
/// The lanes share the work, so all are to make the same calls with the same arguments. If they differ, a stage holds
/// arbitrary elements, and the first lane to return ends the stream for all.
#[derive(Debug)]
pub struct Producer<'a, 'source, T, const LEN: usize, const STAGES: usize> {
    cursor: Cursor<'a, T, LEN, STAGES>,
    /// The elements in the stage so far.
    len: usize,
    has_ended: bool,
    /// Invariant, or a closure could copy from a slice that ends before the copy does.
    source: PhantomData<*mut &'source [T]>,
}

impl<'a, 'source, T: Pod, const LEN: usize, const STAGES: usize>
    Producer<'a, 'source, T, LEN, STAGES>
{
    /// Waits for an empty stage. It is `None` once every consumer has returned.
    #[inline(always)]
    pub fn acquire(&mut self) -> Option<Filling<'_, 'a, 'source, T, LEN, STAGES>> {
        if self.goes_on(true) { Some(Filling(Cell::new(self))) } else { None }
    }

    /// Runs `produce`, ends the stream, and waits until no copy is under way.
    ///
    /// # Safety
    ///
    /// The thread is in the producer's warp, which is whole, and makes this call once.
    #[inline(always)]
    pub(super) unsafe fn serve(ring: &'a Ring<T, LEN, STAGES>, produce: impl FnOnce(&mut Self)) {
        let mut producer =
            Self { cursor: Cursor::new(ring), len: 0, has_ended: false, source: PhantomData };
        // The copies must see the barriers as initialised.
        copy::fence_for_copies();
        produce(&mut producer);
        producer.goes_on(false);
        producer.publish(END);
        // The consumers come to the end after all other stages.
        producer.cursor.signals().empty.wait_for_parity(producer.cursor.is_odd);
    }

    /// Waits until the stage is empty, and has the lanes agree on whether to fill it.
    #[inline(always)]
    fn goes_on(&mut self, is_willing: bool) -> bool {
        if self.has_ended {
            return false;
        }
        // In the first lap that phase is the one before the first, which counts as over.
        self.cursor.signals().empty.wait_for_parity(!self.cursor.is_odd);
        let is_wanted = is_willing && self.cursor.ring.listeners.load(Relaxed) != 0;
        // SAFETY: the warp is whole, and from `sm_70` on its lanes may come by different ways.
        self.has_ended = !unsafe { ptx::vote_all(u32::MAX, is_wanted) };
        !self.has_ended
    }

    #[inline(always)]
    fn publish(&self, len: u32) {
        let signals = self.cursor.signals();
        if ptx::lane_id() == 0 {
            signals.len.store(len, Relaxed);
        }
        signals.full.arrive(1);
    }
}

/// An empty stage, to append elements to. Dropping it hands it to the consumers, who get it when its copies are done.
pub struct Filling<'s, 'a, 'source, T: Pod, const LEN: usize, const STAGES: usize>(
    /// The cell keeps `None` from being a null pointer, which would keep the producer out of registers.
    Cell<&'s mut Producer<'a, 'source, T, LEN, STAGES>>,
);

impl<'source, T: Pod, const LEN: usize, const STAGES: usize>
    Filling<'_, '_, 'source, T, LEN, STAGES>
{
    /// Appends a copy of `source`, and does not wait for it.
    ///
    /// The hardware copies from global memory, between addresses that are multiples of 16. The lanes copy the rest
    /// themselves: a last few bytes, or all of a slice that lies otherwise.
    ///
    /// # Panics
    ///
    /// If the stage has no room for it.
    #[inline(always)]
    pub fn copy(&mut self, source: &'source [T]) {
        let to = self.reserve(source.len());
        // SAFETY: the stage is the producer's and has the room. The source lasts until `serve` has seen the copy end.
        unsafe { copy::start(to, source, &self.0.get_mut().cursor.signals().full) };
    }

    /// Appends `count` elements. `element` makes each from its index among them, in one of the lanes.
    ///
    /// # Panics
    ///
    /// If the stage has no room for them.
    #[inline(always)]
    pub fn fill(&mut self, count: usize, element: impl FnMut(usize) -> T) {
        // SAFETY: the stage is the producer's and has the room.
        unsafe { copy::store(self.reserve(count), 0..count, element) };
    }

    #[inline(always)]
    fn reserve(&mut self, count: usize) -> *mut T {
        let producer = self.0.get_mut();
        assert!(
            count <= LEN - producer.len,
            "a stage of the pipeline has no room for that many elements"
        );
        let start = producer.cursor.elements().wrapping_add(producer.len);
        producer.len += count;
        start
    }
}

impl<T: Pod, const LEN: usize, const STAGES: usize> Drop for Filling<'_, '_, '_, T, LEN, STAGES> {
    #[inline(always)]
    fn drop(&mut self) {
        let producer = self.0.get_mut();
        let len = core::mem::take(&mut producer.len);
        producer.publish(len as u32);
        producer.cursor.advance();
    }
}

impl<T: Pod, const LEN: usize, const STAGES: usize> fmt::Debug
    for Filling<'_, '_, '_, T, LEN, STAGES>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filling").finish_non_exhaustive()
    }
}
