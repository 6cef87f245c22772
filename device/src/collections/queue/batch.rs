//! Claiming positions for many threads at once.
//!
//! A try must not step past the other end, so it needs a compare-and-swap, and one of those can succeed in each round trip
//! to L2. So the lanes of a warp make one together. If other warps are at it too, they line up, and the first makes one for all.

use core::{cell::Cell, ptr};

use bytemuck::Zeroable;

use super::bounded::{Bounded, Claim};
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{self, Atomic, Device};
use crate::collections::counter::Counter;
use crate::lanes::Lanes;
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
    /// This thread's position at `end`, or none if there were too few. It waits only for threads that are in this call.
    #[inline(always)]
    pub(super) fn position<K>(&self, end: &Bounded<'_>) -> Option<u64> {
        let lanes = Lanes::here::<K>();
        // SAFETY: the lanes that are here make these calls. The syncs order the last member's claim as each member's own.
        unsafe {
            let team = lanes.team_up(ptr::from_ref(self).addr() as u64, true);
            let (wanted, mut own) = (team.members.count_ones(), Claim::default());
            lanes.sync();
            if ptx::opaque(ptx::lane_id() == team.last()) {
                own = self.claim_if_idle(end, wanted).unwrap_or_else(|| self.line_up(end, wanted));
            }
            lanes.sync();
            let (start, len) =
                (lanes.read(own.start, team.last()), lanes.read(own.len, team.last()));
            ptx::settled((team.rank() < len).then(|| start + u64::from(team.rank())))
        }
    }

    /// Tries to do without the line while that is empty. A second try is enough for two warps that meet.
    #[inline(always)]
    fn claim_if_idle(&self, end: &Bounded<'_>, wanted: u32) -> Option<Claim> {
        let mut tries = 0_u32;
        loop {
            let is_idle = self.arrived.0.load(Relaxed) == self.departed.0.load(Relaxed);
            let claimed = end.claim(end.look(), wanted, is_idle);
            tries += ptx::opaque_one();
            if ptx::opaque(claimed.is_some() | !is_idle | (tries >= 2)) {
                return claimed;
            }
        }
    }

    /// Draws a ticket for each of the `wanted` positions, and waits for the answer.
    #[inline(always)]
    fn line_up(&self, end: &Bounded<'_>, wanted: u32) -> Claim {
        // It releases, so that the claim sees the pushes and pops that happened before this call.
        let ticket = self.arrived.0.fetch_add(wanted.into(), Release);
        let is_first = Cell::new(false);
        // A legacy lane cannot wait inside its turn, so there the first in line waits for the departures here.
        let poll = || {
            let answered = self.answered.load(Relaxed);
            is_first.set(answered == ticket);
            let is_held_up =
                ptx::is_legacy() && ptx::opaque(is_first.get()) && self.is_answer_in_use(ticket);
            ((answered < ticket) | is_held_up).into()
        };
        wait::in_turn(1, Pace::of(self), poll, || {
            let (granted, offset) = if ptx::opaque(is_first.get()) {
                self.answer(end, ticket)
            } else {
                atomic::fence(Acquire, Device);
                (self.granted.load(Relaxed), self.offset.load(Relaxed))
            };
            self.departed.0.store_add(wanted.into(), Release);
            let len = granted.saturating_sub(ticket).min(wanted.into()) as u32;
            Claim { start: ticket.wrapping_add(offset), len }
        })
    }

    /// Answers the tickets from `first` on. Returns the new `granted` and `offset`.
    #[inline(always)]
    fn answer(&self, end: &Bounded<'_>, first: u64) -> (u64, u64) {
        // It goes round only if a thread that has not lined up takes a position first.
        let (arrived, Claim { start, len }) = loop {
            let (seen, arrived) = (end.look(), self.arrived.0.load(Acquire));
            if let Some(claimed) = end.claim(seen, (arrived - first) as u32, true) {
                break (arrived, claimed);
            }
        };
        // The claim has overlapped the departures.
        if !ptx::is_legacy() {
            wait::until_turn(1, Pace::of(self), || self.is_answer_in_use(first).into());
        }
        atomic::fence(Acquire, Device);
        let (granted, offset) = (first + u64::from(len), start.wrapping_sub(first));
        self.granted.store(granted, Relaxed);
        self.offset.store(offset, Relaxed);
        self.answered.store(arrived, Release);
        (granted, offset)
    }

    /// Whether some of the tickets before `first` still need the last answer.
    #[inline(always)]
    fn is_answer_in_use(&self, first: u64) -> bool {
        self.departed.0.load(Relaxed) != first
    }
}
