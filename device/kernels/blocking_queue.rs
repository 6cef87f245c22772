//! A bounded queue, through the forms that wait. They are a compile error on a legacy target.

#![no_std]

use warplock_device::{collections::Queue, kernel, ptx};

/// Even threads each push a value, and odd ones each pop one. The block's size must be even.
#[kernel]
pub fn hand_over(queue: &Queue<u32>) {
    let thread = ptx::thread_idx().x;
    if thread.is_multiple_of(2) {
        queue.push(thread);
    } else {
        queue.pop();
    }
}
