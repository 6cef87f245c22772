//! The barrier across a grid.

use core::fmt;

use bytemuck::Zeroable;

use super::checked::Watch;
use super::word::{POLL, Word32};
use crate::atomic::Ordering::AcqRel;
use crate::ptx::{self, Device};

/// The bit that flips when the last block arrives.
const PHASE: u32 = 1 << 31;

/// With fewer blocks to come than this, polling delays them less than a sleep would delay the poller.
const FEW_BLOCKS: u32 = 64;

/// A barrier for every thread of a grid, which can be used again and again, and by later launches.
///
/// It fills 4 bytes, and is ready when they are zero. All blocks must be resident at once, or those that
/// wait keep the others from starting. So `warplock run` and `warplock-gpu` launch the kernel cooperatively,
/// and refuse a grid that is too large. Any other host must do the same.
///
/// ```
/// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
/// use warplock_device::{ptx, sync::GridBarrier};
///
/// let (barrier, arrived) = (GridBarrier::new(), Atomic::<u32>::new(0));
/// ptx::cpu::launch(3, 4, || {
///     arrived.fetch_add(1, Relaxed);
///     // SAFETY: every thread makes this call.
///     unsafe { barrier.wait() };
///     assert_eq!(arrived.load(Relaxed), 12);
/// });
/// ```
#[repr(transparent)]
pub struct GridBarrier {
    /// The arrivals of one round add up to [`PHASE`], so that nothing has to be reset.
    arrivals: Word32<Device>,
}

// SAFETY: zero is a round in which nobody has arrived.
unsafe impl Zeroable for GridBarrier {}

impl GridBarrier {
    /// A barrier at which nobody waits.
    pub const fn new() -> Self {
        Self { arrivals: Word32::new(0) }
    }

    /// Waits for every thread of the grid. What any did before happens before what all do after.
    ///
    /// # Safety
    ///
    /// Every thread of the grid calls it equally often, those of a block from the same place in the code.
    /// The barrier is in global memory, and no other grid uses it meanwhile.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub unsafe fn wait(&self) {
        ptx::ask_for_cooperative_launch();
        // SAFETY: every thread of the block is here.
        unsafe { ptx::sync_threads() };
        if ptx::opaque(ptx::thread_rank() == 0) {
            // ptxas merges a warp's additions to an address that it knows to be common, which for one lane
            // only takes time.
            // SAFETY: the first thread is lane 0.
            let barrier = unsafe { &*core::ptr::from_ref(self).add(ptx::lane_id() as usize) };
            barrier.arrive_and_wait(ptx::grid_dim().count() as u32, ptx::block_rank() == 0);
        }
        // SAFETY: every thread of the block is here.
        unsafe { ptx::sync_threads() };
    }

    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    fn arrive_and_wait(&self, blocks: u32, is_first_block: bool) {
        let watch = Watch::new(self);
        let share = if is_first_block { PHASE - (blocks - 1) } else { 1 };
        let before = self.arrivals.fetch_add(share, AcqRel);
        let mut now = before.wrapping_add(share);
        while (now ^ before) & PHASE == 0 {
            // Polls queue with the arrivals at one word of L2, so sleep for about as long as those take.
            let to_come = watch.waiting(blocks_to_come(now, blocks));
            ptx::pause(if to_come < FEW_BLOCKS { 0 } else { to_come / 2 });
            now = self.arrivals.load(POLL);
        }
        self.arrivals.acquire();
    }
}

/// The sum is near zero until the first block has added its share, and near [`PHASE`] afterwards.
#[inline(always)]
fn blocks_to_come(arrivals: u32, blocks: u32) -> u32 {
    let sum = arrivals % PHASE;
    (if sum < PHASE / 2 { blocks } else { PHASE }) - sum
}

impl Default for GridBarrier {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for GridBarrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GridBarrier").finish_non_exhaustive()
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::thread;
    use std::sync::Arc;

    use super::*;

    #[test]
    fn each_round_passes_writes_between_blocks() {
        ptx::cpu::model(|| {
            #[expect(
                clippy::arc_with_non_send_sync,
                reason = "loom's threads share one of the system's"
            )]
            let shared = Arc::new((GridBarrier::new(), UnsafeCell::new(0)));
            let theirs = Arc::clone(&shared);
            // SAFETY: loom fails the test if two accesses race.
            let add = |cell: &UnsafeCell<u32>| cell.with_mut(|n| unsafe { *n += 1 });
            let second = thread::spawn(move || {
                theirs.0.arrive_and_wait(2, false);
                add(&theirs.1);
                theirs.0.arrive_and_wait(2, false);
            });
            add(&shared.1);
            shared.0.arrive_and_wait(2, true);
            shared.0.arrive_and_wait(2, true);
            // SAFETY: as above.
            let total = shared.1.with(|n| unsafe { *n });
            assert_eq!(total, 2);
            second.join().unwrap();
        });
    }
}
