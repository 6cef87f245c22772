//! The memory of a pipeline, and a thread's way round it.
//!
//! A stage is the producer's until all its lanes have arrived at `full`, and then the consumers' until all have
//! arrived at `empty`. A thread arrives only after it has waited for the other barrier, so none can overrun a phase.

use core::cell::UnsafeCell;
use core::fmt;
use core::mem::MaybeUninit;

use crate::atomic::{Atomic, Block};
use crate::ptx::{self, WARP_SIZE};
use crate::sync::Counter;

/// The length of the stage that ends the stream.
pub(super) const END: u32 = u32::MAX;

/// What a [`Pipeline`](super::Pipeline) keeps in shared memory.
#[repr(C)]
pub struct Ring<T, const LEN: usize, const STAGES: usize> {
    stages: [Elements<T, LEN>; STAGES],
    signals: [Signals; STAGES],
    /// The consumers that have not returned.
    pub(super) listeners: Atomic<u32, Block>,
}

/// Aligned so that a warp's loads and a bulk copy are at their fastest.
#[repr(C, align(128))]
struct Elements<T, const LEN: usize>(UnsafeCell<MaybeUninit<[T; LEN]>>);

#[repr(C)]
pub(super) struct Signals {
    pub(super) full: Counter<Block>,
    pub(super) empty: Counter<Block>,
    pub(super) len: Atomic<u32, Block>,
}

impl<T, const LEN: usize, const STAGES: usize> Ring<T, LEN, STAGES> {
    /// # Safety
    ///
    /// As for [`Shared::prepare`](crate::entry::Shared::prepare).
    #[inline(always)]
    pub(super) unsafe fn init(ring: *mut Self, consumers: u32) {
        const {
            assert!(
                STAGES > 0 && size_of::<[T; LEN]>() > 0,
                "a pipeline needs a stage, with room in it"
            );
            assert!(
                cfg!(any(not(target_arch = "nvptx64"), target_feature = "sm_70")),
                "a `Pipeline` needs PTX target sm_70 or later"
            );
        }
        if ptx::thread_rank() != 0 {
            return;
        }
        // SAFETY: the caller's promise.
        unsafe {
            for stage in 0..STAGES {
                let signals = &raw mut (*ring).signals[stage];
                Counter::init(&raw mut (*signals).full, WARP_SIZE);
                Counter::init(&raw mut (*signals).empty, consumers);
                (&raw mut (*signals).len).write(Atomic::scoped(0));
            }
            (&raw mut (*ring).listeners).write(Atomic::scoped(consumers));
        }
    }
}

impl<T, const LEN: usize, const STAGES: usize> fmt::Debug for Ring<T, LEN, STAGES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring").field("len", &LEN).field("stages", &STAGES).finish()
    }
}

/// The stage that a thread is at, and the parity of its lap.
#[derive(Debug)]
pub(super) struct Cursor<'a, T, const LEN: usize, const STAGES: usize> {
    pub(super) ring: &'a Ring<T, LEN, STAGES>,
    stage: u32,
    pub(super) is_odd: bool,
}

impl<'a, T, const LEN: usize, const STAGES: usize> Cursor<'a, T, LEN, STAGES> {
    #[inline(always)]
    pub(super) fn new(ring: &'a Ring<T, LEN, STAGES>) -> Self {
        Self { ring, stage: 0, is_odd: false }
    }

    #[inline(always)]
    pub(super) fn signals(&self) -> &'a Signals {
        // SAFETY: `advance` keeps it in bounds.
        unsafe { self.ring.signals.get_unchecked(self.stage as usize) }
    }

    #[inline(always)]
    pub(super) fn elements(&self) -> *mut T {
        // SAFETY: as above.
        unsafe { self.ring.stages.get_unchecked(self.stage as usize) }.0.get().cast()
    }

    /// Tells the producer that this consumer is done with the stage, and moves on.
    #[inline(always)]
    pub(super) fn release(&mut self) {
        self.signals().empty.arrive(1);
        self.advance();
    }

    #[inline(always)]
    pub(super) fn advance(&mut self) {
        let is_last = self.stage + 1 == STAGES as u32;
        self.stage = if is_last { 0 } else { self.stage + 1 };
        self.is_odd ^= is_last;
    }
}
