//! `Semaphore::with`, which is safe on every target.

#![no_std]

use warplock_device::{kernel, sync::Semaphore};

/// Every thread adds one to `total` while it holds a permit.
///
/// # Safety
///
/// There must be one permit, and `total` must point to a word that nothing else uses.
#[kernel]
pub unsafe fn with_permit(permits: &Semaphore, total: *mut u32) {
    // SAFETY: the only permit guards `total`.
    permits.with(|| unsafe { *total += 1 });
}
