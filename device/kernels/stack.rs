//! A lock-free stack.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::collections::Stack;

/// Every thread replaces the top value by the next number.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn pop_and_push(stack: &Stack<u32>) {
    let _ = stack.push(stack.pop().map_or(0, |top| top + 1));
}
