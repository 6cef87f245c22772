//! A counter that many threads step at once.

use bytemuck::Zeroable;

use crate::atomic::{Atomic, Ordering::Relaxed};
use crate::ptx::{self, Device, op::AddInGlobal};

/// Hands out 0, 1, 2 and so on. It fills a line of the cache, so that it delays no other word.
#[repr(C, align(128))]
pub(super) struct Counter(pub(super) Atomic<u64>);

// SAFETY: it is an integer.
unsafe impl Zeroable for Counter {}

impl Counter {
    /// The next number. With the memory named, ptxas makes one atomic of those of a whole warp.
    #[inline(always)]
    pub(super) fn draw(&self) -> u64 {
        // SAFETY: a counter is only ever in a region, which is global, and is only accessed atomically.
        unsafe { ptx::atom::<AddInGlobal, _, Device>(ptx::to_global(self.0.as_ptr()), 1, Relaxed) }
    }
}
