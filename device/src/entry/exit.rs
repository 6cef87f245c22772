//! What remains to do when a thread has left a kernel's body.
//!
//! A thread that returns early must exit, since the collectives of the others wait until it has. So where there may be
//! any, the threads count themselves out, and only the last to leave stay for what remains.

use super::Kernel;
use crate::atomic::{Atomic, Block, Ordering::AcqRel};
use crate::lanes::Lanes;
use crate::ptx;

/// One of the threads that share some work.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub(crate) rank: u32,
    pub(crate) threads: u32,
}

/// Whether only the last threads to leave stay.
const fn counts_out<K: Kernel>() -> bool {
    K::SHAPE.has_block && (K::NEEDS.write_back || K::NEEDS.cluster)
}

#[inline(always)]
fn threads_gone() -> *mut Atomic<u32, Block> {
    ptx::shared!(Atomic<u32, Block>)
}

/// # Safety
///
/// Every thread of the block makes this call, before the barrier of the entry.
#[inline(always)]
pub(super) unsafe fn prepare<K: Kernel>() {
    if const { counts_out::<K>() } && ptx::thread_rank() == 0 {
        // SAFETY: the others use it behind the barrier.
        unsafe { threads_gone().write(Atomic::scoped(0)) };
    }
}

/// Ends a kernel. Each thread that stays does its share of `write_back`, when the whole block has left the body.
///
/// # Safety
///
/// Every thread of the launch makes this call last, and once.
#[inline(always)]
pub unsafe fn leave<K: Kernel>(write_back: impl FnOnce(Share)) {
    let threads = ptx::block_dim().count() as u32;
    let share = if const { counts_out::<K>() } {
        // SAFETY: the caller's promise.
        unsafe { count_out::<K>(threads) }
    } else {
        if K::NEEDS.write_back {
            // SAFETY: the caller's promise.
            unsafe { ptx::sync_threads() };
        }
        Some(Share { rank: ptx::thread_rank(), threads })
    };
    if let Some(share) = share {
        write_back(share);
    }
    #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
    if K::NEEDS.cluster {
        // SAFETY: the caller's promise, and one thread of the block has that rank.
        unsafe { crate::memory::departures::depart(share.is_some_and(|share| share.rank == 0)) };
    }
}

/// This lane's share, if it is among the last to leave. What any thread did before then happens before it returns.
///
/// # Safety
///
/// Each of the block's `threads` makes this call, once.
#[inline(always)]
unsafe fn count_out<K: Kernel>(threads: u32) -> Option<Share> {
    let lanes = Lanes::here::<K>();
    let rank = (lanes.mask() & ptx::lanemask_lt()).count_ones();
    let count = lanes.mask().count_ones();
    // SAFETY: these lanes are together, and the counter has been prepared.
    unsafe {
        lanes.sync();
        let is_last = rank == 0 && (*threads_gone()).fetch_add(count, AcqRel) + count == threads;
        lanes.sync();
        lanes.any(is_last).then_some(Share { rank, threads: count })
    }
}
