//! A barrier for a block that cannot be miscounted.

use core::marker::PhantomData;

use super::Barrier;
use crate::atomic::Block;
use crate::entry::Shared;
use crate::ptx::{self, HasIndependentLanes, Target};

/// One thread's part in a barrier for its block, which is a `#[shared]` parameter of a [`kernel`](crate::kernel).
/// It needs `sm_70`.
///
/// Each thread has one, and arrives with it once in each phase. When it is dropped, as at an early `return`, the
/// barrier stops counting on that thread. So the threads that meet need not be whole warps, nor at the same call.
///
/// ```
/// use warplock_device::atomic::{Atomic, Block, Ordering::Relaxed};
/// use warplock_device::{kernel, ptx, sync::Participant};
///
/// #[kernel]
/// pub fn meet(
///     threads: u32,
///     #[shared] mut barrier: Participant,
///     #[shared] arrived: &Atomic<u32, Block>,
/// ) {
///     if ptx::thread_rank() >= threads {
///         return;
///     }
///     arrived.store_add(1, Relaxed);
///     barrier.sync();
///     assert_eq!(arrived.load(Relaxed), threads);
/// }
///
/// ptx::cpu::launch(1, 8, meet(5));
/// ```
#[derive(Debug)]
pub struct Participant<'a> {
    barrier: &'a Barrier<Block>,
    /// The phase that it arrives in next. Knowing that, a wait need not wait for the arrival's answer.
    is_odd: bool,
    stays_in_its_block: PhantomData<*const ()>,
}

impl Participant<'_> {
    /// Arrives, and waits for all the others. What any did before happens before what all do after.
    #[inline(always)]
    pub fn sync(&mut self)
    where
        for<'a> Target: HasIndependentLanes,
    {
        self.sync_around(|| ());
    }

    /// Arrives, runs `work` while the others come, and then waits for them.
    #[inline(always)]
    pub fn sync_around<R>(&mut self, work: impl FnOnce() -> R) -> R
    where
        for<'a> Target: HasIndependentLanes,
    {
        self.barrier.counter.arrive(1);
        let result = work();
        self.barrier.counter.wait_for_parity(self.is_odd);
        self.is_odd = !self.is_odd;
        result
    }
}

impl Drop for Participant<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !ptx::is_unwinding() {
            self.barrier.counter.arrive_and_drop();
        }
    }
}

// SAFETY: it is a barrier with a count, and each thread opens it once.
unsafe impl<'a> Shared<'a> for Participant<'a> {
    type Storage = Barrier<Block>;

    #[inline(always)]
    unsafe fn prepare(storage: *mut Barrier<Block>, (): ()) {
        // SAFETY: the caller's promise.
        unsafe { <&Barrier<Block>>::prepare(storage, ptx::block_dim().count() as u32) }
    }

    #[inline(always)]
    unsafe fn open(storage: *mut Barrier<Block>, (): (), _: &'a ()) -> Self {
        // SAFETY: it has been initialised.
        Self { barrier: unsafe { &*storage }, is_odd: false, stays_in_its_block: PhantomData }
    }
}
