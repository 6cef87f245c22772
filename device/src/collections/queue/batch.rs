//! Claiming positions for many threads at once.
//!
//! A try must not step past the other end, so it needs a compare-and-swap, and one of those can succeed in each round trip
//! to L2. So the lanes of a warp make one together. If other warps are at it too, they line up, and the first makes one for all.

use core::{cell::Cell, ops::Range, ptr};

use bytemuck::Zeroable;

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{self, Atomic, Device};
use crate::collections::counter::Counter;
use crate::lanes::Lanes;
use crate::ptx;
use crate::sync::wait::{self, Pace};

/// A run of positions.
#[derive(Clone, Copy, Default)]
pub(super) struct Claim {
    pub(super) start: u64,
    pub(super) len: u32,
}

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
    /// One thread calls `claim` for many. That takes up to as many as it is asked for, if it is allowed a CAS and that succeeds.
    #[inline(always)]
    pub(super) fn position<F: Fn(u32, bool) -> Option<Claim>>(&self, claim: F) -> Option<u64> {
        let lanes = Lanes::here::<F>();
        // SAFETY: the lanes that are here make these calls. The syncs order the last member's claim as each member's own.
        unsafe {
            let team = lanes.team_up(ptr::from_ref(self).addr() as u64, true);
            let (wanted, mut own) = (team.members.count_ones(), Claim::default());
            lanes.sync();
            if ptx::opaque(ptx::lane_id() == team.last()) {
                own = self
                    .claim_if_idle(wanted, &claim)
                    .unwrap_or_else(|| self.line_up(wanted, claim));
            }
            lanes.sync();
            let (start, len) =
                (lanes.read(own.start, team.last()), lanes.read(own.len, team.last()));
            ptx::settled((team.rank() < len).then(|| start + u64::from(team.rank())))
        }
    }

    /// Tries to do without the line while that is empty. A second try is enough for two warps that meet.
    #[inline(always)]
    fn claim_if_idle(
        &self,
        wanted: u32,
        claim: impl Fn(u32, bool) -> Option<Claim>,
    ) -> Option<Claim> {
        let mut tries = 0_u32;
        loop {
            let is_idle = self.arrived.0.load(Relaxed) == self.departed.0.load(Relaxed);
            let claimed = claim(wanted, is_idle);
            tries += ptx::opaque_one();
            if ptx::opaque(claimed.is_some() | !is_idle | (tries >= 2)) {
                return claimed;
            }
        }
    }

    /// Draws a ticket for each of the `wanted` positions, and waits for the answer.
    #[inline(always)]
    fn line_up(&self, wanted: u32, claim: impl Fn(u32, bool) -> Option<Claim>) -> Claim {
        // It releases, so that the claim sees the pushes and pops that happened before this call.
        let ticket = self.arrived.0.fetch_add(wanted.into(), Release);
        let answered = Cell::new(u64::MAX);
        // The first in line waits until all before it have departed, so that it overwrites no answer that is still needed.
        let poll = || {
            if ptx::opaque(answered.get() == ticket) {
                return (self.departed.0.load(Relaxed) != ticket).into();
            }
            answered.set(self.answered.load(Relaxed));
            (answered.get() <= ticket).into()
        };
        wait::in_turn(1, Pace::of(self), poll, || {
            atomic::fence(Acquire, Device);
            let (granted, offset) = if ptx::opaque(answered.get() == ticket) {
                self.answer(ticket..self.arrived.0.load(Acquire), claim)
            } else {
                (self.granted.load(Relaxed), self.offset.load(Relaxed))
            };
            self.departed.0.store_add(wanted.into(), Release);
            let len = granted.saturating_sub(ticket).min(wanted.into()) as u32;
            Claim { start: ticket.wrapping_add(offset), len }
        })
    }

    /// Answers these `tickets`. Returns the new `granted` and `offset`.
    #[inline(always)]
    fn answer(
        &self,
        tickets: Range<u64>,
        claim: impl Fn(u32, bool) -> Option<Claim>,
    ) -> (u64, u64) {
        // It goes round only if a thread that has not lined up takes a position first.
        let Claim { start, len } = loop {
            if let Some(claimed) = claim((tickets.end - tickets.start) as u32, true) {
                break claimed;
            }
        };
        let (granted, offset) = (tickets.start + u64::from(len), start.wrapping_sub(tickets.start));
        self.granted.store(granted, Relaxed);
        self.offset.store(offset, Relaxed);
        self.answered.store(tickets.end, Release);
        (granted, offset)
    }
}
