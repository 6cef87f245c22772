//! How lanes that want the same lock find each other, and draw one ticket.

use super::exclusive::Queue;
use super::peers::Peers;
use super::word::POLL;
use crate::atomic::Ordering::Acquire;
use crate::ptx::{self, IS_LEGACY};

/// The lanes that reached one call together. On a legacy target, which cannot compare their locks, and
/// for a lock on the stack, whose address is the same in every thread, a lane goes by itself.
#[derive(Clone, Copy)]
pub(super) struct Arrivals(u32);

impl Arrivals {
    /// The lanes that are at the call whose closure is `F`.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
    pub(super) fn gather<F>(is_on_stack: bool) -> Self {
        Self(if IS_LEGACY || is_on_stack { ptx::lanemask_eq() } else { ptx::activemask_for::<F>() })
    }

    #[inline(always)]
    pub(super) fn is_alone(self) -> bool {
        self.0 == ptx::lanemask_eq()
    }

    /// The arrivals that want the same lock as this one.
    ///
    /// # Safety
    ///
    /// Every arrival makes this call.
    #[inline(always)]
    pub(super) unsafe fn wanting<Q>(self, queue: &Q) -> Group {
        let lanes = cfg_select! {
            all(target_arch = "nvptx64", not(target_feature = "sm_70")) => {{
                let _ = queue;
                self.0
            }}
            // SAFETY: the caller's promise is the instruction's.
            _ => unsafe { ptx::match_any(self.0, core::ptr::from_ref(queue).addr() as u64) },
        };
        // SAFETY: lanes that match find the same set, and go on through the same call.
        Group(unsafe { Peers::new(lanes) })
    }

    /// Draws one ticket for each group, and gives it to all its lanes.
    ///
    /// # Safety
    ///
    /// Every arrival makes this call, with the queue that its group wants.
    #[inline(always)]
    pub(super) unsafe fn join(self, queue: &impl Queue, group: Group) -> u64 {
        if IS_LEGACY {
            return queue.join(POLL);
        }
        // The ticket may say that the lock was free. The barrier then passes the acquire on to the group.
        let ticket = if ptx::opaque(group.is_leader()) { queue.join(Acquire) } else { 0 };
        // SAFETY: every arrival is here, and the leader is one of them.
        unsafe {
            ptx::sync_warp(self.0);
            let low = ptx::shfl_in_team(self.0, ticket as u32, group.0.last());
            let high = ptx::shfl_in_team(self.0, (ticket >> 32) as u32, group.0.last());
            u64::from(high) << 32 | u64::from(low)
        }
    }
}

/// The arrivals that share a ticket. On a legacy target that is one lane, and none of this costs anything.
#[derive(Clone, Copy)]
pub(super) struct Group(Peers);

impl Group {
    /// The lanes that are in both groups.
    #[inline(always)]
    pub(super) fn and(self, other: Self) -> Self {
        // SAFETY: the lanes of both have the same two groups.
        Self(unsafe { Peers::new(self.0.lanes() & other.0.lanes()) })
    }

    /// The leader draws the ticket, has the last turn, and gives the ticket up.
    #[inline(always)]
    pub(super) fn is_leader(self) -> bool {
        IS_LEGACY || self.0.is_last()
    }

    /// As [`Arrivals::join`], where only this group is sure to be.
    #[inline(always)]
    pub(super) fn join(self, queue: &impl Queue) -> u64 {
        let arrivals = Arrivals(self.0.lanes());
        if IS_LEGACY || arrivals.is_alone() {
            return queue.join(POLL);
        }
        // SAFETY: peers make the same calls.
        unsafe { arrivals.join(queue, self) }
    }

    /// See [`Peers::take_turns`].
    #[inline(always)]
    pub(super) fn take_turns<R>(self, section: impl FnOnce() -> R) -> R {
        if IS_LEGACY { section() } else { self.0.take_turns(section) }
    }

    /// Its lanes, if they can [`relay`](Peers::relay) a `T`.
    #[inline(always)]
    pub(super) fn relay_team<T>(self) -> Option<Peers> {
        (!IS_LEGACY && self.0.can_relay::<T>()).then_some(self.0)
    }
}
