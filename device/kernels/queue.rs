//! A bounded queue, through a form that does not block.

#![no_std]

use warplock_device::{collections::Queue, kernel};

/// Every thread adds `value`, if there is room.
#[kernel]
pub fn try_push(queue: &Queue<u32>, value: u32) {
    let _ = queue.try_push(value);
}
