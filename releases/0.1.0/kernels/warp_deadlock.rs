//! Scenario: two threads of one warp never get a lock that two others get.
//!
//! Of a block of 1024 threads, 10, 33, 57 and 80 print, take a lock and print again. See
//! `docs/scenarios.md`.

#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::Ordering::{Acquire, Release};

use warplock_device::{
    ptx::{self, Device},
    sync::Mutex,
};

/// This thread's index, if it is one of the four.
#[inline(always)]
fn contender() -> Option<u32> {
    let thread = ptx::thread_idx().x;
    if !matches!(thread, 10 | 33 | 57 | 80) {
        return None;
    }
    ptx::print!("thread %u wants the lock\n", thread);
    Some(thread)
}

#[inline(always)]
fn get_through(thread: u32, through: &mut [u32; 1024]) {
    ptx::print!("thread %u has the lock\n", thread);
    through[thread as usize] = 1;
}

/// From PTX below `sm_70`, the winner among 33 and 57 waits after the loop for the loser.
///
/// # Safety
///
/// Both must point to global memory that nothing else uses.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn spin(lock: *mut u32, through: *mut [u32; 1024]) {
    let Some(thread) = contender() else { return };
    // SAFETY: both pointers are valid, and the lock guards `through`.
    unsafe {
        while ptx::atom_cas(lock, 0, 1, Acquire, Device) != 0 {}
        get_through(thread, &mut *through);
        ptx::atom_exch(lock, 0, Release, Device);
    }
}

/// `with` releases the lock before the lanes of a warp meet again, on every target.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn mended(through: &Mutex<[u32; 1024]>) {
    let Some(thread) = contender() else { return };
    through.with(|through| get_through(thread, through));
}
