//! A hash map with a lock for each bucket.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{collections::HashMap, ptx};

/// Every thread adds itself to the count and the sum of one of eight keys.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn upsert(sums: &HashMap<u32, [u64; 2]>) {
    let thread = ptx::thread_idx().x;
    let _ = sums.upsert(thread % 8, [0, 0], |[count, sum]| {
        *count += 1;
        *sum += u64::from(thread);
    });
}
