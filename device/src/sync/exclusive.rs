//! Running a closure with a fair lock held, once per warp.

use super::checked::Watch;
use super::wait::{self, Pace};
use crate::atomic::Ordering::{self, Relaxed};
use crate::lanes::Lanes;
use crate::ptx::{self, is_legacy};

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
/// `REGROUPS` says that the caller brings the warp together again afterwards. Then each team waits by itself, which hands a
/// hot lock over sooner, and one copy of `section` serves all teams.
///
/// # Safety
///
/// `data` is valid, and whoever is at the front of `queue` has it to itself.
#[inline(always)]
pub(super) unsafe fn with<const REGROUPS: bool, Q: Queue, T, R, F: FnOnce(&mut T) -> R>(
    queue: &Q,
    data: *mut T,
    watch: &Watch,
    section: F,
) -> R {
    let section = |data: &mut T| watch.holding(|| section(data));
    let arrivals = Lanes::arriving::<F>(ptx::is_local(queue));

    // Looking for a team would add a fifth to the time of a lane that is alone.
    if !is_legacy() && !REGROUPS && arrivals == Lanes::alone() {
        let ticket = queue.lock(watch);
        // SAFETY: the ticket is at the front.
        return unsafe {
            let result = section(&mut *data);
            queue.leave(ticket);
            result
        };
    }

    // SAFETY: every arrival is here.
    let team = unsafe { arrivals.wanting(queue) };
    // SAFETY: likewise.
    let (ticket, places) = queue.line_up(|| unsafe { team.join(queue) });
    let finish = |result| {
        if team.is_leader() {
            // SAFETY: the ticket is at the front, and every lane has had its turn.
            unsafe { queue.leave(ticket) };
        }
        result
    };

    if !is_legacy() && (REGROUPS || team.apart().can_relay::<T>()) {
        queue.wait(ticket, places, watch);
        // SAFETY: the whole team holds the lock of `data`, and each lane has that in its turn.
        return finish(unsafe {
            if REGROUPS {
                team.take_turns(|| section(&mut *data))
            } else {
                team.apart().relay(data, section)
            }
        });
    }

    let poll = || watch.waiting(queue.places(ticket));
    wait::in_turn(places, Pace::of(queue), poll, || {
        queue.enter();
        // SAFETY: the whole team is here and holds the lock, and each lane has the data in its turn.
        finish(unsafe { team.take_turns(|| section(&mut *data)) })
    })
}
