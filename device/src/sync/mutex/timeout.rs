//! Waiting for a mutex for a limited time.

use core::cell::Cell;
use core::time::Duration;
use core::{error, fmt};

use super::Mutex;
use crate::ptx::{self, Scope};
use crate::sync::checked::Watch;
use crate::sync::wait::{self, Pace};

/// The time between two tries grows as if the thread were this far back in a queue, and no further.
const MOST_PLACES: u32 = 32;

/// The error of [`Mutex::with_timeout`]: the lock was never free in the time given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedOut;

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the mutex was not free in the time given")
    }
}

impl error::Error for TimedOut {}

impl<T, S: Scope> Mutex<T, S> {
    /// Tries, as [`try_with`](Self::try_with) does, until it succeeds or `timeout` has passed.
    ///
    /// A place in the queue cannot be given up, so this takes none, and callers of [`with`](Self::with)
    /// go first. The GPU's clock may step by a microsecond or more.
    ///
    /// # Errors
    ///
    /// [`TimedOut`], and `section` has not run.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn with_timeout<R>(
        &self,
        timeout: Duration,
        section: impl FnOnce(&mut T) -> R,
    ) -> Result<R, TimedOut> {
        let watch = Watch::new(self);
        let has_passed = ptx::deadline(timeout);
        let (ticket, mut failures) = (Cell::new(None), 0);
        let poll = || {
            ticket.set(self.tickets.try_lock());
            failures = MOST_PLACES.min(failures + 1);
            let is_over = ticket.get().is_some() || has_passed();
            if is_over { 0 } else { failures }
        };
        ptx::settled(wait::in_turn(1, Pace::of(self), poll, || {
            let ticket = ticket.get().ok_or(TimedOut)?;
            // SAFETY: `try_lock` has entered with the ticket.
            Ok(unsafe { self.run_and_unlock(ticket, &watch, section) })
        }))
    }
}
