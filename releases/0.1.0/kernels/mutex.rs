//! `Mutex::with`, which is safe on every target.
//!
//! The closure runs inside the wait loop, so no lane leaves that with the lock held. From `sm_70` on, the
//! lanes of a warp take the lock once and have their turns within it.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::sync::Mutex;

/// Every thread adds one to `total`.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn count(total: &Mutex<u32>) {
    total.with(|n| *n += 1);
}
