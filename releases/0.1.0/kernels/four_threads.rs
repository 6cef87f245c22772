//! Four threads of a block take the textbook lock, and two of them share a warp.
//!
//! Threads 10 and 80 are alone in their warps. From PTX below `sm_70`, whichever of 33 and 57 wins the
//! lock waits at the end of the loop for the other, so neither ever prints that it has the lock. Threads
//! 10 and 80 get through, unless that warp takes the lock before they do.

#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::Ordering::{Acquire, Release};

use warplock_device::ptx::{self, Device};

/// Each of the four sets its own word of `through` while it holds the lock.
///
/// # Safety
///
/// Both must point to global memory that nothing else uses.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn four_threads(lock: *mut u32, through: *mut [u32; 1024]) {
    let thread = ptx::thread_idx().x;
    if !matches!(thread, 10 | 33 | 57 | 80) {
        return;
    }
    ptx::print!("thread %u wants the lock\n", thread);
    // SAFETY: both pointers are valid, and the lock guards `through`.
    unsafe {
        while ptx::atom_cas(lock, 0, 1, Acquire, Device) != 0 {}
        ptx::print!("thread %u has the lock\n", thread);
        (*through)[thread as usize] = 1;
        ptx::atom_exch(lock, 0, Release, Device);
    }
}
