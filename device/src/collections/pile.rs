//! Treiber's lock-free stack of nodes, of which the pool's free lists are made.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::num::NonZeroU32;

use bytemuck::Zeroable;

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{Atomic, Update};
use crate::lanes::Team;
use crate::ptx::{self, Device};

/// A pointer to a node of a pool: its position, counted from 1.
pub(super) type Link = NonZeroU32;

/// A value, or room for one.
#[repr(C)]
pub(super) struct Node<T> {
    /// Written atomically, because a pop that is about to fail may read it while a new owner writes it.
    next: UnsafeCell<u32>,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: a zero link is none, and the value may be any bytes.
unsafe impl<T> Zeroable for Node<T> {}
// SAFETY: only the node's owner of the moment reaches the value.
unsafe impl<T: Send> Sync for Node<T> {}

impl<T> Node<T> {
    /// The successor, for the node's owner.
    ///
    /// # Safety
    ///
    /// No other thread may be setting it.
    #[inline(always)]
    pub(super) unsafe fn next(&self) -> Option<Link> {
        // SAFETY: the caller's promise.
        Link::new(unsafe { *self.next.get() })
    }

    /// The successor that it has now or had earlier, for any thread.
    #[inline(always)]
    pub(super) fn peek_next(&self) -> Option<Link> {
        // SAFETY: a node is in a region, and every write of the word is atomic.
        Link::new(unsafe { ptx::ld(self.next.get(), Relaxed, Device) })
    }

    #[inline(always)]
    pub(super) fn set_next(&self, next: Option<Link>) {
        // SAFETY: a node is in a region, and only its owner writes the word or reads it plainly.
        unsafe { ptx::st(self.next.get(), next.map_or(0, Link::get), Relaxed, Device) };
    }

    #[inline(always)]
    pub(super) fn value(&self) -> *mut T {
        self.value.get().cast()
    }
}

/// A pointer to the top node, tagged with a count of the changes so far.
///
/// The tag fails a CAS whose node was popped and pushed again meanwhile. It has 32 bits because the
/// pointer needs only 32: the 19 that a whole address would leave come round in milliseconds.
#[derive(Clone, Copy)]
struct Top(u64);

impl Top {
    #[inline(always)]
    fn link(self) -> Option<Link> {
        Link::new(self.0 as u32)
    }

    #[inline(always)]
    fn tag(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    fn succeeded_by(self, link: Option<Link>) -> Self {
        Self(u64::from(self.tag().wrapping_add(1)) << 32 | u64::from(link.map_or(0, Link::get)))
    }
}

/// A pile was empty when it had this tag.
pub(super) struct Empty {
    pub(super) tag: u32,
}

/// A stack of nodes. A pop is given `next`, which reads the successor of any node that was ever pushed.
#[repr(C, align(128))]
pub(super) struct Pile(Atomic<u64>);

// SAFETY: a zero link is none.
unsafe impl Zeroable for Pile {}

impl Pile {
    /// Gives up a node that the caller owns.
    #[inline(always)]
    pub(super) fn push<T>(&self, link: Link, node: &Node<T>) {
        // SAFETY: a pile is only ever in a region.
        let _ = unsafe { self.0.update_with(Release, Relaxed, Push { link, node }) };
    }

    /// Takes the top node, which the caller then owns.
    #[inline(always)]
    pub(super) fn pop(&self, next: impl Fn(Link) -> Option<Link>) -> Result<Link, Empty> {
        // SAFETY: a pile is only ever in a region.
        let (Ok(top) | Err(top)) = unsafe { self.0.update_with(Acquire, Acquire, Pop(next)) };
        Top(top).link().ok_or(Empty { tag: Top(top).tag() })
    }
}

/// A team links its nodes to each other beforehand, and then pushes them as one.
struct Push<'a, T> {
    link: Link,
    node: &'a Node<T>,
}

impl<T> Update<u64> for Push<'_, T> {
    /// Lanes that are here together nearly always want the same pile.
    const TRIES_ALONE: u32 = 1;

    #[inline(always)]
    fn apply(&mut self, top: u64) -> Option<u64> {
        self.node.set_next(Top(top).link());
        Some(Top(top).succeeded_by(Some(self.link)).0)
    }

    #[inline(always)]
    unsafe fn prepare(&mut self, team: Team) {
        // SAFETY: the caller's promise.
        let below = unsafe { team.lanes.read(self.link.get(), team.previous().unwrap_or(0)) };
        if team.previous().is_some() {
            self.node.set_next(Link::new(below));
        }
    }

    #[inline(always)]
    unsafe fn apply_in_team(&mut self, team: Team, top: u64, pending: bool) -> (u64, Option<u64>) {
        if pending && team.previous().is_none() {
            self.node.set_next(Top(top).link());
        }
        (top, Some(Top(top).succeeded_by(Some(self.link)).0))
    }
}

/// Each member of a team walks down to its own node. The links are stale only if the team's CAS fails.
struct Pop<Next>(Next);

impl<Next: Fn(Link) -> Option<Link>> Update<u64> for Pop<Next> {
    const TRIES_ALONE: u32 = 1;

    #[inline(always)]
    fn apply(&mut self, top: u64) -> Option<u64> {
        Some(Top(top).succeeded_by(self.0(Top(top).link()?)).0)
    }

    #[inline(always)]
    unsafe fn apply_in_team(
        &mut self,
        team: Team,
        mut top: u64,
        pending: bool,
    ) -> (u64, Option<u64>) {
        // A lane that is done may have been handed the top of another pool's pile.
        if !pending {
            return (top, None);
        }
        let mut above = team.rank();
        loop {
            match self.apply(top) {
                Some(below) if above > 0 => (top, above) = (below, ptx::opaque(above - 1)),
                below => return (top, below),
            }
        }
    }
}
