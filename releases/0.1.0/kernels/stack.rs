//! A lock-free stack.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::collections::Stack;

/// Every thread takes a value, and gives its node back to the pool.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn pop(stack: &Stack<u32>) {
    stack.pop();
}
