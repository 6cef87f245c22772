//! The reader-writer lock.

use core::cell::UnsafeCell;
use core::fmt;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use bytemuck::Zeroable;

use super::checked::Watch;
use super::exclusive::{self, Queue};
use super::target::{HasGuards, Target};
use super::wait::{self, Pace};
use super::word::{POLL, Word64};
use crate::atomic::Ordering::{self, Relaxed, Release};
use crate::lanes::Lanes;
use crate::ptx::{Device, Scope};

const READER: u64 = 1;
const WRITER: u64 = 1 << 32;

/// Two sums of [`READER`] and [`WRITER`], over those who have come and those who have gone.
///
/// A ticket is the first sum as its owner found it. A reader whose count carries into the writers' half
/// makes later readers wait for the earlier ones, as a writer would, and does no other harm.
#[repr(C)]
struct Requests<S: Scope> {
    come: Word64<S>,
    gone: Word64<S>,
}

impl<S: Scope> Requests<S> {
    #[inline(always)]
    fn writers_ahead(&self, ticket: u64) -> u32 {
        ((ticket >> 32) as u32).wrapping_sub((self.gone.load(POLL) >> 32) as u32)
    }
}

/// The readers ahead of a writer count as one place.
#[inline(always)]
fn places(ticket: u64, gone: u64) -> u32 {
    ticket.wrapping_sub(gone).div_ceil(WRITER) as u32
}

// SAFETY: nobody behind a writer enters before it leaves, so the sums are equal just when all ahead of it
// have gone. Every write is a read-modify-write, so each of their releases reaches the writer.
unsafe impl<S: Scope> Queue for Requests<S> {
    #[inline(always)]
    fn join(&self, _: Ordering) -> u64 {
        // The ticket never says that the lock is free, so drawing it need not acquire.
        self.come.fetch_add(WRITER, Relaxed)
    }

    #[inline(always)]
    fn places(&self, ticket: u64) -> u32 {
        places(ticket, self.gone.load(POLL))
    }

    #[inline(always)]
    fn line_up(&self, draw: impl FnOnce() -> u64) -> (u64, u32) {
        // The load overlaps the draw.
        let gone = self.gone.load(POLL);
        let ticket = draw();
        (ticket, places(ticket, gone))
    }

    #[inline(always)]
    fn enter(&self) {
        self.gone.acquire();
    }

    #[inline(always)]
    unsafe fn leave(&self, _: u64) {
        self.gone.store_add(WRITER, Release);
    }
}

/// A `T` that many threads may read at once, or one may change.
///
/// Readers and writers are served in the order they came, so neither starves. A thread that reads must
/// therefore not read again from within: a writer may have come between. The lock adds 16 bytes before
/// the value, and is free when they are zero.
///
/// ```
/// use warplock_device::{ptx, sync::RwLock};
///
/// let pair = RwLock::new((0, 0));
/// ptx::cpu::launch(1, 8, || {
///     pair.with_write(|(a, b)| (*a, *b) = (*a + 1, *b - 1));
///     assert_eq!(pair.with_read(|(a, b)| a + b), 0);
/// });
/// assert_eq!(pair.into_inner(), (8, -8));
/// ```
#[repr(C)]
pub struct RwLock<T, S: Scope = Device> {
    requests: Requests<S>,
    value: UnsafeCell<T>,
}

// SAFETY: readers share the value, and writers have it in turn.
unsafe impl<T: Send + Sync, S: Scope> Sync for RwLock<T, S> {}

// SAFETY: with both sums zero, everyone who has come has gone.
unsafe impl<T: Zeroable, S: Scope> Zeroable for RwLock<T, S> {}

impl<T> RwLock<T> {
    /// A free lock of device scope.
    pub const fn new(value: T) -> Self {
        Self::scoped(value)
    }
}

impl<T, S: Scope> RwLock<T, S> {
    /// A free lock of any scope.
    pub const fn scoped(value: T) -> Self {
        Self {
            requests: Requests { come: Word64::new(0), gone: Word64::new(0) },
            value: UnsafeCell::new(value),
        }
    }

