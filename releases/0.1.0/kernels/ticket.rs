//! A ticket lock: draw a number, and wait until it is served.
//!
//! It is fair, and its wait is a load and not an atomic. Neither helps from PTX below `sm_70`: the lane
//! whose turn it is waits at the end of the loop for lanes whose turn comes after its own.

#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use warplock_device::ptx::{self, Device};

/// Every thread adds one to `total`.
///
/// # Safety
///
/// All three must point to words of global memory that nothing else uses.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ticket(next: *mut u32, serving: *mut u32, total: *mut u32) {
    // SAFETY: the pointers are valid, and the lock guards `total`.
    unsafe {
        let ticket = ptx::atom_add(next, 1, Relaxed, Device);
        while ptx::ld(serving, Acquire, Device) != ticket {}
        *total += 1;
        ptx::st(serving, ticket.wrapping_add(1), Release, Device);
    }
}
