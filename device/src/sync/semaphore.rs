//! The counting semaphore.

use core::fmt;

use bytemuck::Zeroable;

use super::checked::Watch;
use super::target::{HasGuards, Target};
use super::wait::{self, Pace};
use super::word::{POLL, Word64};
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::ptx::{self, Device, Scope};

/// Many threads may hold permits at once, so the queue can move far faster than a mutex's, and by many places at a time.
const PACE: Pace = Pace { awake: 256, step: 1 };

/// A number of permits, which threads take and give back. Waiters are served in the order they came.
///
/// It fills 16 bytes. When they are zero it has no permits, and [`release`](Self::release) adds some.
///
/// ```
/// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
/// use warplock_device::{ptx, sync::Semaphore};
///
/// let (seats, seated) = (Semaphore::new(3), Atomic::<u32>::new(0));
/// ptx::cpu::launch(1, 16, || {
///     seats.with(|| {
///         assert!(seated.fetch_add(1, Relaxed) < 3);
///         seated.fetch_add(u32::MAX, Relaxed);
///     });
/// });
/// ```
#[repr(C)]
pub struct Semaphore<S: Scope = Device> {
    /// How many permits have ever been asked for. Neither count can wrap in centuries.
    asked: Word64<S>,
    /// How many have ever been given, the first ones included.
    given: Word64<S>,
}

// SAFETY: with both counts zero there are no permits and no waiters.
unsafe impl<S: Scope> Zeroable for Semaphore<S> {}

impl Semaphore {
    /// A semaphore of device scope.
    pub const fn new(permits: u32) -> Self {
        Self::scoped(permits)
    }
}

impl<S: Scope> Semaphore<S> {
    /// A semaphore of any scope.
    pub const fn scoped(permits: u32) -> Self {
        Self { asked: Word64::new(0), given: Word64::new(permits as u64) }
    }

    /// Waits for a permit, runs `section`, and gives the permit back.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn with<R>(&self, section: impl FnOnce() -> R) -> R {
        let watch = Watch::new(self);
        let ticket = self.asked.fetch_add(1, Relaxed);
        let poll = || watch.waiting(self.places(ticket));
        wait::in_turn(poll(), PACE, poll, || {
            self.given.acquire();
            let result = watch.holding(section);
            self.release(1);
            result
        })
    }

    /// Runs `section` with a permit, if one is free.
    #[inline(always)]
    pub fn try_with<R>(&self, section: impl FnOnce() -> R) -> Option<R> {
        ptx::settled(self.take_free_permit().then(|| {
            let result = section();
            self.release(1);
            result
        }))
    }

    /// Waits for a permit, and keeps it. It needs `sm_70`.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn acquire(&self)
    where
        for<'a> Target: HasGuards,
    {
        let watch = Watch::new(self);
        let ticket = self.asked.fetch_add(1, Relaxed);
        let poll = || watch.waiting(self.places(ticket));
        wait::until_turn(poll(), PACE, poll);
        self.given.acquire();
    }

    /// Takes a permit if one is free, and tells whether it did. It needs `sm_70`.
    #[inline(always)]
    #[must_use = "a permit may not have been taken"]
    pub fn try_acquire(&self) -> bool
    where
        for<'a> Target: HasGuards,
    {
        self.take_free_permit()
    }

    /// Adds permits. What this thread did before happens before what their takers do. Any thread may call
    /// it, on any target.
    #[inline(always)]
    pub fn release(&self, permits: u32) {
        self.given.store_add(permits.into(), Release);
    }

    #[inline(always)]
    fn places(&self, ticket: u64) -> u32 {
        // Fewer than 2^32 threads can wait at once.
        (ticket + 1).saturating_sub(self.given.load(POLL)) as u32
    }

    #[inline(always)]
    fn take_free_permit(&self) -> bool {
        loop {
            let ticket = self.asked.load(Acquire);
            if self.given.load(Acquire) <= ticket {
                return false;
            }
            if self.asked.replace(ticket, ticket + 1, Relaxed) {
                return true;
            }
        }
    }
}

impl<S: Scope> Default for Semaphore<S> {
    /// A semaphore with no permits.
    fn default() -> Self {
        Self::scoped(0)
    }
}

impl<S: Scope> fmt::Debug for Semaphore<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let permits = self.given.load(Relaxed).saturating_sub(self.asked.load(Relaxed));
        f.debug_struct("Semaphore").field("permits", &permits).finish()
    }
}
