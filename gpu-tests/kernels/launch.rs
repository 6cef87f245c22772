//! Kernels for testing the launcher. Each ends by itself, whatever the host does.

#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::Ordering::Relaxed;

use warplock_device::ptx::{self, Device};

/// Takes one parameter of each kind.
///
/// # Safety
///
/// `out` must have room for as many elements as `values`.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scale(values: &[u32], factor: u8, out: *mut u64) {
    let index = ptx::thread_idx().x as usize;
    if let Some(&value) = values.get(index) {
        // SAFETY: the index is below the length, and is this thread's alone.
        unsafe { *out.add(index) = u64::from(value) * u64::from(factor) };
    }
}

/// Sets `words[1]` to 1, and waits until `words[0]` is `wanted`, for at most `limit_ms`. Then sets
/// `words[1]` to 2 if it was, and to 3 if time ran out.
///
/// # Safety
///
/// `words` must point to two.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wait(words: *mut u32, wanted: u32, limit_ms: u32) {
    let end = ptx::global_timer() + u64::from(limit_ms) * 1_000_000;
    // SAFETY: both words are valid.
    unsafe {
        ptx::st(words.add(1), 1, Relaxed, Device);
        while ptx::global_timer() < end {
            if ptx::ld(words, Relaxed, Device) == wanted {
                return ptx::st(words.add(1), 2, Relaxed, Device);
            }
        }
        ptx::st(words.add(1), 3, Relaxed, Device);
    }
}

/// Asks the heap for `bytes`. The address is stored, or the compiler would drop the call.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn allocate(bytes: usize, address: &mut *mut u8) {
    *address = ptx::malloc(bytes);
}

/// Traps.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn fail() {
    ptx::trap();
}
