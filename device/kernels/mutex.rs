//! `Mutex::with`, which is safe on every target.
//!
//! The closure runs inside the wait loop, so no lane leaves that with the lock held. From `sm_70` on, the
//! lanes of a warp take the lock once and have their turns within it.

#![no_std]

use warplock_device::{kernel, sync::Mutex};

/// Every thread adds one to `total`.
#[kernel]
pub fn count(total: &Mutex<u32>) {
    total.with(|n| *n += 1);
}
