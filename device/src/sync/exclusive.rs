//! Running a closure with a fair lock held, once per warp.

use super::checked::Watch;
use super::peers::Peers;
use super::wait::{self, Pace};
use super::word::POLL;
use crate::atomic::Ordering::{self, Acquire, Relaxed};
use crate::ptx::{self, IS_LEGACY};

/// A first-come, first-served queue for exclusive access.
///
/// # Safety
///
/// At most one ticket is at the front at a time. What was done before one [`leave`](Self::leave) happens
/// before what follows the next ticket's [`enter`](Self::enter).
pub(super) unsafe trait Queue: Sized {
    /// Joins the queue, and returns a ticket.
    fn join(&self, order: Ordering) -> u64;

    /// How many places the ticket is from the front, read with the ordering [`POLL`].
    fn places(&self, ticket: u64) -> u32;

    /// As [`places`](Self::places), for a ticket that was just drawn, which may say so itself.
    #[inline(always)]
    fn places_on_joining(&self, ticket: u64) -> u32 {
        self.places(ticket)
    }

    /// Acquires, once the ticket is at the front.
    fn enter(&self);

    /// Releases, and lets the next ticket in.
    ///
    /// # Safety
    ///
    /// The ticket is at the front, and is given up once.
    unsafe fn leave(&self, ticket: u64);

    /// Joins the queue, waits and enters, as [`wait::until_turn`] allows.
    #[inline(always)]
    fn lock(&self, watch: &Watch) -> u64 {
        let ticket = self.join(Relaxed);
        // Read even if the ticket could tell: the load overlaps the draw, and brings the guarded data into
        // the nearer half of L2.
        self.wait(ticket, self.places(ticket), watch);
        ticket
    }

    #[inline(always)]
    fn wait(&self, ticket: u64, places: u32, watch: &Watch) {
        wait::until_turn(places, Pace::of(self), || watch.waiting(self.places(ticket)));
        self.enter();
    }
}

/// The lanes that reached one call together. On a legacy target, which cannot compare their locks, and
/// for a lock on the stack, whose address is the same in every thread, a lane goes by itself.
#[derive(Clone, Copy)]
pub(super) struct Arrivals(u32);

impl Arrivals {
    /// The lanes that are at the call whose closure is `F`.
    #[inline(always)]
    pub(super) fn gather<F>(is_on_stack: bool) -> Self {
        Self(if IS_LEGACY || is_on_stack { ptx::lanemask_eq() } else { ptx::activemask_for::<F>() })
    }

    #[inline(always)]
    fn is_alone(self) -> bool {
        self.0 == ptx::lanemask_eq()
    }

    /// The lanes that want the same lock as this one.
    ///
    /// # Safety
    ///
    /// Every arrival makes this call.
    #[inline(always)]
    pub(super) unsafe fn wanting<Q>(self, queue: &Q) -> u32 {
        cfg_select! {
            all(target_arch = "nvptx64", not(target_feature = "sm_70")) => {
                let _ = queue;
                self.0
            }
            // SAFETY: the caller's promise is the instruction's.
            _ => unsafe { ptx::match_any(self.0, core::ptr::from_ref(queue).addr() as u64) },
        }
    }

    /// Draws one ticket for each set of peers, and gives it to all of them.
    ///
    /// # Safety
    ///
    /// Every arrival makes this call, and its peers are arrivals that name the same queue.
    #[inline(always)]
    pub(super) unsafe fn join(self, queue: &impl Queue, peers: Peers) -> u64 {
        if IS_LEGACY {
            return queue.join(POLL);
        }
        // The ticket may say that the lock was free. The barrier then passes the acquire on to the peers.
        let ticket = if ptx::opaque(peers.is_last()) { queue.join(Acquire) } else { 0 };
        // SAFETY: every arrival is here, and the last peer is one of them.
        unsafe {
            ptx::sync_warp(self.0);
            let low = ptx::shfl_idx(self.0, ticket as u32, peers.last());
            let high = ptx::shfl_idx(self.0, (ticket >> 32) as u32, peers.last());
            u64::from(high) << 32 | u64::from(low)
        }
    }
}

/// Runs `section` on `*data` at the front of `queue`.
///
/// # Safety
///
/// `data` is valid, and whoever is at the front of `queue` has it to itself.
#[inline(always)]
pub(super) unsafe fn with<Q: Queue, T, R, F: FnOnce(&mut T) -> R>(
    queue: &Q,
    data: *mut T,
    watch: &Watch,
    section: F,
) -> R {
    let section = |data: &mut T| watch.holding(|| section(data));
    let arrivals = Arrivals::gather::<F>(ptx::is_local(queue));

    // Finding peers would add a fifth to the time of a lane that has none.
    if !IS_LEGACY && arrivals.is_alone() {
        let ticket = queue.lock(watch);
        // SAFETY: the ticket is at the front.
        return unsafe {
            let result = section(&mut *data);
            queue.leave(ticket);
            result
        };
    }

    // SAFETY: every arrival is here, and lanes that match agree on who their peers are.
    let (peers, ticket) = unsafe {
        let peers = Peers::new(arrivals.wanting(queue));
        (peers, arrivals.join(queue, peers))
    };
    let places = queue.places_on_joining(ticket);
    let finish = |result| {
        if IS_LEGACY || peers.is_last() {
            // SAFETY: the ticket is at the front, and every peer has had its turn.
            unsafe { queue.leave(ticket) };
        }
        result
    };

    if !IS_LEGACY && peers.can_relay::<T>() {
        queue.wait(ticket, places, watch);
        // SAFETY: the whole warp holds the lock of `data`.
        return finish(unsafe { peers.relay(data, section) });
    }

    let poll = || watch.waiting(queue.places(ticket));
    wait::in_turn(places, Pace::of(queue), poll, || {
        queue.enter();
        // SAFETY: the peers hold the lock, and this lane has its turn.
        let turn = || section(unsafe { &mut *data });
        finish(if IS_LEGACY { turn() } else { peers.take_turns(turn) })
    })
}
