//! Scenario: one byte of a word is to be incremented, stopping at 255, with a 32-bit compare-and-swap.
//!
//! Every thread adds one to the byte at `index`. See `docs/scenarios.md`.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{Device, Ordering::Relaxed, PackedArray},
    ptx,
};

#[inline(always)]
fn incremented(word: u32, index: u32) -> u32 {
    let shift = 8 * index;
    if (word >> shift) as u8 == u8::MAX { word } else { word + (1 << shift) }
}

/// The first version. A thread that loses the race gives up, and its update is lost.
///
/// # Safety
///
/// `word` must point to global memory.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn no_retry(word: *mut u32, index: u32) {
    // SAFETY: the pointer is valid.
    unsafe {
        let expected = ptx::ld(word, Relaxed, Device);
        ptx::atom_cas(word, expected, incremented(expected, index), Relaxed, Device);
    }
}

/// The second version. A thread that loses retries with the same old value, which never comes back.
///
/// # Safety
///
/// `word` must point to global memory.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stale_expected(word: *mut u32, index: u32) {
    // SAFETY: the pointer is valid.
    unsafe {
        let expected = ptx::ld(word, Relaxed, Device);
        let new = incremented(expected, index);
        while ptx::atom_cas(word, expected, new, Relaxed, Device) != expected {}
    }
}

/// A reconstruction: neither version reaches the 255 that was reported. A correct loop does, when hundreds
/// of threads run it where one was meant to.
///
/// # Safety
///
/// `word` must point to global memory.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn reconstruction(word: *mut u32, index: u32) {
    // SAFETY: the pointer is valid.
    unsafe {
        let mut expected = ptx::ld(word, Relaxed, Device);
        loop {
            let seen = ptx::atom_cas(word, expected, incremented(expected, index), Relaxed, Device);
            if seen == expected {
                return;
            }
            expected = seen;
        }
    }
}

/// The library has the loop, and sees to it that the word is aligned and its other bytes are left alone.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn mended(bytes: &PackedArray<u8, 4>, index: u32) {
    bytes[index as usize].fetch_saturating_add(1, Relaxed);
}
