//! Holding two mutexes at once.

use core::cell::Cell;
use core::{error, fmt, ptr};

use super::Mutex;
use crate::lanes::Lanes;
use crate::ptx::{self, Scope};
use crate::sync::checked::Watch;
use crate::sync::exclusive::Queue;
use crate::sync::tickets::Tickets;
use crate::sync::wait::{self, Pace};

/// The error of [`Mutex::with_both`]: it was given one mutex twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SameMutex;

impl fmt::Display for SameMutex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("both mutexes are the same one")
    }
}

impl error::Error for SameMutex {}

impl<T, S: Scope> Mutex<T, S> {
    /// Runs `section` with this mutex and `other` held.
    ///
    /// It takes the one at the lower address first, so threads may name the two in any order. It is fair,
    /// and safe on every target. From `sm_70` on, lanes that arrive together for one pair take it once.
    ///
    /// ```
    /// use warplock_device::sync::{Mutex, SameMutex};
    ///
    /// let (savings, cash) = (Mutex::new(100), Mutex::new(0));
    /// let withdraw = |from: &mut i32, to: &mut i32| (*from, *to) = (*from - 30, *to + 30);
    /// assert_eq!(savings.with_both(&cash, withdraw), Ok(()));
    /// assert_eq!(cash.with_both(&cash, withdraw), Err(SameMutex));
    /// assert_eq!((savings.into_inner(), cash.into_inner()), (70, 30));
    /// ```
    ///
    /// # Errors
    ///
    /// [`SameMutex`], and `section` has not run.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn with_both<U, R, F: FnOnce(&mut T, &mut U) -> R>(
        &self,
        other: &Mutex<U, S>,
        section: F,
    ) -> Result<R, SameMutex> {
        ptx::settled(self.with_both_in_order(other, section))
    }

    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    fn with_both_in_order<U, R, F: FnOnce(&mut T, &mut U) -> R>(
        &self,
        other: &Mutex<U, S>,
        section: F,
    ) -> Result<R, SameMutex> {
        let (mut first, mut second) = (&self.tickets, &other.tickets);
        if ptr::eq(first, second) {
            return Err(SameMutex);
        }
        if ptr::from_ref(first) > ptr::from_ref(second) {
            (first, second) = (second, first);
        }
        let (first_watch, second_watch) = (Watch::lock(first), Watch::lock(second));

        let arrivals = Lanes::arriving::<F>(ptx::is_local(first) || ptx::is_local(second));
        // SAFETY: every arrival is here.
        let team = unsafe { arrivals.wanting(first).and(arrivals.wanting(second)) };

        // SAFETY: the members see the same places, so they join each queue together.
        let join = |queue| unsafe { team.join_apart(queue) };

        // One loop waits for both: on a legacy target, a loop within a loop would leave other lanes'
        // tickets unattended.
        let (first_ticket, first_places) = first.line_up(|| join(first));
        let current = Cell::new((first, first_ticket));
        let advance = |places| {
            if !ptr::eq(current.get().0, first) {
                return second_watch.waiting(places);
            }
            if places != 0 {
                return first_watch.waiting(places);
            }
            first.enter();
            if team.is_leader() {
                first_watch.acquired();
            }
            let (ticket, places) = second.line_up(|| join(second));
            current.set((second, ticket));
            places
        };
        let poll = || {
            let (queue, ticket) = current.get();
            advance(queue.places(ticket))
        };
        let places = advance(first_places);
        Ok(wait::in_turn(places, Pace::of(first), poll, || {
            second.enter();
            if team.is_leader() {
                first_watch.released();
            }
            // SAFETY: the places are zero only when the second ticket is drawn and both are at the front,
            // and this lane has its turn. The values are distinct, as the mutexes are.
            let turn = || unsafe { section(&mut *self.value.get(), &mut *other.value.get()) };
            let turn = || first_watch.holding(|| second_watch.holding(turn));
            // SAFETY: the turn of every member has come.
            let result = unsafe { team.take_turns(turn) };
            if team.is_leader() {
                // SAFETY: both tickets are at the front, and every lane has had its turn.
                unsafe { Tickets::leave_both([(first, first_ticket), current.get()]) };
            }
            result
        }))
    }
}
