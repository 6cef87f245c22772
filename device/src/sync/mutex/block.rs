//! A whole block entering a mutex together.

use super::Mutex;
use crate::lanes::Lanes;
use crate::ptx::{self, Scope, WARP_SIZE};
use crate::sync::checked::Watch;
use crate::sync::exclusive::Queue;
use crate::sync::once::Once;

impl<T, S: Scope> Mutex<T, S> {
    /// As [`with`](Self::with), but takes the lock once for the whole block.
    ///
    /// The threads run their closures in order of rank, and no other block's come between them.
    ///
    /// ```
    /// use warplock_device::{ptx, sync::Mutex};
    ///
    /// let next = Mutex::new(0);
    /// ptx::cpu::launch(2, 40, || {
    ///     // SAFETY: every thread makes this call.
    ///     let slot = unsafe { next.with_block(|next| { *next += 1; *next - 1 }) };
    ///     assert_eq!(slot % 40, ptx::thread_rank());
    /// });
    /// ```
    ///
    /// # Safety
    ///
    /// Every thread of the block reaches this same call, with the same mutex, which is not on a stack.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub unsafe fn with_block<R>(&self, section: impl FnOnce(&mut T) -> R) -> R {
        let watch = Watch::lock(self);
        let mut section = Once::new(|value: &mut T| watch.holding(|| section(value)));
        let (rank, threads) = (ptx::thread_rank(), ptx::block_dim().count() as u32);
        let first_of_warp = rank / WARP_SIZE * WARP_SIZE;
        let lanes = Lanes::lowest(WARP_SIZE.min(threads - first_of_warp));
        let value = self.value.get();

        let ticket = if ptx::opaque(rank == 0) { self.tickets.lock(&watch) } else { 0 };
        let mut served = 0;
        loop {
            // SAFETY: every thread goes round this loop equally often. The barrier hands the lock from
            // the first thread to each warp in turn, and back.
            unsafe { ptx::sync_threads() };
            if ptx::opaque(served) >= threads {
                break;
            }
            if served == first_of_warp {
                // SAFETY: a warp has one turn, in which all its lanes are here and have the value to themselves.
                unsafe {
                    section.run(|section| {
                        if lanes.can_relay::<T>() {
                            lanes.relay(value, section)
                        } else {
                            lanes.take_turns(|| section(&mut *value))
                        }
                    });
                }
            }
            served += WARP_SIZE;
        }
        if rank == 0 {
            // SAFETY: this thread drew the ticket, and every closure has ended.
            unsafe { self.tickets.leave(ticket) };
        }
        // SAFETY: this warp has had its turn.
        unsafe { section.result() }
    }
}
