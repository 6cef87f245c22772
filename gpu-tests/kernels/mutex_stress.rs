//! `Mutex::with` from lanes that diverge, in launches of any shape.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    ptx,
    sync::Mutex,
};

fn mix(value: u32) -> u32 {
    let value = (value ^ (value >> 16)).wrapping_mul(0x7feb_352d);
    let value = (value ^ (value >> 15)).wrapping_mul(0x846c_a68b);
    value ^ (value >> 16)
}

/// Counts in the value's first and last words, and in the word of `beside` that goes with the lock.
/// `totals` gets the number of critical sections, and the sum of the counts that they returned.
///
/// `together` is the base-2 logarithm of how many neighbouring threads pick the same lock. Each bit of
/// `divergence` switches on one way for lanes to part.
#[inline(always)]
unsafe fn stress<const WORDS: usize>(
    locks: &[Mutex<[u64; WORDS]>],
    beside: *mut u64,
    totals: &[Atomic<u64>; 2],
    [seed, rounds, together, divergence]: [u32; 4],
) {
    let thread = ptx::grid_thread_rank() as u32;
    let (mut sections, mut returned) = (0, 0);
    for round in 0..rounds {
        let salt = mix(seed.wrapping_add(round));
        let dice = mix(thread ^ !salt);
        let rolls = |way: u32| divergence >> way & 1 == 1 && dice >> way & 1 == 1;
        if rolls(0) {
            continue;
        }
        let index = (mix((thread >> together) ^ salt) % locks.len() as u32) as usize;
        let count = |words: &mut [u64; WORDS]| {
            let before = words[0];
            // A way out of the closure, which must not upset where lanes reconverge.
            assert!(before < 1 << 40);
            if rolls(1) {
                for _ in 0..dice >> 28 {
                    let _ = ptx::opaque(ptx::clock());
                }
            }
            words[0] = before + 1;
            words[WORDS - 1] += words[0];
            // SAFETY: there is a word for each lock, which guards it.
            unsafe { *beside.add(index) += 1 };
            words[0]
        };
        // Two calls, so that one warp waits for a lock at two places.
        returned += if rolls(2) {
            locks[index].with(|words| !count(words)) ^ u64::MAX
        } else {
            locks[index].with(count)
        };
        sections += 1;
    }
    totals[0].fetch_add(sections, Relaxed);
    totals[1].fetch_add(returned, Relaxed);
}

/// A value that fits registers.
///
/// # Safety
///
/// `beside` must point to as many words as there are locks.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn narrow(
    locks: &[Mutex<[u64; 2]>],
    beside: *mut u64,
    totals: &[Atomic<u64>; 2],
    plan: &[u32; 4],
) {
    // SAFETY: the caller's promise is the same.
    unsafe { stress(locks, beside, totals, *plan) }
}

/// A value that does not.
///
/// # Safety
///
/// As for `narrow`.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wide(
    locks: &[Mutex<[u64; 6]>],
    beside: *mut u64,
    totals: &[Atomic<u64>; 2],
    plan: &[u32; 4],
) {
    // SAFETY: the caller's promise is the same.
    unsafe { stress(locks, beside, totals, *plan) }
}
