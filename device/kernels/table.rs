//! A lock-free table, alone and behind a cache in shared memory.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::collections::{Set, Table, table::Cache};
use warplock_device::{atomic::Sum, kernel, ptx};

/// Every thread adds a key of 16 bytes, which takes two compare-and-swaps.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn insert(seen: &Set<[u64; 2]>, high: u64) {
    let _ = seen.insert([ptx::thread_rank().into(), high]);
}

kernel! {
    /// Counts the rows of each key.
    pub fn count(keys: &[u32], counts: &Table<u32, Sum<u32>>) {
        shared cache: Cache<Sum<u32>, 256> => counts;

        for index in ptx::grid_stride(keys.len()) {
            let _ = cache.merge(keys[index], Sum::new(1));
        }
    }
}
