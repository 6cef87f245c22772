//! A lock without fences.
//!
//! It does keep two threads from being inside at once. But nothing makes the holder drop its
//! multiprocessor's cached copy of the data, or finish its store before the unlock, so it adds to a stale
//! total and updates are lost. One thread of each block takes part, so no warp can deadlock.

#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::Ordering::Relaxed;

use warplock_device::ptx::{self, Device};

/// The first thread of each block adds one to `total`.
///
/// # Safety
///
/// Both must point to words of global memory that nothing else uses, and `total` must not be trusted.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn no_fence(lock: *mut u32, total: *mut u32) {
    if ptx::thread_idx().x != 0 {
        return;
    }
    // SAFETY: both pointers are valid. The race on `total` is the fault on show.
    unsafe {
        while ptx::atom_cas(lock, 0, 1, Relaxed, Device) != 0 {}
        *total += 1;
        ptx::atom_exch(lock, 0, Relaxed, Device);
    }
}
