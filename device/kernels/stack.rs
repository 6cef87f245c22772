//! A stack, whose pushes and pops take turns in batches.

#![no_std]

use warplock_device::{collections::Stack, kernel};

/// Every thread takes a value, if there is one.
#[kernel]
pub fn pop(stack: &Stack<u32>) {
    stack.pop();
}
