//! A scan of a block: shuffles, one barrier, and a fold over what each warp left.

#![no_std]

use warplock_device::{kernel, memory::Output};

kernel! {
    /// Each thread's element becomes the sum of its block's up to it.
    pub fn scan(numbers: Output<u32>) where threads = 128 {
        group block;

        let own = numbers.first_mut();
        let sum = block.inclusive_scan(own.as_deref().copied().unwrap_or(0), u32::wrapping_add);
        if let Some(own) = own {
            *own = sum;
        }
    }
}
