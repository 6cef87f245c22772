//! The classic locks behind [`lock_api`], for guards and for experiments. They need `sm_70`.
//!
//! Each lane takes one of these for itself, so [`Mutex`](super::Mutex) is many times faster under
//! contention. All are unlocked when their bytes are zero.
//!
//! ```
//! use warplock_device::{ptx, sync::raw::TicketMutex};
//!
//! let total = TicketMutex::new(0);
//! ptx::cpu::launch(1, 8, || *total.lock() += 1);
//! assert_eq!(total.into_inner(), 8);
//! ```
//!
//! To try a lock of your own, implement [`lock_api::RawMutex`] on an [`Atomic`](crate::atomic::Atomic), put
//! it in a [`GuardedMutex`], and run `warplock check`.

use core::{fmt, marker::PhantomData};

use bytemuck::Zeroable;
pub use lock_api;
use lock_api::{GuardNoSend, RawMutex};

use super::Backoff;
use super::checked::Watch;
use super::exclusive::Queue;
pub use super::guarded::GuardedMutex;
use super::target::require_guards;
use super::tickets::Tickets;
use super::word::Word32;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::ptx::{self, Device, Scope};

/// A mutex with guards, on [`RawSpin`].
pub type SpinMutex<T, S = Device> = GuardedMutex<RawSpin<S>, T>;

/// A mutex with guards, on [`RawTtas`].
pub type TtasMutex<T, S = Device> = GuardedMutex<RawTtas<S>, T>;

/// A mutex with guards, on [`RawTicket`].
pub type TicketMutex<T, S = Device> = GuardedMutex<RawTicket<S>, T>;

/// The plain spin lock: a compare-and-swap, until it succeeds. It is unfair, and slow under contention.
#[repr(transparent)]
pub struct RawSpin<S: Scope = Device>(Word32<S>);

// SAFETY: only the compare-and-swap that finds zero locks, and it acquires what the unlocking store released.
unsafe impl<S: Scope> RawMutex for RawSpin<S> {
    const INIT: Self = Self(Word32::new(0));
    type Guard = GuardNoSend;

    #[inline(always)]
    fn lock(&self) -> GuardNoSend {
        require_guards::<S>();
        let watch = Watch::lock(self);
        while !self.0.replace(0, 1, Acquire) {
            watch.waiting(1);
            ptx::spin_hint();
        }
        guard(&watch)
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<GuardNoSend> {
        require_guards::<S>();
        self.0.replace(0, 1, Acquire).then(|| guard(&Watch::new(self)))
    }

    #[inline(always)]
    unsafe fn unlock(&self, _: GuardNoSend) {
        Watch::new(self).released();
        self.0.store(0, Release);
        ptx::keep_warp_waits_below();
    }

    #[inline(always)]
    fn is_locked(&self) -> bool {
        self.0.load(Relaxed) != 0
    }
}

/// Test and test-and-set: it tries only after a load has seen the lock free, and backs off. It is unfair.
#[repr(transparent)]
pub struct RawTtas<S: Scope = Device>(RawSpin<S>);

// SAFETY: it locks and unlocks as `RawSpin` does.
unsafe impl<S: Scope> RawMutex for RawTtas<S> {
    const INIT: Self = Self(RawSpin::INIT);
    type Guard = GuardNoSend;

    #[inline(always)]
    fn lock(&self) -> GuardNoSend {
        let (watch, mut backoff) = (Watch::lock(self), Backoff::new());
        loop {
            if let Some(guard) = self.try_lock() {
                return guard;
            }
            watch.waiting(1);
            backoff.snooze();
        }
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<GuardNoSend> {
        if self.is_locked() { None } else { self.0.try_lock() }
    }

    #[inline(always)]
    unsafe fn unlock(&self, guard: GuardNoSend) {
        // SAFETY: the caller holds the lock.
        unsafe { self.0.unlock(guard) };
    }

    #[inline(always)]
    fn is_locked(&self) -> bool {
        self.0.is_locked()
    }
}

/// The ticket lock: waiters are served in the order they came, and sleep in proportion to their place.
#[repr(transparent)]
pub struct RawTicket<S: Scope = Device>(Tickets<S>);

/// What the guard of a [`RawTicket`] holds.
#[derive(Debug)]
pub struct Ticket(u64, PhantomData<GuardNoSend>);

impl Ticket {
    #[inline(always)]
    fn new(ticket: u64, watch: &Watch) -> Self {
        watch.acquired();
        Self(ticket, PhantomData)
    }
}

// SAFETY: `Tickets` is a `Queue`, and a `Ticket` is made only at its front.
unsafe impl<S: Scope> RawMutex for RawTicket<S> {
    const INIT: Self = Self(Tickets::new());
    type Guard = Ticket;

    #[inline(always)]
    fn lock(&self) -> Ticket {
        require_guards::<S>();
        let watch = Watch::lock(self);
        Ticket::new(self.0.lock(&watch), &watch)
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<Ticket> {
        require_guards::<S>();
        self.0.try_lock().map(|ticket| Ticket::new(ticket, &Watch::new(self)))
    }

    #[inline(always)]
    unsafe fn unlock(&self, guard: Ticket) {
        Watch::new(self).released();
        // SAFETY: the caller holds the lock, with this ticket.
        unsafe { self.0.leave(guard.0) };
    }

    #[inline(always)]
    fn is_locked(&self) -> bool {
        self.0.is_locked()
    }
}

#[inline(always)]
fn guard(watch: &Watch) -> GuardNoSend {
    watch.acquired();
    GuardNoSend::new()
}

macro_rules! common_impls {
    ($($Raw:ident)*) => {$(
        impl<T> GuardedMutex<$Raw, T> {
            /// An unlocked mutex of device scope.
            pub const fn new(value: T) -> Self {
                Self::scoped(value)
            }
        }

        // SAFETY: zero is its unlocked value.
        unsafe impl<S: Scope> Zeroable for $Raw<S> {}

        impl<S: Scope> fmt::Debug for $Raw<S> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($Raw)).finish_non_exhaustive()
            }
        }
    )*};
}
common_impls!(RawSpin RawTtas RawTicket);
