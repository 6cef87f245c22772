//! A lock-free stack.

#![no_std]

use warplock_device::{collections::Stack, kernel};

/// Every thread takes a value, and gives its node back to the pool.
#[kernel]
pub fn pop(stack: &Stack<u32>) {
    stack.pop();
}