    /// Waits for the writers that came earlier, and runs `section` beside any other readers.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn with_read<R>(&self, section: impl FnOnce(&T) -> R) -> R {
        let (requests, watch) = (&self.requests, Watch::lock(self));
        let ticket = requests.come.fetch_add(READER, Relaxed);
        let poll = || watch.waiting(requests.writers_ahead(ticket));
        wait::in_turn(poll(), Pace::of(self), poll, || {
            requests.enter();
            // SAFETY: earlier writers have gone, and later ones wait for this reader.
            let result = watch.holding(|| section(unsafe { &*self.value.get() }));
            requests.gone.store_add(READER, Release);
            result
        })
    }

    /// Waits for everyone who came earlier, and runs `section` alone, as [`Mutex::with`](super::Mutex::with) does.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn with_write<R>(&self, section: impl FnOnce(&mut T) -> R) -> R {
        let (value, watch) = (self.value.get(), Watch::lock(self));
        // SAFETY: the queue guards the value.
        unsafe { exclusive::with::<false, _, _, _, _>(&self.requests, value, &watch, section) }
    }

    /// As [`with_write`](Self::with_write), after which the `fellows` go on together.
    ///
    /// # Safety
    ///
    /// As for [`Lanes::regroup`].
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub(crate) unsafe fn with_write_among<R>(
        &self,
        fellows: Lanes,
        section: impl FnOnce(&mut T) -> R,
    ) -> R {
        let (value, watch) = (self.value.get(), Watch::lock(self));
        // SAFETY: the queue guards the value, and the caller does the rest.
        unsafe {
            let result =
                exclusive::with::<true, _, _, _, _>(&self.requests, value, &watch, section);
            fellows.regroup();
            result
        }
    }

    /// Takes the lock to read until the guard is dropped. It needs `sm_70`.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn read(&self) -> ReadGuard<'_, T, S>
    where
        for<'a> Target: HasGuards,
    {
        let (requests, watch) = (&self.requests, Watch::lock(self));
        let ticket = requests.come.fetch_add(READER, Relaxed);
        let poll = || watch.waiting(requests.writers_ahead(ticket));
        wait::until_turn(poll(), Pace::of(self), poll);
        requests.enter();
        watch.acquired();
        ReadGuard(Held { lock: self, share: READER, in_this_thread: PhantomData })
    }

    /// Takes the lock to write until the guard is dropped. It needs `sm_70`.
    ///
    /// Each lane takes the lock for itself, so [`with_write`](Self::with_write) is faster under contention.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn write(&self) -> WriteGuard<'_, T, S>
    where
        for<'a> Target: HasGuards,
    {
        let watch = Watch::lock(self);
        self.requests.lock(&watch);
        watch.acquired();
        WriteGuard(Held { lock: self, share: WRITER, in_this_thread: PhantomData })
    }

    /// The value, which no other thread can be using.
    pub const fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: Default, S: Scope> Default for RwLock<T, S> {
    fn default() -> Self {
        Self::scoped(T::default())
    }
}

impl<T, S: Scope> From<T> for RwLock<T, S> {
    fn from(value: T) -> Self {
        Self::scoped(value)
    }
}

impl<T, S: Scope> fmt::Debug for RwLock<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RwLock").finish_non_exhaustive()
    }
}

/// A reader's or a writer's hold, which ends when it is dropped.
#[derive(Debug)]
struct Held<'a, T, S: Scope> {
    lock: &'a RwLock<T, S>,
    share: u64,
    in_this_thread: PhantomData<*const ()>,
}

impl<T, S: Scope> Drop for Held<'_, T, S> {
    #[inline(always)]
    fn drop(&mut self) {
        Watch::new(self.lock).released();
        self.lock.requests.gone.store_add(self.share, Release);
    }
}

/// Shared access to the value of an [`RwLock`].
#[derive(Debug)]
#[must_use = "dropping the guard unlocks at once"]
pub struct ReadGuard<'a, T, S: Scope = Device>(Held<'a, T, S>);

/// Exclusive access to the value of an [`RwLock`].
#[derive(Debug)]
#[must_use = "dropping the guard unlocks at once"]
pub struct WriteGuard<'a, T, S: Scope = Device>(Held<'a, T, S>);

impl<T, S: Scope> Deref for ReadGuard<'_, T, S> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: no writer enters while the guard lives.
        unsafe { &*self.0.lock.value.get() }
    }
}

impl<T, S: Scope> Deref for WriteGuard<'_, T, S> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: nobody else enters while the guard lives.
        unsafe { &*self.0.lock.value.get() }
    }
}

impl<T, S: Scope> DerefMut for WriteGuard<'_, T, S> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: nobody else enters while the guard lives.
        unsafe { &mut *self.0.lock.value.get() }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_carry_from_the_readers_lets_nobody_in_early() {
        let start = WRITER - 1;
        let requests = Requests::<Device> { come: Word64::new(start), gone: Word64::new(start) };
        let carrying_reader = requests.come.fetch_add(READER, Relaxed);
        let writer = requests.join(Relaxed);
        let late_reader = requests.come.fetch_add(READER, Relaxed);
        let may_enter = || (requests.places(writer) == 0, requests.writers_ahead(late_reader) == 0);

        assert_eq!(requests.writers_ahead(carrying_reader), 0);
        assert_eq!(may_enter(), (false, false));
        requests.gone.store_add(READER, Release);
        assert_eq!(may_enter(), (true, false));
        // SAFETY: the writer is at the front.
        unsafe { requests.leave(writer) };
        assert_eq!(requests.writers_ahead(late_reader), 0);
    }
}
