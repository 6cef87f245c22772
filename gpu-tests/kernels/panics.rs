//! Kernels that panic, built so that the host is told why.
//@ feature: panic-report

#![no_std]

use warplock_device::{kernel, memory::Output, ptx};

/// The last thread reads past the end.
#[kernel]
pub fn differences(mut out: Output<u32>, input: &[u32]) {
    for (index, out) in out.iter_mut() {
        let here = input[index];
        let after = input[index + 1]; // past the end
        *out = after - here;
    }
}

/// Every thread but the first panics, with a message that takes much of the stack.
#[kernel]
pub fn complain(number: f64) {
    assert!(ptx::grid_thread_rank() == 0, "{number:.3} is not {:?}", Some(number)); // complains
}
