//! A `Barrier` for a block. A thread that returns drops out of it.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    group::ThreadBlock,
    kernel, ptx,
    sync::Participant,
};

/// The first `threads` of a block count themselves, and store the count.
#[kernel]
pub fn meet(
    _: &mut ThreadBlock<128>,
    met: &Atomic<u32>,
    threads: u32,
    #[shared] mut barrier: Participant,
    #[shared] count: &Atomic<u32, Block>,
) {
    if ptx::thread_rank() < threads {
        count.store_add(1, Relaxed);
        barrier.sync();
        met.store(count.load(Relaxed), Relaxed);
    }
}
