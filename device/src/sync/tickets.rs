//! A ticket lock in one word.

use super::checked::Watch;
use super::exclusive::Queue;
use super::word::{POLL, Word64};
use crate::atomic::{
    self,
    Ordering::{self, Acquire, Relaxed, Release},
};
use crate::ptx::Scope;

const ONE_TICKET: u64 = 1 << 32;

/// The next ticket's number in the high half, and the number being served in the low half. So the one
/// atomic that draws a ticket also tells whether the lock was free. Where the word has
/// [`halves`](Word64::halves), they are two atomics, and a ticket is only its number.
#[repr(transparent)]
pub(super) struct Tickets<S: Scope>(Word64<S>);

impl<S: Scope> Tickets<S> {
    pub(super) const fn new() -> Self {
        Self(Word64::new(0))
    }

    #[inline(always)]
    pub(super) fn is_locked(&self) -> bool {
        match self.0.halves() {
            Some([served, next]) => served.load(Relaxed) != next.load(Relaxed),
            None => places(self.0.load(Relaxed)) != 0,
        }
    }

    /// Joins and enters if the queue is empty.
    #[inline(always)]
    pub(super) fn try_lock(&self) -> Option<u64> {
        if let Some([served, next]) = self.0.halves() {
            let number = served.load(Relaxed);
            let ticket = next
                .replace(number, number.wrapping_add(1), Relaxed)
                .then_some(numbered(number))?;
            // There is a wait only if 2^32 tickets were drawn between the two accesses.
            self.wait(ticket, self.places(ticket), &Watch::new(self));
            return Some(ticket);
        }
        let ticket = self.0.load(Relaxed);
        (places(ticket) == 0 && self.0.replace(ticket, ticket.wrapping_add(ONE_TICKET), Acquire))
            .then_some(ticket)
    }

    /// Leaves the first `held` of these queues, with one fence where their scopes are surely the same.
    ///
    /// # Safety
    ///
    /// As for [`Queue::leave`], of each.
    #[inline(always)]
    pub(super) unsafe fn leave_all<const N: usize>(tickets: [(&Self, u64); N], held: usize) {
        if !S::IS_NARROW && held != 0 {
            atomic::fence(Release, S::default());
        }
        for (index, (queue, ticket)) in tickets.into_iter().enumerate() {
            if index < held {
                queue.serve_next(ticket, if S::IS_NARROW { Release } else { Relaxed });
            }
        }
    }

    #[inline(always)]
    fn serve_next(&self, ticket: u64, order: Ordering) {
        if let Some([served, _]) = self.0.halves() {
            served.store(number(ticket).wrapping_add(1), order);
            return crate::ptx::keep_warp_waits_below();
        }
        // One, less the carry into the high half where the low half wraps.
        let served = number(ticket);
        self.0.store_add(u64::from(served.wrapping_add(1)).wrapping_sub(served.into()), order);
    }
}

#[inline(always)]
fn numbered(number: u32) -> u64 {
    u64::from(number) << 32
}

#[inline(always)]
fn number(ticket: u64) -> u32 {
    (ticket >> 32) as u32
}

#[inline(always)]
fn places(word: u64) -> u32 {
    number(word).wrapping_sub(word as u32)
}

// SAFETY: numbers are drawn in order, and only the ticket being served moves that number on. Fewer than
// 2^32 threads can wait at once. Every write to a whole word is a read-modify-write, so a release
// reaches later readers.
unsafe impl<S: Scope> Queue for Tickets<S> {
    #[inline(always)]
    fn join(&self, order: Ordering) -> u64 {
        match self.0.halves() {
            Some([_, next]) => numbered(next.increment(order)),
            None => self.0.fetch_add(ONE_TICKET, order),
        }
    }

    #[inline(always)]
    fn places(&self, ticket: u64) -> u32 {
        let served = match self.0.halves() {
            Some([served, _]) => served.load(POLL),
            None => self.0.load(POLL) as u32,
        };
        number(ticket).wrapping_sub(served)
    }

    #[inline(always)]
    fn line_up(&self, draw: impl FnOnce() -> u64) -> (u64, u32) {
        let ticket = draw();
        (ticket, if self.0.halves().is_some() { self.places(ticket) } else { places(ticket) })
    }

    #[inline(always)]
    fn enter(&self) {
        self.0.acquire();
    }

    #[inline(always)]
    unsafe fn leave(&self, ticket: u64) {
        self.serve_next(ticket, Release);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::ptx::Device;

    #[test]
    fn the_numbers_wrap_without_disturbing_each_other() {
        let tickets = Tickets::<Device>(Word64::new(u64::MAX - ONE_TICKET - 1));
        let drawn: [u64; 4] = core::array::from_fn(|_| tickets.join(Relaxed));
        for (front, &ticket) in drawn.iter().enumerate() {
            for (places, &behind) in (0..).zip(&drawn[front..]) {
                assert_eq!(tickets.places(behind), places);
            }
            // SAFETY: it is at the front.
            unsafe { tickets.leave(ticket) };
        }
        assert!(!tickets.is_locked());
        assert_eq!(tickets.try_lock(), Some(2 << 32 | 2));
    }
}
