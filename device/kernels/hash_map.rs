//! A hash map with a lock for each bucket.

#![no_std]

use warplock_device::{collections::HashMap, kernel};

/// Every thread adds one to the value of `key`, if it has one.
#[kernel]
pub fn update(counts: &HashMap<u32, u32>, key: u32) {
    counts.update(&key, |count| *count += 1);
}
