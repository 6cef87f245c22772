//! Jobs that a block does together: a histogram, a compaction, and two ways to normalise rows.

#![cfg_attr(target_arch = "nvptx64", no_std)]
#![forbid(unsafe_code)]

use core::{array, f32::consts::LOG2_E};

#[cfg(target_arch = "nvptx64")]
use warplock_device::math::Float;
use warplock_device::{
    Portable,
    atomic::{Atomic, Block, Ordering::Relaxed},
    collections::AppendBuffer,
    group::ThreadBlock,
    kernel,
    memory::OutputRows,
    ptx,
};

/// Sixteen bytes, which one instruction loads.
#[derive(Clone, Copy, Debug, Portable)]
#[repr(C, align(16))]
pub struct Bytes(pub [u32; 4]);

/// Counts each value of a byte, first in shared memory.
#[kernel]
pub fn histogram(
    block: &mut ThreadBlock<256>,
    bins: &[Atomic<u32>; 256],
    data: &[Bytes],
    #[shared] own: &[Atomic<u32, Block>; 256],
) {
    for index in ptx::grid_stride(data.len()) {
        let Bytes(words) = data[index];
        for word in words {
            for byte in word.to_le_bytes() {
                own[usize::from(byte)].store_add(1, Relaxed);
            }
        }
    }
    block.sync();
    let bin = block.rank() as usize;
    bins[bin].store_add(own[bin].load(Relaxed), Relaxed);
}

/// How many numbers a block of [`keep_even`] looks at.
pub const NUMBERS_PER_BLOCK: usize = 8 * 256;

/// Keeps the even numbers, with one atomic for each block.
#[kernel]
pub fn keep_even(block: &mut ThreadBlock<256>, kept: &AppendBuffer<u32>, numbers: &[u32]) {
    let first = ptx::block_rank() * NUMBERS_PER_BLOCK + block.rank() as usize;
    let own: [u32; 8] =
        array::from_fn(|turn| numbers.get(first + 256 * turn).copied().unwrap_or(1));
    kept.push_all(block, own.map(|number| number.is_multiple_of(2).then_some(number))).unwrap();
}

/// The softmax of each row, with the hardware's exponential, as attention kernels have it.
#[kernel]
pub fn softmax(block: &mut ThreadBlock<256>, mut out: OutputRows<f32>, input: &[f32]) {
    let width = out.width();
    for (row, out) in out.iter_mut() {
        let row = &input[row * width..][..width];
        let most = block.stride(width).map(|column| row[column]).fold(f32::NEG_INFINITY, f32::max);
        let most = block.reduce(most, f32::max);
        let power = |column: usize| ptx::ex2_approx((row[column] - most) * LOG2_E);
        let own: f32 = block.stride(width).map(power).sum();
        let scale = 1.0 / block.sum(own);
        for (column, out) in out {
            *out = power(column) * scale;
        }
    }
}

/// Gives each row a mean of 0 and a variance of 1.
#[kernel]
pub fn layer_norm(block: &mut ThreadBlock<256>, mut out: OutputRows<f32>, input: &[f32]) {
    let width = out.width();
    for (row, out) in out.iter_mut() {
        let row = &input[row * width..][..width];
        let own: f32 = block.stride(width).map(|column| row[column]).sum();
        let mean = block.sum(own) / width as f32;
        let own: f32 = block.stride(width).map(|column| (row[column] - mean).powi(2)).sum();
        let scale = ptx::rsqrt_approx(block.sum(own) / width as f32 + 1e-5);
        for (column, out) in out {
            *out = (row[column] - mean) * scale;
        }
    }
}
