//! How far a try may go at one end of a queue.

use crate::atomic::Ordering::{Acquire, Relaxed};
use crate::atomic::{self, Atomic, Device};
use crate::ptx;

/// A run of positions.
#[derive(Clone, Copy, Default)]
pub(super) struct Claim {
    pub(super) start: u64,
    pub(super) len: u32,
}

/// The next position at one end, which a try may take only `lead` past that at the other.
pub(super) struct Bounded<'a> {
    pub(super) own: &'a Atomic<u64>,
    pub(super) other: &'a Atomic<u64>,
    pub(super) lead: u32,
}

impl Bounded<'_> {
    /// Reads both ends. It is apart from [`claim`](Self::claim), so that the caller's own loads can overlap these.
    #[inline(always)]
    pub(super) fn look(&self) -> [u64; 2] {
        [self.own.load(Relaxed), self.other.load(Relaxed)]
    }

    /// Claims up to `most` of the next positions, of those whose turns wait only for others that have been claimed.
    /// It is `None` if there are some, but another thread has claimed since the look, or this one may not try.
    #[inline(always)]
    pub(super) fn claim(
        &self,
        [start, other]: [u64; 2],
        most: u32,
        may_step: bool,
    ) -> Option<Claim> {
        let room = |other: u64| {
            (other + u64::from(self.lead)).saturating_sub(start).min(most.into()) as u32
        };
        let mut len = room(other);
        if ptx::opaque(len < most) {
            // The two loads overlap. A try may fail only on a value of the other end that is later than `start`.
            atomic::fence(Acquire, Device);
            len = room(self.other.fetch_add_alone(0, Relaxed));
        }
        let step = || self.own.compare_exchange(start, start + u64::from(len), Relaxed, Relaxed);
        ptx::opaque(len == 0 || may_step && step().is_ok()).then_some(Claim { start, len })
    }
}
