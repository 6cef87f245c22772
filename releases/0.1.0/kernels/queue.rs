//! A bounded queue, through a form that never waits.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::collections::Queue;

/// Every thread adds `value`, if there is room.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn try_push(queue: &Queue<u32>, value: u32) {
    let _ = queue.try_push(value);
}
