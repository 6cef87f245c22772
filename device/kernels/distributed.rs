//! Another block's shared memory. No block exits before the whole cluster has left the body.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Cluster, Ordering::Relaxed},
    kernel,
    memory::Distributed,
};

kernel! {
    /// The threads of each cluster count themselves in its first block.
    pub fn count(most: &Atomic<u32>) where threads = 64, cluster = 2 {
        shared count: Distributed<Atomic<u32, Cluster>>;

        most.store_max(count.of(0).fetch_add(1, Relaxed) + 1, Relaxed);
    }
}
