//! A linked list under a mutex, with its nodes from `malloc`.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::collections::{Heap, List};
use warplock_device::ptx;

/// Every thread appends its number, if the heap has room.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn push_back(list: &List<u32, Heap>) {
    let _ = list.push_back(ptx::thread_idx().x);
}

/// Moves the values to where the host can read them.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn copy_out(list: &List<u32, Heap>, out: &List<u32>) {
    let _ = list.drain_into(out);
}
