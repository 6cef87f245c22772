//! Our side of the `reduce/…`, `scan/…` and `block-barrier/…` workloads. `groups.cu` has the peers.

#![no_std]

use core::ops::Add;

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    group::ThreadBlock,
    kernel,
    memory::Output,
    sync::Participant,
};

macro_rules! repeat {
    ($name:ident: $T:ty, $threads:literal, $collective:expr) => {
        /// In each round a thread's number is one more, and it adds up what it gets.
        #[kernel]
        pub fn $name(block: &mut ThreadBlock<$threads>, mut sums: Output<u32>, rounds: u32) {
            let collective: fn(&mut ThreadBlock<$threads>, $T) -> Option<$T> = $collective;
            let (mut number, mut sum) = ((block.rank() % 16) as $T, 0 as $T);
            let mut round = || {
                if let Some(result) = collective(block, number) {
                    sum += result;
                }
                number += 1 as $T;
            };
            // Two at a time, as the peers go.
            for _ in 0..rounds / 2 {
                round();
                round();
            }
            *sums.first_mut().unwrap() = sum as u32;
        }
    };
}

macro_rules! collectives {
    ($($T:ty, $threads:literal: $reduce:ident $group_reduce:ident $scan:ident $group_scan:ident;)*) => {$(
        repeat!($reduce: $T, $threads, |block, own| block.raking::<$threads>().sum(own));
        repeat!($group_reduce: $T, $threads, |block, own| Some(block.sum(own)).filter(|_| block.rank() == 0));
        repeat!($scan: $T, $threads, |block, own| Some(block.raking::<$threads>().inclusive_scan(own, Add::add)));
        repeat!($group_scan: $T, $threads, |block, own| Some(block.inclusive_scan(own, Add::add)));
    )*};
}

collectives! {
    u32, 256: reduce_u32_256 reduce_u32_256_warps scan_u32_256 scan_u32_256_warps;
    u32, 1024: reduce_u32_1024 reduce_u32_1024_warps scan_u32_1024 scan_u32_1024_warps;
    f32, 128: reduce_f32_128 reduce_f32_128_warps scan_f32_128 scan_f32_128_warps;
    f32, 256: reduce_f32_256 reduce_f32_256_warps scan_f32_256 scan_f32_256_warps;
    f64, 256: reduce_f64_256 reduce_f64_256_warps scan_f64_256 scan_f64_256_warps;
}

macro_rules! rotations {
    ($($name:ident: $threads:literal;)*) => {$(
        /// In each round, every thread takes the word that a thread of the next warp had, and adds one.
        #[kernel]
        pub fn $name(
            block: &mut ThreadBlock<$threads>,
            mut sums: Output<u32>,
            rounds: u32,
            #[shared] mut barrier: Participant,
            #[shared] words: &[[Atomic<u32, Block>; $threads]; 2],
        ) {
            let (rank, mut word) = (block.rank() as usize, block.rank());
            for round in 0..rounds {
                let words = &words[round as usize % 2];
                words[rank].store(word + 1, Relaxed);
                barrier.sync();
                word = words[(rank + 32) % $threads].load(Relaxed);
            }
            *sums.first_mut().unwrap() = word;
        }
    )*};
}

rotations! {
    rotate_128: 128;
    rotate_1024: 1024;
}
