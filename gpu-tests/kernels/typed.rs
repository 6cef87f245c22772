//! Kernels for testing typed launches, and the end of a kernel. The host's tests run this file on the test bed too.

#![cfg_attr(target_arch = "nvptx64", no_std)]

use warplock_device::{
    Portable,
    atomic::{Atomic, Number, Ordering::Relaxed, Sum},
    collections::{Table, table::Cache},
    group::ThreadBlock,
    kernel,
    memory::OutputRows,
    ptx,
    sync::Mutex,
};
#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
use warplock_device::{atomic::Cluster, memory::Distributed};

/// A value with padding in it.
#[derive(Clone, Copy, Debug, Portable)]
#[repr(C)]
pub struct Step {
    /// How often.
    pub times: u8,
    /// How far.
    pub length: u64,
}

/// Each thread takes the step in both totals.
#[kernel]
pub fn walk(totals: &[Mutex<u64>; 2], step: Step) {
    for total in totals {
        total.with(|total| *total += u64::from(step.times) * step.length);
    }
}

/// Adds the numbers up, in blocks of `SIDE` × `SIDE` × 2.
#[kernel(instances(total_f32<f32, 4>, total_u64<u64, { 1 + 2 }>), blocks_per_sm = SIDE / 2)]
pub fn total<T: Number, const SIDE: u32>(
    block: &mut ThreadBlock<SIDE, SIDE, 2>,
    total: &Atomic<T>,
    numbers: &[T],
) {
    let Some(&own) = numbers.get(ptx::grid_thread_rank()) else { return };
    let sum = block.sum(own);
    if block.rank() == 0 {
        total.store_add(sum, Relaxed);
    }
}

/// Makes each element its row's number.
#[kernel(max_threads = 2 * 32)]
pub fn number_rows(mut rows: OutputRows<usize>) {
    for (row, elements) in rows.iter_mut() {
        elements.for_each(|(_, element)| *element = row);
    }
}

/// The threads below `first` return, and the others each add their number under one key.
#[kernel]
pub fn count_cached(
    block: &mut ThreadBlock,
    counts: &Table<u32, Sum<u32>>,
    first: u32,
    #[shared(of = counts)] cache: Cache<u32, Sum<u32>, 64>,
) {
    if block.rank() >= first {
        let _ = cache.merge(7, Sum::new(block.sum(1)));
    }
}

/// The same, in the first block of a cluster.
#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
#[kernel(cluster = 2)]
pub fn count_distributed(
    block: &mut ThreadBlock,
    most: &Atomic<u32>,
    first: u32,
    #[shared] count: &Distributed<Atomic<u32, Cluster>>,
) {
    if block.rank() >= first {
        let threads = block.sum(1);
        most.store_max(count.of(0).fetch_add(threads, Relaxed) + threads, Relaxed);
    }
}
