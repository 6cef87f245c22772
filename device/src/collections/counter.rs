//! A counter that a warp steps with one atomic.

use bytemuck::Zeroable;

use crate::atomic::{Atomic, Ordering::Relaxed};
use crate::ptx;

/// Hands out 0, 1, 2 and so on. It fills a line of the cache, so that it delays no other word.
#[repr(C, align(128))]
pub(super) struct Counter(pub(super) Atomic<u64>);

// SAFETY: it is an integer.
unsafe impl Zeroable for Counter {}

impl Counter {
    /// The next number. The counter is in a region, so its address means the same in every lane.
    #[inline(always)]
    pub(super) fn draw(&self) -> u64 {
        let lanes = ptx::activemask();
        let (leader, address) = (lanes.trailing_zeros(), self.0.as_ptr().addr() as u64);
        // SAFETY: these lanes are here together, and each makes every call.
        unsafe {
            let is_shared = ptx::vote_all(lanes, ptx::shfl_idx(lanes, address, leader) == address);
            let team = if is_shared { lanes } else { ptx::lanemask_eq() };
            let rank = (team & ptx::lanemask_lt()).count_ones();
            let mut first = 0;
            if ptx::opaque(rank == 0) {
                first = self.0.fetch_add(team.count_ones().into(), Relaxed);
            }
            // A lane's next draw may be its own, and must come after this one.
            ptx::sync_warp(lanes);
            ptx::shfl_idx(lanes, first, team.trailing_zeros()) + u64::from(rank)
        }
    }
}
