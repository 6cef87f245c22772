//! A barrier with one phase.

use super::counter::{Counter, Phase};
use crate::atomic::{Device, Scope};
use crate::entry::Shared;
use crate::ptx::{self, HasIndependentLanes, Target, WiderThanBlock};

const ONLY_PHASE: Phase = Phase::Parity(false);

/// A count that goes down once, and that any thread can wait for: `cuda::latch`. It needs `sm_70`.
///
/// What a thread did before it counted down happens before what any does after a wait. It is made and placed as a
/// [`Barrier`](super::Barrier) is, and like one is the hardware's mbarrier in the scope `Block`.
///
/// ```
/// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
/// use warplock_device::{ptx, sync::Latch};
///
/// let (done, total) = (Latch::new(2), Atomic::<u32>::new(0));
/// ptx::cpu::launch(3, 1, || {
///     if ptx::block_rank() < 2 {
///         total.fetch_add(10, Relaxed);
///         done.count_down(1);
///     } else {
///         done.wait();
///         assert_eq!(total.load(Relaxed), 20);
///     }
/// });
/// ```
#[derive(Debug)]
#[repr(transparent)]
pub struct Latch<S: Scope = Device>(Counter<S>);

impl Latch {
    /// A latch of [`Device`] scope. With a `count` of 0 it is open.
    ///
    /// # Panics
    ///
    /// If `count` is above [`Barrier::MAX`](super::Barrier::MAX).
    pub const fn new(count: u32) -> Self {
        Self::scoped(count)
    }
}

impl<S: Scope + WiderThanBlock> Latch<S> {
    /// A latch of any scope but `Block`.
    ///
    /// # Panics
    ///
    /// As for [`new`](Latch::new).
    pub const fn scoped(count: u32) -> Self {
        Self(if count == 0 { Counter::spent() } else { Counter::new(count) })
    }
}

impl<S: Scope> Latch<S> {
    /// Lowers the count, which must not go below 0, and does not wait.
    #[inline(always)]
    pub fn count_down(&self, count: u32) {
        if count != 0 {
            self.0.arrive(count);
        }
    }

    /// Whether the count is 0, in which case this is as good as a wait.
    #[inline(always)]
    #[must_use]
    pub fn try_wait(&self) -> bool {
        self.0.is_over(ONLY_PHASE)
    }

    /// Waits until the count is 0.
    #[inline(always)]
    pub fn wait(&self)
    where
        for<'a> Target: HasIndependentLanes,
    {
        self.0.wait_unless(ONLY_PHASE, || false);
    }

    /// Counts down, and waits.
    #[inline(always)]
    pub fn arrive_and_wait(&self, count: u32)
    where
        for<'a> Target: HasIndependentLanes,
    {
        self.count_down(count);
        self.wait();
    }
}

// SAFETY: the first thread initialises it, in the shared memory that it stays in.
unsafe impl<'a, S: Scope> Shared<'a, u32> for &'a Latch<S> {
    type Storage = Latch<S>;

    #[inline(always)]
    unsafe fn prepare(storage: *mut Latch<S>, count: u32) {
        if ptx::thread_rank() == 0 {
            // SAFETY: the caller's promise.
            unsafe {
                // An mbarrier cannot start open.
                Counter::<S>::init(storage.cast(), count.max(1));
                if count == 0 {
                    (*storage).0.arrive(1);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn open(storage: *mut Latch<S>, _: u32, _: &'a ()) -> Self {
        // SAFETY: it has been initialised.
        unsafe { &*storage }
    }
}
