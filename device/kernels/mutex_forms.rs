//! The other ways into a `Mutex`. All are safe on every target.

#![no_std]

use core::time::Duration;

use warplock_device::{group::ThreadBlock, kernel, sync::Mutex};

/// Every thread adds one to `total`, unless it finds the lock taken.
#[kernel]
pub fn try_with(total: &Mutex<u32>) {
    total.try_with(|n| *n += 1);
}

/// Every thread adds one to `total`, unless the lock stays taken for a millisecond.
#[kernel]
pub fn with_timeout(total: &Mutex<u32>) {
    let _ = total.with_timeout(Duration::from_millis(1), |n| *n += 1);
}

/// Every thread moves one from one account to the other.
#[kernel]
pub fn with_both(from: &Mutex<i32>, to: &Mutex<i32>) {
    let _ = from.with_both(to, |from, to| (*from, *to) = (*from - 1, *to + 1));
}

/// Every thread adds one to `total`, and each block takes the lock once.
#[kernel]
pub fn with_block(total: &Mutex<u32>) {
    // SAFETY: every thread is here, with the kernel's parameter.
    unsafe { total.with_block(|n| *n += 1) };
}

/// The same, and one thread adds for its block.
#[kernel]
pub fn delegate(block: &mut ThreadBlock, total: &Mutex<u32>) {
    total.delegate(block, 1, |n, step: u32| *n += step);
}

/// Every thread moves one from the first account to each of the others.
#[kernel]
pub fn with_all(from: &Mutex<i32>, left: &Mutex<i32>, right: &Mutex<i32>) {
    let _ = Mutex::with_all([from, left, right], share);
}

/// The same, unless it finds one of the locks taken.
#[kernel]
pub fn try_with_all(from: &Mutex<i32>, left: &Mutex<i32>, right: &Mutex<i32>) {
    let _ = Mutex::try_with_all([from, left, right], share);
}

fn share([from, left, right]: [&mut i32; 3]) {
    (*from, *left, *right) = (*from - 2, *left + 1, *right + 1);
}
