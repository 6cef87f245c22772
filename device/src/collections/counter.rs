//! A counter that many threads step at once.

use bytemuck::Zeroable;

use crate::atomic::{Atomic, Ordering::Relaxed};

/// Hands out 0, 1, 2 and so on. It fills a line of the cache, so that it delays no other word.
#[repr(C, align(128))]
pub(super) struct Counter(pub(super) Atomic<u64>);

// SAFETY: it is an integer.
unsafe impl Zeroable for Counter {}

impl Counter {
    /// The next number. In global memory, ptxas makes one atomic of those of a whole warp.
    #[inline(always)]
    pub(super) fn draw(&self) -> u64 {
        self.0.fetch_add_alone(1, Relaxed)
    }
}
