//! Our side of the `semaphore/…` workloads. `semaphore.cu` has the peer.

#![no_std]
#![feature(abi_ptx)]
#![expect(clippy::missing_panics_doc, reason = "a trap is how a kernel here fails its check")]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    sync::Semaphore,
};

/// Adds the permits to a zeroed semaphore.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn init(semaphore: &Semaphore, permits: u32) {
    semaphore.release(permits);
}

/// Counts the threads that are inside and those that have been, and traps if too many are inside.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn visit(
    semaphore: &Semaphore,
    permits: u32,
    visits: &Atomic<u64>,
    rounds: u32,
) {
    for _ in 0..rounds {
        semaphore.with(|| {
            assert!((visits.fetch_add(1, Relaxed) as u32) < permits);
            // From those inside, in the low half, to those that have been.
            visits.fetch_add((1 << 32) - 1, Relaxed);
        });
    }
}
