//! Kernels for the checked build, which ends those that would otherwise wait for ever.

//@ feature: checked

#![no_std]
#![feature(abi_ptx)]
#![expect(clippy::missing_panics_doc, reason = "a trap is how a kernel here fails its check")]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    ptx,
    sync::{Mutex, RwLock, Semaphore},
};

/// Uses each kind of lock as it should be used.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn sound(
    mutexes: &[Mutex<u32>; 3],
    rwlock: &RwLock<u32>,
    semaphore: &Semaphore,
) {
    let own = &mutexes[ptx::grid_thread_rank() / 48 % 2];
    for _ in 0..ptx::opaque(2_u32) {
        own.with(|count| *count += 1);
        assert!(own.with_both(&mutexes[2], |_, count| *count += 1).is_ok());
        rwlock.with_write(|count| *count += 1);
        semaphore.with(|| rwlock.with_read(|_| ()));
    }
}

/// Thread 37 takes the lock twice.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn relock(total: &Mutex<u32>) {
    let add = || total.with(|count| *count += 1); // again
    total.with(|_| (ptx::grid_thread_rank() == 37).then(add)); // first
}

/// Block 1 holds the lock for a second, and then block 0 asks for it.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn hold_too_long(total: &Mutex<u32>, is_held: &Atomic<u32>) {
    let end = ptx::global_timer() + 1_000_000_000;
    let linger = |_: &mut u32| {
        is_held.store(1, Relaxed);
        while ptx::global_timer() < end {}
    };
    if ptx::block_rank() == 1 {
        total.with(linger); // holds
    } else {
        while is_held.load(Relaxed) == 0 {}
        total.with(|count| *count += 1); // waits
    }
}
