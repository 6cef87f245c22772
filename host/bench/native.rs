//! Our side of the `native/…` workloads. `native.cu` has the peers.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    ptx,
};

/// # Safety
///
/// `words` must point to `mask + 1` of them.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn add_u32(words: *const Atomic<u32>, mask: u32, rounds: u32) {
    let thread = ptx::block_idx().x * ptx::block_dim().x + ptx::thread_idx().x;
    for round in 0..rounds {
        // SAFETY: the index is at most `mask`.
        unsafe { &*words.add(((thread + round) & mask) as usize) }.fetch_add(1, Relaxed);
    }
}
