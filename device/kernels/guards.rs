//! The locks that return a guard. Each adds one to `total` in every thread.
//!
//! The winner leaves the wait loop with the lock held, so these need the `YIELD` or `NANOSLEEP` of
//! `sm_70`. For a legacy target they do not compile.

#![no_std]

use warplock_device::{
    kernel,
    sync::{
        RwLock,
        raw::{SpinMutex, TicketMutex, TtasMutex},
    },
};

/// The plain spin lock.
#[kernel]
pub fn spin_guard(total: &SpinMutex<u32>) {
    *total.lock() += 1;
}

/// Test and test-and-set, with backoff.
#[kernel]
pub fn ttas_guard(total: &TtasMutex<u32>) {
    *total.lock() += 1;
}

/// The ticket lock.
#[kernel]
pub fn ticket_guard(total: &TicketMutex<u32>) {
    *total.lock() += 1;
}

/// The reader-writer lock.
#[kernel]
pub fn write_guard(total: &RwLock<u32>) {
    *total.write() += 1;
}
