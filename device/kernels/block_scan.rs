//! A scan of a block: its first warp rakes. Most of the code is for a block some of whose threads have returned.

#![no_std]

use warplock_device::{group::ThreadBlock, kernel, memory::Output};

/// Each thread's element becomes the sum of its block's up to it.
#[kernel]
pub fn scan(block: &mut ThreadBlock<128>, mut numbers: Output<u32>) {
    let own = numbers.first_mut();
    let sum = block.inclusive_scan(own.as_deref().copied().unwrap_or(0), u32::wrapping_add);
    if let Some(own) = own {
        *own = sum;
    }
}
