//! How lanes that want the same lock find each other, and draw one ticket.
//!
//! On a legacy target, which cannot compare their locks, a team is one lane, and none of this costs anything.

use super::exclusive::Queue;
use super::word::POLL;
use crate::atomic::Ordering::Acquire;
use crate::lanes::{Lanes, Team};
use crate::ptx::{self, is_legacy};

impl Lanes {
    /// The lanes that are at the call whose closure is `F`. A lock on the stack has the same address in every
    /// thread, so there a lane goes by itself.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
    pub(super) fn arriving<F>(is_on_stack: bool) -> Self {
        if is_legacy() || is_on_stack { Self::alone() } else { Self::here::<F>() }
    }

    /// The team of those that want the same lock as this one.
    ///
    /// # Safety
    ///
    /// Each of these lanes makes the same call.
    #[inline(always)]
    pub(super) unsafe fn wanting<Q>(self, queue: &Q) -> Team {
        if is_legacy() {
            return Team { lanes: self, members: self.mask() };
        }
        // SAFETY: the caller's promise.
        unsafe { self.team_up(core::ptr::from_ref(queue).addr() as u64, true) }
    }
}

impl Team {
    /// The lanes that are in both teams.
    #[inline(always)]
    pub(super) fn and(self, other: Self) -> Self {
        Self { members: self.members & other.members, ..self }
    }

    /// The leader draws the ticket, has the last turn, and gives the ticket up.
    #[inline(always)]
    pub(super) fn is_leader(self) -> bool {
        is_legacy() || self.members >> ptx::lane_id() == 1
    }

    /// Draws one ticket for each team, and gives it to all its members.
    ///
    /// # Safety
    ///
    /// The lanes of all the teams make this call, each with the queue that its team wants.
    #[inline(always)]
    pub(super) unsafe fn join(self, queue: &impl Queue) -> u64 {
        if is_legacy() {
            return queue.join(POLL);
        }
        // The ticket may say that the lock was free. The barrier then passes the acquire on to the team.
        let ticket = if ptx::opaque(self.is_leader()) { queue.join(Acquire) } else { 0 };
        // SAFETY: all the lanes are here, and the leader is one of them.
        unsafe {
            self.lanes.sync();
            self.lanes.read(ticket, self.last())
        }
    }

    /// As [`join`](Self::join), where only this team is sure to be.
    ///
    /// # Safety
    ///
    /// Every member makes this call, with the same queue.
    #[inline(always)]
    pub(super) unsafe fn join_apart(self, queue: &impl Queue) -> u64 {
        if is_legacy() || self.apart() == Lanes::alone() {
            return queue.join(POLL);
        }
        // SAFETY: the caller's promise.
        unsafe { Self { lanes: self.apart(), ..self }.join(queue) }
    }

    /// See [`Lanes::take_turns`].
    ///
    /// # Safety
    ///
    /// Every member makes this call.
    #[inline(always)]
    pub(super) unsafe fn take_turns<R>(self, section: impl FnOnce() -> R) -> R {
        // SAFETY: the caller's promise.
        if is_legacy() { section() } else { unsafe { self.apart().take_turns(section) } }
    }
}
