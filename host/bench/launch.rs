//! The kernel of the `launch/…` workload, for both sides.

#![no_std]

use warplock_device::kernel;

/// Does nothing.
#[kernel]
pub fn empty() {}
