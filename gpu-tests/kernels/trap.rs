//! Kernels that end in an exception.
#![no_std]

use warplock_device::{kernel, memory::Output};

/// The last thread reads past the end of `prices`. Other lines can panic too, and do not.
#[kernel]
pub fn gains(mut out: Output<u32>, prices: &[u32], amounts: &[u32]) {
    for (day, out) in out.iter_mut() {
        let today = prices[day];
        let amount = amounts[day];
        let tomorrow = prices[day + 1];
        assert!(tomorrow >= today);
        *out = (tomorrow - today) * amount;
    }
}
