//! Scenario: operations that people build from compare-and-swap, and four ways in which they go wrong.
//!
//! Each broken kernel is followed by its mended twin. See `docs/scenarios.md`.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{
        Atomic, Device,
        Ordering::{Acquire, Relaxed, Release},
        PackedArray,
    },
    ptx,
    sync::Mutex,
};

/// −1, −2, −3 and so on.
#[inline(always)]
fn negative_value() -> f32 {
    -1.0 - ptx::thread_idx().x as f32
}

/// Floats are ordered as their bits are only while they are positive. Among negative ones this finds the
/// minimum.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn max_by_int(max: &Atomic<i32>) {
    max.fetch_max(negative_value().to_bits().cast_signed(), Relaxed);
}

/// The library's maximum, which is right for either sign.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn max_mended(max: &Atomic<f32>) {
    max.fetch_max(negative_value(), Relaxed);
}

/// The loop ends when two floats are equal, and a NaN is equal to nothing.
///
/// # Safety
///
/// `product` must point to global memory.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn multiply_until_equal(product: *mut u32, factor: f32) {
    // SAFETY: the pointer is valid.
    unsafe {
        let mut expected = f32::from_bits(ptx::ld(product, Relaxed, Device));
        loop {
            let new = (expected * factor).to_bits();
            let seen =
                f32::from_bits(ptx::atom_cas(product, expected.to_bits(), new, Relaxed, Device));
            if seen == expected {
                return;
            }
            expected = seen;
        }
    }
}

/// The library's product, whose loop compares bits and so ends on NaN.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn multiply_mended(product: &Atomic<f32>, factor: f32) {
    product.fetch_mul(factor, Relaxed);
}

/// There is no compare-and-swap of a byte, so this gives a byte's address to that of a word.
///
/// # Safety
///
/// No call is sound: this kernel is to fail.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn claim_misaligned(flags: *mut u8) {
    // SAFETY: the address is in bounds. That it is not aligned is the fault on show.
    unsafe {
        ptx::atom_cas(flags.add(ptx::thread_idx().x as usize).cast::<u32>(), 0, 1, Relaxed, Device)
    };
}

/// Packed bytes, each changed through the aligned word around it.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn claim_mended(flags: &PackedArray<u8, 32>) {
    _ = flags[ptx::thread_idx().x as usize].compare_exchange(0, 1, Relaxed, Relaxed);
}

/// The holder waits at the barrier for threads that wait for its lock.
///
/// # Safety
///
/// Both must point to words of global memory that nothing else uses.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn barrier_while_held(lock: *mut u32, total: *mut u32) {
    // SAFETY: the pointers are valid. That not all threads can reach the barrier is the fault on show.
    unsafe {
        while ptx::atom_cas(lock, 0, 1, Acquire, Device) != 0 {}
        *total += 1;
        ptx::sync_threads();
        ptx::atom_exch(lock, 0, Release, Device);
    }
}

/// The barrier comes after the lock is given back.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn barrier_mended(total: &Mutex<u32>) {
    total.with(|total| *total += 1);
    // SAFETY: every thread of the block gets here.
    unsafe { ptx::sync_threads() };
}
