//! `semaphore/GRIDxBLOCK/PERMITS`: every thread takes a permit, counts itself, and gives it back.

use anyhow::ensure;

use crate::bench::workload::{Code, Entry, Rig, Sample, Workload, code};

const OURS: Code = code!("semaphore.rs");
const PEERS: Code = code!("semaphore.cu");

pub(super) fn workloads() -> Vec<Workload> {
    let workload = |(grid, block, permits, rounds)| {
        let trial = move |rig: &Rig| visit(rig, grid, block, permits, rounds);
        Workload::new(
            format!("semaphore/{grid}x{block}/{permits}"),
            Entry::new(OURS, "visit", trial),
        )
        .peer("cuda::counting_semaphore", Entry::new(PEERS, "visit", trial))
    };
    [(1, 1, 1, 2048), (132, 256, 256, 1)].map(workload).into()
}

fn visit(rig: &Rig, grid: u32, block: u32, permits: u32, rounds: u32) -> anyhow::Result<Sample> {
    let (semaphore, visits) = (rig.gpu.zeroed::<[u64; 2]>(1)?, rig.gpu.zeroed::<u64>(1)?);
    // SAFETY: these are the parameters on both sides, and either semaphore fits 16 bytes.
    let elapsed = unsafe {
        rig.module.kernel("init")?.launch(1, 1).buffer(&semaphore).value(permits).run()?;
        rig.launch(grid, block)
            .buffer(&semaphore)
            .value(permits)
            .buffer(&visits)
            .value(rounds)
            .run()?
    };
    let (expected, visits) = (u64::from(grid * block * rounds), visits.to_vec()?[0]);
    ensure!(visits == expected << 32, "counted {} of {expected} visits", visits >> 32);
    Ok(Sample::new(elapsed, expected))
}
