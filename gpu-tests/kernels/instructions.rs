//! The instructions of `ptx` that have no test in `atomic_operations.rs`.
//!
//! The host's tests include this file, to hold the CPU test bed to what a GPU does.

#![cfg_attr(target_arch = "nvptx64", no_std, feature(abi_ptx))]

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    kernel, ptx,
};

/// What one thread saw. The last five need `sm_80`.
pub type Record = [Atomic<u32>; 24];

/// Each block is a whole number of warps.
#[kernel]
pub fn record(records: &[Record], #[shared] ranks: &Atomic<u32, Block>) {
    let (all, lane) = (u32::MAX, ptx::lane_id());
    let value = ptx::thread_rank() * 7 % 11;
    let note = |first: usize, seen: &[u32]| {
        for (slot, &seen) in records[ptx::grid_thread_rank()][first..].iter().zip(seen) {
            slot.store(seen, Relaxed);
        }
    };
    ranks.store_add(ptx::thread_rank(), Relaxed);
    // SAFETY: all lanes of every warp make each call.
    unsafe {
        ptx::sync_threads();
        ptx::sync_warp(all);
        let (byte, long) = ptx::shfl_idx(all, (lane as u8, u64::from(lane) << 32), lane * 5);
        note(
            0,
            &[
                ranks.load(Relaxed),
                ptx::thread_idx().y,
                ptx::block_idx().y,
                lane,
                ptx::lanemask_eq(),
                ptx::lanemask_lt(),
                ptx::lanemask_le(),
                ptx::lanemask_gt(),
                ptx::lanemask_ge(),
                ptx::vote_ballot(all, value < 4),
                ptx::vote_all(all, value < 11).into(),
                ptx::vote_all(all, value < 10).into(),
                ptx::vote_any(all, value > 9).into(),
                ptx::vote_any(all, value > 10).into(),
                byte.into(),
                (long >> 32) as u32,
                ptx::shfl_up(all, value, 3),
                ptx::shfl_down(all, value, 5),
                ptx::shfl_bfly(all, value, 9),
            ],
        );
        #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_80"))]
        note(
            19,
            &[
                ptx::match_any(all, u64::from(value) << 32),
                ptx::match_all(all, value) ^ ptx::match_all(all, 1_u32) >> 1,
                ptx::redux_add(all, value),
                ptx::redux_min(all, value + 1),
                ptx::redux_max(all, value),
            ],
        );
    }
}

#[cfg(target_arch = "nvptx64")]
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn greet(small: i8, large: u64) {
    ptx::print!("%d, %llx, %u, %.2f, 100%%\n", small, large, ptx::block_dim().x, 0.25_f32);
}
