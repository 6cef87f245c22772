//! A linked list under a mutex, with its nodes in a pool.

#![no_std]

use warplock_device::{collections::List, kernel, ptx};

/// Every thread appends its number, if there is room.
#[kernel]
pub fn push_back(list: &List<u32>) {
    let _ = list.push_back(ptx::thread_idx().x);
}
