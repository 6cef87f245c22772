//! Kernels as this release's manual teaches them: collectives, a pipeline, a cluster and a table.

#![no_std]

use warplock_device::atomic::{Atomic, Cluster, Ordering::Relaxed, Sum};
use warplock_device::collections::{Table, table::Cache};
use warplock_device::{group::ThreadBlock, kernel, memory::Distributed, pipeline::Pipeline, ptx, sync::Mutex};

const TILE: usize = 1024;

type Totals = [Sum<u64>; 2];

#[kernel]
pub fn reduce(block: &mut ThreadBlock, total: &Atomic<f32>, numbers: &[f32]) {
    let own: f32 = ptx::grid_stride(numbers.len()).map(|index| numbers[index]).sum();
    let sum = block.sum(own);
    if block.rank() == 0 {
        total.store_add(sum, Relaxed);
    }
}

#[kernel]
pub fn pipe(
    block: &mut ThreadBlock<160>,
    total: &Atomic<u64>,
    numbers: &[u32],
    #[shared] ring: Pipeline<u32, TILE, 4>,
) {
    ring.run(
        block,
        |producer, _| {
            for tile in numbers.chunks(TILE).skip(ptx::block_rank()).step_by(ptx::grid_dim().count()) {
                let Some(mut stage) = producer.acquire() else { break };
                stage.copy(tile);
            }
        },
        |consumer, group| {
            let mut own = 0;
            while let Some(stage) = consumer.wait() {
                own += group.stride(stage.len()).map(|index| u64::from(stage[index])).sum::<u64>();
            }
            let sum = group.sum(own);
            if group.rank() == 0 {
                total.store_add(sum, Relaxed);
            }
        },
    );
}

#[kernel(cluster = 4)]
pub fn cluster(
    block: &mut ThreadBlock,
    counts: &[Atomic<u32>; 2],
    #[shared] counted: &Distributed<Atomic<u32, Cluster>>,
    #[shared] locked: &Distributed<Mutex<u32, Cluster>>,
) {
    counted.of(0).store_add(1, Relaxed);
    locked.of(0).with(|count| *count += 1);
    block.cluster_sync();
    if ptx::cluster_rank() == 0 && block.rank() == 0 {
        counts[0].store_max(counted.load(Relaxed), Relaxed);
        counts[1].store_max(locked.with(|count| *count), Relaxed);
    }
}

#[kernel]
pub fn tally(
    readings: &[[u32; 2]],
    totals: &Table<u32, Totals>,
    #[shared(of = totals)] cache: Cache<u32, Totals, 1024>,
) {
    for index in ptx::grid_stride(readings.len()) {
        let [sensor, reading] = readings[index];
        assert!(cache.merge(sensor, [Sum::new(1), Sum::new(reading.into())]).is_ok());
    }
}
