//! The mutex.

mod block;
mod delegate;
mod several;
mod timeout;

use core::cell::UnsafeCell;
use core::fmt;

use bytemuck::Zeroable;

pub use self::several::SameMutex;
pub use self::timeout::TimedOut;
use super::checked::Watch;
use super::exclusive::{self, Queue};
use super::tickets::Tickets;
use crate::ptx::{self, Device, Scope};

/// A `T` that one thread at a time may change.
///
/// It is fair, safe on every target, and unlocked when all its bytes are zero. The lock adds 8 bytes
/// before the value.
///
/// ```
/// use warplock_device::{ptx, sync::Mutex};
///
/// let range = Mutex::new((u32::MAX, 0));
/// ptx::cpu::launch(1, 32, || {
///     let lane = ptx::lane_id();
///     range.with(|(least, most)| (*least, *most) = (lane.min(*least), lane.max(*most)));
/// });
/// assert_eq!(range.into_inner(), (0, 31));
/// ```
///
/// A panic in a closure ends the kernel. On the CPU test bed it leaves the mutex locked.
#[repr(C)]
pub struct Mutex<T, S: Scope = Device> {
    tickets: Tickets<S>,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value, which amounts to sending it from one to the next.
unsafe impl<T: Send, S: Scope> Sync for Mutex<T, S> {}

// SAFETY: a zero word is an empty queue.
unsafe impl<T: Zeroable, S: Scope> Zeroable for Mutex<T, S> {}

impl<T> Mutex<T> {
    /// An unlocked mutex of device scope.
    pub const fn new(value: T) -> Self {
        Self::scoped(value)
    }
}

impl<T, S: Scope> Mutex<T, S> {
    /// An unlocked mutex of any scope.
    pub const fn scoped(value: T) -> Self {
        Self { tickets: Tickets::new(), value: UnsafeCell::new(value) }
    }

    /// Waits for the lock, runs `section` on the value, and unlocks.
    ///
    /// Any set of lanes may call it, for the same mutex or different ones. Callers are served in the order
    /// they came, so none starves as long as closures end. From `sm_70` on, lanes that arrive together for
    /// one mutex take it once, and run their closures one after another.
    ///
    /// A small value may be moved into registers meanwhile, so do not rely on its address. The
    /// [module's docs](super#nesting) say which other locks `section` may take. Taking this one again
    /// waits for ever.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn with<R>(&self, section: impl FnOnce(&mut T) -> R) -> R {
        let (value, watch) = (self.value.get(), Watch::lock(self));
        // SAFETY: the queue guards the value.
        unsafe { exclusive::with::<false, _, _, _, _>(&self.tickets, value, &watch, section) }
    }

    /// Runs `section` if no thread holds the lock or waits for it. Of lanes that try together, one wins.
    ///
    /// For several locks use [`try_with_all`](Self::try_with_all). Lanes that nest this call in different orders can
    /// fail each other for ever, since they retry in step.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn try_with<R>(&self, section: impl FnOnce(&mut T) -> R) -> Option<R> {
        let watch = Watch::new(self);
        // SAFETY: `try_lock` has entered with the ticket.
        let run = |ticket| unsafe { self.run_and_unlock(ticket, &watch, section) };
        ptx::settled(self.tickets.try_lock().map(run))
    }

    /// The value, which no other thread can be using.
    pub const fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }

    /// # Safety
    ///
    /// This thread alone has entered with `ticket`.
    #[inline(always)]
    unsafe fn run_and_unlock<R>(
        &self,
        ticket: u64,
        watch: &Watch,
        section: impl FnOnce(&mut T) -> R,
    ) -> R {
        // SAFETY: the lock is held until the borrow has ended.
        unsafe {
            let result = watch.holding(|| section(&mut *self.value.get()));
            self.tickets.leave(ticket);
            result
        }
    }
}

impl<T: Default, S: Scope> Default for Mutex<T, S> {
    fn default() -> Self {
        Self::scoped(T::default())
    }
}

impl<T, S: Scope> From<T> for Mutex<T, S> {
    fn from(value: T) -> Self {
        Self::scoped(value)
    }
}

impl<T, S: Scope> fmt::Debug for Mutex<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mutex").field("locked", &self.tickets.is_locked()).finish_non_exhaustive()
    }
}
