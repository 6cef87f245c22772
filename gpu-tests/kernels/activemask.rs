//! The kernel of `tests/gpu/activemask.rs`.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    ptx,
};

/// In each round a thread follows a chain of links, which splits its warp, and then draws a number
/// through the lowest lane that is with it. It counts the times that it got nothing from that lane.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn draw(
    links: &[Atomic<u32>],
    next: &[Atomic<u64>],
    rounds: u32,
    misses: &Atomic<u32>,
) {
    let Some(next) = next.first() else { return };
    for round in 0..rounds {
        let mut link = (ptx::grid_thread_rank() as u32 * rounds + round) % links.len() as u32;
        loop {
            // SAFETY: the host's links all lead to others.
            link = unsafe { links.get_unchecked(link as usize) }.load(Relaxed);
            if link.is_multiple_of(2) {
                break;
            }
        }
        let lanes = ptx::activemask();
        // SAFETY: these lanes are here together.
        let count = unsafe { ptx::vote_ballot(lanes, true) }.count_ones();
        let mut first = 0;
        if ptx::opaque(lanes & ptx::lanemask_lt() == 0) {
            // SAFETY: it is an atomic in global memory. `fetch_add` would bring shuffles of its own.
            first = unsafe { ptx::atom_add(next.as_ptr(), count.into(), Relaxed, ptx::Device) };
        }
        // SAFETY: these lanes were together, and all come here.
        let first = unsafe {
            ptx::sync_warp(lanes);
            ptx::shfl_idx(lanes, first, lanes.trailing_zeros())
        };
        if first == 0 {
            misses.store_add(1, Relaxed);
        }
    }
}
