//! Our side of the `reduce/…`, `scan/…` and `block-barrier/…` workloads. `groups.cu` has the peers.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    kernel,
    memory::Output,
    ptx,
    sync::Barrier,
};

macro_rules! collectives {
    ($($reduce:ident, $scan:ident: $T:ty, $threads:literal;)*) => {$(
        kernel! {
            /// In each round a thread's number is one more. The first adds each total to its word.
            pub fn $reduce(sums: &[Atomic<u32>], rounds: u32) where threads = $threads {
                group block;

                let (mut number, sum) = ((block.rank() % 16) as $T, &sums[ptx::grid_thread_rank()]);
                for _ in 0..rounds {
                    let total = block.sum(number);
                    if block.rank() == 0 {
                        sum.store_add(total as u32, Relaxed);
                    }
                    number += 1 as $T;
                }
            }
        }

        kernel! {
            /// The same numbers. Each thread adds up what it gets.
            pub fn $scan(sums: Output<u32>, rounds: u32) where threads = $threads {
                group block;

                let (mut number, mut sum) = ((block.rank() % 16) as $T, 0 as $T);
                for _ in 0..rounds {
                    sum += block.inclusive_scan(number, |a, b| a + b);
                    number += 1 as $T;
                }
                *sums.first_mut().unwrap() = sum as u32;
            }
        }
    )*};
}

collectives! {
    reduce_u32_256, scan_u32_256: u32, 256;
    reduce_u32_1024, scan_u32_1024: u32, 1024;
    reduce_f32_128, scan_f32_128: f32, 128;
    reduce_f32_256, scan_f32_256: f32, 256;
    reduce_f64_256, scan_f64_256: f64, 256;
}

macro_rules! rotations {
    ($($name:ident: $threads:literal;)*) => {$(
        kernel! {
            /// In each round, every thread takes the word that a thread of the next warp had, and adds one.
            pub fn $name(sums: Output<u32>, rounds: u32) where threads = $threads {
                group block;
                shared barrier: Barrier<Block>;
                shared words: [[Atomic<u32, Block>; $threads]; 2];

                let (rank, mut word) = (block.rank() as usize, block.rank());
                for round in 0..rounds {
                    let words = &words[round as usize % 2];
                    words[rank].store(word + 1, Relaxed);
                    barrier.sync();
                    word = words[(rank + 32) % $threads].load(Relaxed);
                }
                *sums.first_mut().unwrap() = word;
            }
        }
    )*};
}

rotations! {
    rotate_128: 128;
    rotate_1024: 1024;
}
