//! A `Mutex` of block scope in shared memory. Its fences reach no further than the block.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    kernel, ptx,
    sync::Mutex,
};

/// The threads of each block count themselves, and the last stores the count.
#[kernel]
pub fn count_block(threads: &Atomic<u32>, #[shared] arrived: &Mutex<u32, Block>) {
    let count = arrived.with(|n| {
        *n += 1;
        *n
    });
    if count as usize == ptx::block_dim().count() {
        threads.store(count, Relaxed);
    }
}
