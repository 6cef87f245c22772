//! Barriers that count arrivals, and at which arriving is apart from waiting.

mod counter;
mod latch;
mod participant;

use core::fmt;
use core::time::Duration;

use crate::atomic::{Atomic, Device, Ordering::Relaxed, Scope};
use crate::entry::Shared;
use crate::ptx::{self, HasIndependentLanes, Target, WiderThanBlock};
pub(crate) use counter::Counter;
use counter::Phase;
pub use latch::Latch;
pub use participant::Participant;

/// A barrier whose phases each end at a fixed number of arrivals: `cuda::barrier`. It needs `sm_70`.
///
/// What a thread did before it arrived happens before what any does after waiting for that phase. A thread arrives in
/// the next phase only when it knows that this one is over, and waits for a phase before the next ends. Where each
/// thread of a block takes part, a [`Participant`] sees to all that, and to the count.
///
/// A `Barrier<Block>` is a `#[shared(count = N)]` parameter of a [`kernel`](crate::kernel), and from `sm_80` on is the hardware's mbarrier. The
/// wider scopes can be anywhere, and count with an atomic. Those who are waited for must be running: blocks that do
/// not fit on the GPU start only when others end.
///
/// ```
/// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
/// use warplock_device::{ptx, sync::Barrier};
///
/// let (barrier, arrived) = (Barrier::new(6), Atomic::<u32>::new(0));
/// ptx::cpu::launch(3, 2, || {
///     arrived.fetch_add(1, Relaxed);
///     let arrival = barrier.arrive();
///     // Work that needs nothing from the others goes here.
///     arrival.wait();
///     assert_eq!(arrived.load(Relaxed), 6);
/// });
/// ```
#[repr(C)]
pub struct Barrier<S: Scope = Device> {
    counter: Counter<S>,
    /// The thread that flips it runs a completion.
    claim: Atomic<bool, S>,
}

impl Barrier {
    /// The most arrivals that a phase can have, in any scope.
    pub const MAX: u32 = counter::MAX;

    /// A barrier of [`Device`] scope for `count` arrivals.
    ///
    /// # Panics
    ///
    /// Unless `count` is from 1 to [`MAX`](Self::MAX).
    pub const fn new(count: u32) -> Self {
        Self::scoped(count)
    }
}

impl<S: Scope + WiderThanBlock> Barrier<S> {
    /// A barrier of any scope but `Block`.
    ///
    /// # Panics
    ///
    /// As for [`new`](Barrier::new).
    pub const fn scoped(count: u32) -> Self {
        Self { counter: Counter::new(count), claim: Atomic::scoped(false) }
    }
}

impl<S: Scope> Barrier<S> {
    /// Counts one arrival, and does not wait.
    #[inline(always)]
    pub fn arrive(&self) -> Arrival<'_, S> {
        self.arrive_many(1)
    }

    /// Counts `count` arrivals, as one lane does for its warp.
    ///
    /// # Panics
    ///
    /// If `count` is 0, or more than the phase lacks.
    #[inline(always)]
    pub fn arrive_many(&self, count: u32) -> Arrival<'_, S> {
        Arrival { counter: &self.counter, phase: self.counter.arrive(count) }
    }

    /// Arrives, and waits for the phase to end.
    #[inline(always)]
    pub fn arrive_and_wait(&self)
    where
        for<'a> Target: HasIndependentLanes,
    {
        self.arrive().wait();
    }

    /// Arrives, and has every later phase expect one arrival fewer.
    #[inline(always)]
    pub fn arrive_and_drop(&self) {
        self.counter.arrive_and_drop();
    }

    /// As [`arrive_and_wait`](Self::arrive_and_wait), and one thread runs `completion` after all have arrived and
    /// before any goes on. It takes two phases, so all who take part call this.
    #[inline(always)]
    pub fn arrive_and_complete(&self, completion: impl FnOnce())
    where
        for<'a> Target: HasIndependentLanes,
    {
        let unclaimed = self.claim.load(Relaxed);
        self.arrive_and_wait();
        if self.claim.swap(!unclaimed, Relaxed) == unclaimed {
            completion();
        }
        self.arrive_and_wait();
    }

    /// The latest phase that is odd, or even, for a thread that waits for it without having arrived. The first phase
    /// is even, and an odd one counts as over before it.
    #[inline(always)]
    pub fn phase(&self, is_odd: bool) -> Arrival<'_, S> {
        Arrival { counter: &self.counter, phase: Phase::Parity(is_odd) }
    }

    /// Its word, which in a `Barrier<Block>` from `sm_80` on is an mbarrier for the functions of [`ptx`].
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut u64 {
        self.counter.as_ptr()
    }
}

// SAFETY: the first thread initialises it, in the shared memory that it stays in.
unsafe impl<'a, S: Scope> Shared<'a, u32> for &'a Barrier<S> {
    type Storage = Barrier<S>;

    #[inline(always)]
    unsafe fn prepare(storage: *mut Barrier<S>, count: u32) {
        if ptx::thread_rank() == 0 {
            // SAFETY: the caller's promise.
            unsafe {
                Counter::init(&raw mut (*storage).counter, count);
                (&raw mut (*storage).claim).write(Atomic::scoped(false));
            }
        }
    }

    #[inline(always)]
    unsafe fn open(storage: *mut Barrier<S>, _: u32, _: &'a ()) -> Self {
        // SAFETY: it has been initialised.
        unsafe { &*storage }
    }
}

impl<S: Scope> fmt::Debug for Barrier<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").finish_non_exhaustive()
    }
}

/// A phase of a [`Barrier`], which a thread may wait for. It need not.
#[derive(Debug)]
pub struct Arrival<'a, S: Scope = Device> {
    counter: &'a Counter<S>,
    phase: Phase,
}

impl<S: Scope> Arrival<'_, S> {
    /// Waits for the phase to end.
    #[inline(always)]
    pub fn wait(self)
    where
        for<'a> Target: HasIndependentLanes,
    {
        self.counter.wait_unless(self.phase, || false);
    }

    /// Whether the phase has ended, in which case this is as good as a wait.
    #[inline(always)]
    #[must_use]
    pub fn is_over(&self) -> bool {
        self.counter.is_over(self.phase)
    }

    /// Waits for about `timeout` at most, and returns whether the phase has ended.
    #[inline(always)]
    #[must_use]
    pub fn wait_timeout(&self, timeout: Duration) -> bool
    where
        for<'a> Target: HasIndependentLanes,
    {
        let has_passed = ptx::deadline(timeout);
        self.counter.wait_unless(self.phase, has_passed)
    }
}
