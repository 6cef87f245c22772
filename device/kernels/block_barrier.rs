//! A `Barrier` for a block. A thread that returns drops out of it.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    kernel, ptx,
    sync::Barrier,
};

kernel! {
    /// The first `threads` of a block count themselves, and store the count.
    pub fn meet(met: &Atomic<u32>, threads: u32) where threads = 128 {
        shared barrier: Barrier<Block>;
        shared count: Atomic<u32, Block>;

        if ptx::thread_rank() < threads {
            count.store_add(1, Relaxed);
            barrier.sync();
            met.store(count.load(Relaxed), Relaxed);
        }
    }
}
