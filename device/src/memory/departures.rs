//! Keeps a block's shared memory until every thread of its cluster has left the kernel's body.
//!
//! The cluster's own barrier cannot do that: the last wait of a block that left early would pair with a wait in the
//! middle of its peer's body. So each block counts the whole cluster's departures on an mbarrier that nothing else
//! uses, and one of its threads stays until all are in.

use crate::lanes::Lanes;
use crate::ptx;

#[inline(always)]
fn departures() -> *mut u64 {
    crate::__shared!(u64)
}

/// Starts the count, and waits for the whole cluster to have.
///
/// # Safety
///
/// Every thread of the cluster makes this call, once, and before any other cluster barrier.
#[inline(always)]
pub(crate) unsafe fn expect() {
    let threads = ptx::block_dim().count() as u32 * ptx::cluster_size();
    // SAFETY: one thread initialises the word, and the others use it behind the barrier.
    unsafe {
        if ptx::thread_rank() == 0 {
            ptx::mbarrier_init(departures(), threads);
        }
        ptx::cluster_arrive();
        ptx::cluster_wait();
    }
}

/// # Safety
///
/// The thread has called [`expect`], makes this call once, and uses no other block's memory afterwards. One thread of
/// each block `stays`.
#[inline(always)]
pub(crate) unsafe fn depart(stays: bool) {
    let lanes = Lanes::here::<()>();
    let count = lanes.mask().count_ones();
    // The lanes that leave together are counted together, and share out the blocks to tell.
    let mut block = (lanes.mask() & ptx::lanemask_lt()).count_ones();
    // SAFETY: these lanes are together. No block exits before it has been told of them.
    unsafe {
        lanes.sync();
        while block < ptx::cluster_size() {
            ptx::mbarrier_arrive_cluster(departures(), block, count);
            block = ptx::opaque(block + count);
        }
        if stays {
            while !ptx::mbarrier_try_wait_parity_cluster(departures(), false) {}
        }
    }
}
