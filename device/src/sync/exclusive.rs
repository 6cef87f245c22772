//! Running a closure with a fair lock held, once per warp.

use super::arrivals::Arrivals;
use super::checked::Watch;
use super::wait::{self, Pace};
use crate::atomic::Ordering::{self, Relaxed};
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

    /// How many places the ticket is from the front, read with the ordering [`POLL`](super::word::POLL).
    fn places(&self, ticket: u64) -> u32;

    /// Has `draw` join the queue. Returns the ticket and, with no second trip to memory, at least its places.
    fn line_up(&self, draw: impl FnOnce() -> u64) -> (u64, u32);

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

    // Looking for a group would add a fifth to the time of a lane that is alone.
    if !IS_LEGACY && arrivals.is_alone() {
        let ticket = queue.lock(watch);
        // SAFETY: the ticket is at the front.
        return unsafe {
            let result = section(&mut *data);
            queue.leave(ticket);
            result
        };
    }

    // SAFETY: every arrival is here.
    let group = unsafe { arrivals.wanting(queue) };
    // SAFETY: likewise.
    let (ticket, places) = queue.line_up(|| unsafe { arrivals.join(queue, group) });
    let finish = |result| {
        if group.is_leader() {
            // SAFETY: the ticket is at the front, and every lane has had its turn.
            unsafe { queue.leave(ticket) };
        }
        result
    };

    if let Some(peers) = group.relay_team::<T>() {
        queue.wait(ticket, places, watch);
        // SAFETY: the whole warp holds the lock of `data`.
        return finish(unsafe { peers.relay(data, section) });
    }

    let poll = || watch.waiting(queue.places(ticket));
    wait::in_turn(places, Pace::of(queue), poll, || {
        queue.enter();
        // SAFETY: the group holds the lock, and this lane has its turn.
        let turn = || section(unsafe { &mut *data });
        finish(group.take_turns(turn))
    })
}
