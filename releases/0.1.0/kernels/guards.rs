//! The locks that return a guard. Each adds one to `total` in every thread.
//!
//! The winner leaves the wait loop with the lock held, so these need the `YIELD` or `NANOSLEEP` of
//! `sm_70`. For a legacy target they do not compile.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::sync::{
    RwLock,
    raw::{SpinMutex, TicketMutex, TtasMutex},
};

/// The plain spin lock.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn spin_guard(total: &SpinMutex<u32>) {
    *total.lock() += 1;
}

/// Test and test-and-set, with backoff.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn ttas_guard(total: &TtasMutex<u32>) {
    *total.lock() += 1;
}

/// The ticket lock.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn ticket_guard(total: &TicketMutex<u32>) {
    *total.lock() += 1;
}

/// The reader-writer lock.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn write_guard(total: &RwLock<u32>) {
    *total.write() += 1;
}
