//! The critical section inside the loop, in a form that survives the compiler.
//!
//! The exit test goes through an empty `asm!`, so rustc cannot tell that the loop ends after the critical
//! section, and leaves that where it is. The winner releases the lock before it waits for its warp.
//! Compare `in_loop.rs`, which differs in that one call.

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
pub unsafe extern "ptx-kernel" fn in_loop_opaque(lock: *mut u32, total: *mut u32) {
    let mut waiting = true;
    while ptx::opaque(waiting) {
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
