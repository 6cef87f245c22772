//! Exponential backoff.

use super::wait;
use crate::ptx::{self, IS_LEGACY};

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

    /// This many doublings give 8 microseconds, in which L2 can answer a poll from every warp of a GPU.
    const MOST_DOUBLINGS: u32 = 8;

    /// A backoff at its shortest pause.
    pub const fn new() -> Self {
        Self { doublings: 0 }
    }

    /// Pauses: for about 32 ns at first, and twice as long each time, up to about 8 µs.
    #[inline(always)]
    pub fn snooze(&mut self) {
        let nanoseconds = Self::SHORTEST << self.doublings;
        self.doublings = Self::MOST_DOUBLINGS.min(self.doublings + 1);
        if IS_LEGACY {
            let start = ptx::clock();
            while ptx::clock().wrapping_sub(start) < nanoseconds {}
        } else {
            wait::pause(nanoseconds);
        }
    }

    /// Goes back to the shortest pause.
    #[inline(always)]
    pub fn reset(&mut self) {
        *self = Self::new();
    }
}
