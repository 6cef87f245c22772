//! A bounded queue, through the forms that never wait.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::collections::Queue;

/// Every thread moves the front value to the back.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn rotate(queue: &Queue<u32>) {
    if let Some(value) = queue.try_pop() {
        let _ = queue.try_push(value);
    }
}
