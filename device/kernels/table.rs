//! A lock-free table, alone and behind a cache in shared memory.

#![no_std]

use warplock_device::collections::{Set, Table, table::Cache};
use warplock_device::{atomic::Sum, kernel, ptx};

/// Every thread adds a key of 16 bytes, which takes two compare-and-swaps.
#[kernel]
pub fn insert(seen: &Set<[u64; 2]>, high: u64) {
    let _ = seen.insert([ptx::thread_rank().into(), high]);
}

/// Counts the rows of each key.
#[kernel]
pub fn count(
    keys: &[u32],
    counts: &Table<u32, Sum<u32>>,
    #[shared(of = counts)] cache: Cache<u32, Sum<u32>, 256>,
) {
    for index in ptx::grid_stride(keys.len()) {
        let _ = cache.merge(keys[index], Sum::new(1));
    }
}
