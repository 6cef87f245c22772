//! The instructions of `ptx` that no type of the library uses. The host's tests run this file on the test bed too.

#![cfg_attr(target_arch = "nvptx64", no_std)]

use warplock_device::{group::ThreadBlock, kernel, memory::Output, ptx};

#[repr(C, align(16))]
struct Slots([[u32; 4]; 64]);

/// The first warp copies four values for each thread, and the second reads them. `values` is aligned to 16.
#[kernel]
pub fn copies(_: &mut ThreadBlock<64>, mut records: Output<[u32; 16]>, values: &[u32]) {
    let (rank, lane, all) = (ptx::thread_rank(), ptx::lane_id() as usize, u32::MAX);
    let (slots, barrier) = (ptx::shared!(Slots).cast::<[u32; 4]>(), ptx::shared!(u64));
    let (record, value) = (records.first_mut().unwrap(), values[rank as usize]);
    // SAFETY: the addresses are in bounds and aligned, barriers part the writes from the reads, and whole warps
    // make each call.
    unsafe {
        if rank < 32 {
            let (to, from) =
                (slots.add(lane).cast::<u8>(), values[4 * lane..][..4].as_ptr().cast::<u8>());
            ptx::cp_async::<8>(to, from);
            ptx::cp_async::<4>(to.add(8), from.add(8));
            ptx::cp_async_commit_group();
            ptx::cp_async::<4>(to.add(12), from.add(12));
            ptx::cp_async_commit_group();
            ptx::cp_async_wait_group::<0>();
            if ptx::elect(all) {
                ptx::mbarrier_init(barrier, 32);
            }
            ptx::barrier_arrive(3, 64);
        } else {
            ptx::barrier_sync(3, Some(64));
            record[..4].copy_from_slice(&*slots.add(lane));
            let state = ptx::mbarrier_arrive(barrier, 1);
            while !ptx::mbarrier_test_wait(barrier, state) {}
        }
        record[4..10].copy_from_slice(&[
            ptx::barrier_popc(4, None, ptx::elect(all)),
            ptx::redux_and(all, value | 0xff),
            ptx::redux_or(all, value & 0xf0f),
            ptx::redux_xor(all, value),
            ptx::redux_min_signed(all, value.cast_signed()).cast_unsigned(),
            ptx::redux_max_signed(all, value.cast_signed()).cast_unsigned(),
        ]);
        if rank == 0 {
            ptx::mbarrier_inval(barrier);
        }
    }
}

#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90a"))]
/// One warpgroup gives registers to the other, and the first thread copies 16 values to its record in bulk.
#[kernel(blocks_per_sm = 4)]
pub fn bulk(_: &mut ThreadBlock<256>, mut records: Output<[u32; 16]>, values: &[u32]) {
    let (slots, barrier) = (ptx::shared!(Slots).cast::<u8>(), ptx::shared!(u64));
    // SAFETY: each warpgroup makes one call, and the two are within the pool. The buffers are aligned to 16.
    unsafe {
        if ptx::thread_rank() < 128 {
            ptx::setmaxnreg_dec::<40>();
        } else {
            ptx::setmaxnreg_inc::<80>();
        }
        if ptx::thread_rank() == 0 {
            ptx::mbarrier_init(barrier, 1);
            ptx::fence_proxy_async();
            let state = ptx::mbarrier_arrive_expect_tx(barrier, 64 + 16);
            ptx::cp_async_bulk_load(slots, values[..16].as_ptr().cast(), 64, barrier);
            ptx::mbarrier_complete_tx(barrier, 16);
            while !ptx::mbarrier_try_wait(barrier, state) {}
            ptx::cp_async_bulk_store(records.first_mut().unwrap().as_mut_ptr().cast(), slots, 64);
            ptx::cp_async_bulk_commit_group();
            ptx::cp_async_bulk_wait_group::<0>();
        }
    }
}
