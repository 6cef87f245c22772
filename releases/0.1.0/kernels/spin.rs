//! The textbook lock: spin on a compare-and-swap, update, release.
//!
//! From PTX below `sm_70` it deadlocks as soon as two lanes of a warp contend. The winner waits at the
//! end of the loop for the rest of its warp, and they wait for its lock. From `sm_70` on, the loop has a
//! `YIELD`, which lets the winner go on alone.

#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::Ordering::{Acquire, Release};

use warplock_device::ptx::{self, Device};

/// Every thread adds one to `total`.
///
/// # Safety
///
/// Both must point to words of global memory that nothing else uses.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn spin(lock: *mut u32, total: *mut u32) {
    // SAFETY: both pointers are valid, and the lock guards `total`.
    unsafe {
        while ptx::atom_cas(lock, 0, 1, Acquire, Device) != 0 {}
        *total += 1;
        ptx::atom_exch(lock, 0, Release, Device);
    }
}
