//! `GridBarrier`: the first thread of each block waits for the other blocks, between two `bar.sync`.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    kernel,
    sync::GridBarrier,
};

/// Every thread counts itself, waits for all the others, and stores the count that it then sees.
#[kernel]
pub fn meet(barrier: &GridBarrier, arrived: &Atomic<u32>, seen: &Atomic<u32>) {
    arrived.store_add(1, Relaxed);
    // SAFETY: every thread is here, with the kernel's parameter.
    unsafe { barrier.wait() };
    seen.store(arrived.load(Relaxed), Relaxed);
}
