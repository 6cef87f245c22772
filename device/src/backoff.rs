//! Exponential backoff.

use crate::lanes::Lanes;
use crate::ptx;

/// Longer and longer pauses for a loop that waits for another thread, or retries.
///
/// A pause keeps the loop's accesses out of the way of the thread that it waits for. From `sm_70` on it
/// is a `nanosleep`, which also lets the other lanes of the warp run. A legacy target can only count
/// cycles, so there no pause makes it safe to wait for a lane of the same warp.
///
/// ```
/// use warplock_device::atomic::{Atomic, Ordering::{Acquire, Release}};
/// use warplock_device::{ptx, sync::Backoff};
///
/// let ready = Atomic::<u32>::new(0);
/// ptx::cpu::launch(2, 1, || {
///     if ptx::block_rank() == 0 {
///         ready.store(1, Release);
///     }
///     let mut backoff = Backoff::new();
///     while ready.load(Acquire) == 0 {
///         backoff.snooze();
///     }
/// });
/// ```
#[derive(Clone, Debug, Default)]
#[repr(transparent)]
pub struct Backoff {
    doublings: u32,
}

// SAFETY: zero doublings is a new backoff.
unsafe impl bytemuck::Zeroable for Backoff {}

impl Backoff {
    /// The first pause, in nanoseconds: a fraction of a round trip to L2.
    const SHORTEST: u32 = 32;

    /// In this many nanoseconds L2 can answer a poll from every warp of a GPU.
    const LONGEST: u32 = 8192;

    /// A backoff at its shortest pause.
    pub const fn new() -> Self {
        Self { doublings: 0 }
    }

    /// Pauses: for about 32 ns at first, and twice as long each time, up to about 8 µs.
    #[inline(always)]
    pub fn snooze(&mut self) {
        sleep(self.next(Self::SHORTEST, Self::LONGEST));
    }

    /// The same up to about 1 µs, where the delay matters more than the traffic.
    #[inline(always)]
    pub(crate) fn snooze_briefly(&mut self) {
        sleep(self.next(Self::SHORTEST, 1024));
    }

    /// The pause of a warp whose CAS has failed.
    ///
    /// It is timed by the clock and has a random part, because the warps must come back at different
    /// times. With one `nanosleep` of the same length, a hot word is several times slower.
    ///
    /// # Safety
    ///
    /// As for [`Lanes::ballot`].
    #[inline(always)]
    pub(crate) unsafe fn retreat(&mut self, lanes: Lanes, is_crowded: bool) {
        if cfg!(not(target_arch = "nvptx64")) {
            return ptx::spin_hint();
        }
        // Up to so long that every warp of an H200 can want one word without a queue forming in L2.
        // A crowded warp makes fewer accesses, and so may come back sooner.
        let cycles = self.next(1024, 32768) >> u32::from(is_crowded);
        let start = ptx::clock();
        let random = start.wrapping_mul(0x9e37_79b1) >> 16;
        let length = cycles / 2 + (random & (cycles - 1));
        loop {
            // Leaves the scheduler to other warps meanwhile.
            ptx::pause(Self::SHORTEST);
            // SAFETY: the caller's promise. The vote ends the loop for all lanes at once.
            if unsafe { lanes.any(ptx::clock().wrapping_sub(start) >= length) } {
                break;
            }
        }
    }

    /// The length of the next pause. Both limits are powers of two.
    #[inline(always)]
    fn next(&mut self, shortest: u32, longest: u32) -> u32 {
        let length = shortest << self.doublings;
        self.doublings = (longest / shortest).ilog2().min(self.doublings + 1);
        length
    }

    /// Goes back to the shortest pause.
    #[inline(always)]
    pub fn reset(&mut self) {
        *self = Self::new();
    }
}

#[inline(always)]
fn sleep(nanoseconds: u32) {
    if ptx::is_legacy() {
        // A cycle is near enough to a nanosecond.
        let start = ptx::clock();
        while ptx::clock().wrapping_sub(start) < nanoseconds {
            ptx::spin_hint();
        }
    } else {
        ptx::pause(nanoseconds);
    }
}
