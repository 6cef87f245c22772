//! `RwLock`'s closure forms, which are safe on every target.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    kernel,
    sync::RwLock,
};

/// Every thread copies `total` to `seen`.
#[kernel]
pub fn with_read(total: &RwLock<u32>, seen: &Atomic<u32>) {
    seen.store(total.with_read(|n| *n), Relaxed);
}

/// Every thread adds one to `total`.
#[kernel]
pub fn with_write(total: &RwLock<u32>) {
    total.with_write(|n| *n += 1);
}
