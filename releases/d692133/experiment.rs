//! A lock made by hand, to experiment on. Change a line, and see what becomes of it:
//!
//! ```text
//! warplock sass experiment.rs
//! warplock check experiment.rs
//! warplock run experiment.rs --kernel experiment --grid 4 --block 64 --arg 'u32[1]' --arg 'u32[1]'
//! ```
//!
//! `warplock_device::sync::Mutex` is the lock to use in earnest.

#![no_std]
#![feature(abi_ptx, asm_experimental_arch)]

use core::{
    arch::asm,
    sync::atomic::Ordering::{Acquire, Release},
};

use warplock_device::ptx::{self, Device};

/// The first thread of each block adds one to `total`.
///
/// # Safety
///
/// Both must point to words of global memory that nothing else uses.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn experiment(lock: *mut u32, total: *mut u32) {
    // Take this test out, and the lanes of a warp contend.
    if ptx::thread_rank() != 0 {
        return;
    }
    // SAFETY: both pointers are valid, and the lock guards `total`.
    unsafe {
        while ptx::atom_cas(lock, 0, 1, Acquire, Device) != 0 {}
        *total += 1;
        ptx::fence(Release, Device);
        asm!("st.volatile.u32 [{lock}], 0;", lock = in(reg64) lock, options(nostack));
    }
}
