//! A linked list under a mutex, with its nodes in a pool.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{collections::List, ptx};

/// Every thread appends its number, if there is room.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn push_back(list: &List<u32>) {
    let _ = list.push_back(ptx::thread_idx().x);
}
