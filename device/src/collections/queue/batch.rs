//! Claiming positions for many threads at once.
//!
//! A try must not step past the other end, so it needs a compare-and-swap, and one of those can succeed in each round trip
//! to L2. So the threads line up, and the first makes one for all that have come.

use core::ops::Range;

use bytemuck::Zeroable;

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{self, Atomic, Device};
use crate::collections::counter::Counter;
use crate::ptx;
use crate::sync::wait::{self, Pace};

/// The line at one end of a queue.
#[repr(C, align(128))]
pub(super) struct Line {
    /// The tickets that have been drawn.
    arrived: Counter,
    /// How many of their holders have read their answer.
    departed: Counter,
    /// The tickets below this have been answered. The other two fields are for the latest batch of them.
    answered: Atomic<u64>,
    /// The tickets below this have a position.
    granted: Atomic<u64>,
    /// From a ticket to its position.
    offset: Atomic<u64>,
}

// SAFETY: no thread has come.
unsafe impl Zeroable for Line {}

impl Line {
    /// This thread's position, or none if there were too few. It waits only for threads that are in this call.
    ///
    /// One thread calls `claim` for all, which takes up to as many as it is asked for.
    #[inline(always)]
    pub(super) fn position(&self, claim: impl FnOnce(u64) -> Range<u64>) -> Option<u64> {
        // It releases, so that the claim sees the pushes and pops that happened before this call.
        let ticket = self.arrived.0.fetch_add(1, Release);
        // All before the first in line have departed, so its claim overwrites no answer that is still needed.
        let poll = || {
            ((ticket >= self.answered.load(Relaxed)) & (ticket != self.departed.0.load(Relaxed)))
                .into()
        };
        ptx::settled(wait::in_turn(1, Pace::of(self), poll, || {
            atomic::fence(Acquire, Device);
            // The count of departures also passes the tickets of a batch that has its answer.
            let is_first = ticket >= self.answered.load(Acquire);
            let (granted, offset) = if ptx::opaque(is_first) {
                self.answer(ticket, claim)
            } else {
                (self.granted.load(Relaxed), self.offset.load(Relaxed))
            };
            self.departed.0.store_add(1, Release);
            (ticket < granted).then_some(ticket.wrapping_add(offset))
        }))
    }

    /// Answers all the tickets from `first` on. Returns the new `granted` and `offset`.
    #[inline(always)]
    fn answer(&self, first: u64, claim: impl FnOnce(u64) -> Range<u64>) -> (u64, u64) {
        let arrived = self.arrived.0.load(Acquire);
        let Range { start, end } = claim(arrived - first);
        let (granted, offset) = (first + (end - start), start.wrapping_sub(first));
        self.granted.store(granted, Relaxed);
        self.offset.store(offset, Relaxed);
        self.answered.store(arrived, Release);
        (granted, offset)
    }
}
