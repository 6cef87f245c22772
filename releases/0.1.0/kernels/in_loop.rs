//! The usual cure for a warp deadlock, as people write it: the critical section inside the loop.
//!
//! The idea is that the winner releases the lock before it waits for its warp. But rustc sees that the
//! loop always ends after the critical section, and moves that out of the loop. What is left is the plain
//! spin, which deadlocks from PTX below `sm_70`. `in_loop_opaque.rs` has a form that survives.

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
pub unsafe extern "ptx-kernel" fn in_loop(lock: *mut u32, total: *mut u32) {
    let mut waiting = true;
    while waiting {
        // SAFETY: both pointers are valid, and the lock guards `total`.
        unsafe {
            if ptx::atom_cas(lock, 0, 1, Acquire, Device) == 0 {
                *total += 1;
                ptx::atom_exch(lock, 0, Release, Device);
                waiting = false;
            }
        }
    }
}
