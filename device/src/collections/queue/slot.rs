//! One place in a queue's ring.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use bytemuck::Zeroable;

use crate::atomic::Atomic;
use crate::atomic::Ordering::{Acquire, Release};
use crate::{ptx, sync::Backoff};

/// Most waits are for a push or a pop that is under way. Sleeping in those makes the next thread late too,
/// and a busy queue ten times slower.
const EAGER_POLLS: u32 = if cfg!(loom) { 1 } else { 32 };

/// An end of the queue. Each counts its positions from zero, and position `p` uses slot `p % capacity`.
#[derive(Clone, Copy)]
pub(super) enum End {
    Back = 0,
    Front = 1,
}

/// A slot is used in turns: the push of the first lap round the ring, its pop, the push of the second.
#[repr(C)]
pub(super) struct Slot<T> {
    turn: Atomic<u32>,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: turn zero is a push, so the value may be any bytes.
unsafe impl<T> Zeroable for Slot<T> {}
// SAFETY: only the thread whose turn it is reaches the value.
unsafe impl<T: Send> Sync for Slot<T> {}

/// One turn at one slot.
pub(super) struct Turn<'a, T> {
    slot: &'a Slot<T>,
    number: u32,
}

impl<T> Clone for Turn<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Turn<'_, T> {}

impl<'a, T> Turn<'a, T> {
    #[inline(always)]
    pub(super) fn new(slot: &'a Slot<T>, lap: u64, end: End) -> Self {
        Self { slot, number: (lap as u32) << 1 | end as u32 }
    }

    /// Whether every earlier turn is over. This one may be over too.
    #[inline(always)]
    pub(super) fn has_come(&self) -> bool {
        self.slot.turn.load(Acquire).wrapping_sub(self.number).cast_signed() >= 0
    }

    #[inline(always)]
    pub(super) fn wait(self) -> Self {
        let mut polls = ptx::opaque(EAGER_POLLS);
        while polls > 0 {
            if self.has_come() {
                return self;
            }
            polls -= 1;
        }
        let mut backoff = Backoff::new();
        while !self.has_come() {
            backoff.snooze();
        }
        self
    }

    /// # Safety
    ///
    /// This is a turn at the back, which has come and which this thread alone has claimed.
    #[inline(always)]
    pub(super) unsafe fn put(self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.slot.value.get().write(MaybeUninit::new(value)) };
        self.end();
    }

    /// # Safety
    ///
    /// This is a turn at the front, which has come and which this thread alone has claimed.
    #[inline(always)]
    pub(super) unsafe fn take(self) -> T {
        // SAFETY: the caller's promise, and the turn before wrote the value.
        let value = unsafe { self.slot.value.get().read().assume_init() };
        self.end();
        value
    }

    #[inline(always)]
    fn end(self) {
        self.slot.turn.store(self.number.wrapping_add(1), Release);
        crate::ptx::keep_warp_waits_below();
    }
}
