//! Our side of the atomic workloads. `atomics.cu` has the peers.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed, PackedAtomic},
    kernel, ptx,
};

fn hash(step: u32) -> u32 {
    let mixed = step.wrapping_mul(0x9e37_79b1);
    let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b);
    mixed ^ (mixed >> 13)
}

/// Calls `operation` with each of this thread's steps. `sink` keeps its results from being dropped.
#[inline(always)]
fn each_step(rounds: u32, sink: &Atomic<u32>, operation: impl Fn(u32) -> u32) {
    let threads = ptx::grid_dim().x * ptx::block_dim().x;
    let thread = ptx::block_idx().x * ptx::block_dim().x + ptx::thread_idx().x;
    let (mut round, mut results) = (0, 0);
    while round < rounds {
        results ^= operation(round * threads + thread);
        // Neither side unrolls.
        round = ptx::opaque(round + 1);
    }
    if results == 0xdead_beef {
        sink.store(results, Relaxed);
    }
}

macro_rules! kernels {
    ($($name:ident: |$word:ident: &$Word:ty, $step:pat_param| $operation:expr;)*) => {$(
        /// # Safety
        ///
        /// `words` must point to `mask + 1` of them.
        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn $name(words: *const $Word, mask: u32, rounds: u32, sink: &Atomic<u32>) {
            each_step(rounds, sink, |step| {
                // SAFETY: the index is at most `mask`.
                let ($word, $step) = (unsafe { &*words.add((hash(step) & mask) as usize) }, step);
                $operation
            });
        }
    )*};
}

kernels! {
    saturate_u32: |word: &Atomic<u32>, _| word.fetch_saturating_add(1, Relaxed);
    update_u32: |word: &Atomic<u32>, _| word.update(Relaxed, Relaxed, |old| old.saturating_add(1));
    add_u32: |word: &Atomic<u32>, _| word.fetch_add(1, Relaxed);
    add_f32: |word: &Atomic<f32>, _| word.fetch_add(1.0, Relaxed).to_bits();
    claim_u64: |word: &Atomic<u64>, _| word.compare_exchange(0, 1, Relaxed, Relaxed).is_ok().into();
    add_u8: |byte: &PackedAtomic<u8>, _| byte.fetch_add(1, Relaxed).into();
    max_f32: |word: &Atomic<f32>, step| word.fetch_max(hash(!step).cast_signed() as f32, Relaxed).to_bits();
    rise_f32: |word: &Atomic<f32>, step| word.fetch_max(step as f32, Relaxed).to_bits();
    mul_f64: |word: &Atomic<f64>, step| {
        word.fetch_mul(1.000_001_f64.copysign(hash(!step).cast_signed().into()), Relaxed).to_bits() as u32
    };
}

/// Counts in shared memory, and then adds the block's counts to `words`.
#[kernel]
pub fn saturate_shared(
    words: &[Atomic<u32>; 256],
    mask: u32,
    rounds: u32,
    sink: &Atomic<u32>,
    #[shared] counts: &[Atomic<u32, Block>; 256],
) {
    each_step(rounds, sink, |step| {
        counts[(hash(step) & mask) as usize % 256].fetch_saturating_add(1, Relaxed)
    });
    // SAFETY: every thread gets here.
    unsafe { ptx::sync_threads() };
    let thread = ptx::thread_idx().x as usize % 256;
    words[thread].store_add(counts[thread].load(Relaxed), Relaxed);
}
