//! A hash map with a lock for each bucket.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::collections::HashMap;

/// Every thread adds one to the value of `key`, if it has one.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn update(counts: &HashMap<u32, u32>, key: u32) {
    counts.update(&key, |count| *count += 1);
}
