//! The shared memory of a cluster. The host's tests run this file on the test bed too.

#![cfg_attr(target_arch = "nvptx64", no_std)]

use warplock_device::{
    atomic::{Atomic, Cluster, Ordering::Relaxed},
    group::ThreadBlock,
    kernel,
    memory::{Distributed, Output},
    ptx,
    sync::Barrier,
};

/// Each thread hands its value to the next block, and reads the one before's long after the first has returned.
#[kernel(cluster = 3)]
pub fn neighbours(
    block: &mut ThreadBlock<40>,
    mut records: Output<[u32; 16]>,
    values: &[u32],
    #[shared] slots: &Distributed<[Atomic<u32, Cluster>]>,
    #[shared(count = 40)] delivered: &Distributed<Barrier<Cluster>>,
) {
    let (own, rank) = (ptx::cluster_rank(), block.rank() as usize);
    let next = (own + 1) % ptx::cluster_size();
    slots.of(next)[rank].store(values[ptx::grid_thread_rank()], Relaxed);
    delivered.of(next).arrive();
    delivered.phase(false).wait();
    let record = records.first_mut().unwrap();
    record[0] = slots[rank].load(Relaxed);
    block.cluster_sync_around(|| record[1] = own);
    if own != 0 {
        ptx::nanosleep(200_000);
        record[2] = slots.of(0)[rank].load(Relaxed);
    }
}
