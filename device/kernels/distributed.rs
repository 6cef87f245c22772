//! Another block's shared memory. No block exits before the whole cluster has left the body.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Cluster, Ordering::Relaxed},
    group::ThreadBlock,
    kernel,
    memory::Distributed,
};

/// The threads of each cluster count themselves in its first block.
#[kernel(cluster = 2)]
pub fn count(
    _: &mut ThreadBlock<64>,
    most: &Atomic<u32>,
    #[shared] count: &Distributed<Atomic<u32, Cluster>>,
) {
    most.store_max(count.of(0).fetch_add(1, Relaxed) + 1, Relaxed);
}
