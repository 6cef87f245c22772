//! Our side of the `barrier/…` workloads. `barrier.cu` has the peer.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{ptx, sync::GridBarrier};

/// In each round, every block takes its neighbour's word of the round before, and adds one.
///
/// # Safety
///
/// The launch is cooperative, in one dimension, and there are two words for each block.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rotate(barrier: &GridBarrier, words: *mut u32, rounds: u32) {
    let block = ptx::block_idx().x;
    let neighbour = if block == 0 { ptx::grid_dim().x } else { block } - 1;
    for round in 0..rounds {
        // SAFETY: a round reads one word of each pair and writes the other, and every thread waits.
        unsafe {
            if ptx::thread_idx().x == 0 {
                let theirs = *words.add((2 * neighbour + round % 2) as usize);
                *words.add((2 * block + 1 - round % 2) as usize) = theirs + 1;
            }
            barrier.wait();
        }
    }
}
