//! `RwLock`'s closure forms, which are safe on every target.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    sync::RwLock,
};

/// Every thread copies `total` to `seen`.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn with_read(total: &RwLock<u32>, seen: &Atomic<u32>) {
    seen.store(total.with_read(|n| *n), Relaxed);
}

/// Every thread adds one to `total`.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn with_write(total: &RwLock<u32>) {
    total.with_write(|n| *n += 1);
}
