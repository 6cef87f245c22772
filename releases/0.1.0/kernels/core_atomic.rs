//! A lock on `core::sync::atomic`, which is correct on a CPU and loses updates on a GPU.
//!
//! Rust 1.95 drops the ordering of `swap` and `fetch_*` on this target (rust-lang/rust#136480), so the
//! machine code is that of `no_fence.rs`. One thread of each block takes part, so no warp can deadlock.

#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

use warplock_device::ptx;

/// The first thread of each block adds one to `total`.
///
/// # Safety
///
/// `total` must point to a word of global memory that nothing else uses.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn core_atomic(lock: &AtomicU32, total: *mut u32) {
    if ptx::thread_idx().x != 0 {
        return;
    }
    while lock.swap(1, Acquire) != 0 {}
    // SAFETY: the pointer is valid, and by Rust's rules the lock guards it.
    unsafe { *total += 1 };
    lock.swap(0, Release);
}
