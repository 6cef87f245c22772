//! `barrier/GRIDxBLOCK`: each block passes a word to the next, and the whole grid waits.

use anyhow::ensure;
use warplock_device::sync::GridBarrier;

use crate::bench::workload::{Code, Entry, Rig, Sample, Workload, code};

const OURS: Code = code!("barrier.rs");
const PEERS: Code = code!("barrier.cu");

const BLOCK: u32 = 256;

/// Even, so that the last round writes the first word of each pair.
const ROUNDS: u32 = 1000;

pub(super) fn workloads() -> Vec<Workload> {
    let workload = |grid| {
        let trial = move |rig: &Rig| rotate(rig, grid);
        Workload::new(format!("barrier/{grid}x{BLOCK}"), Entry::new(OURS, "rotate", trial))
            .peer("grid.sync()", Entry::new(PEERS, "rotate", trial))
    };
    [132, 1056].map(workload).into()
}

fn rotate(rig: &Rig, grid: u32) -> anyhow::Result<Sample> {
    let (barrier, words) =
        (rig.gpu.zeroed::<GridBarrier>(1)?, rig.gpu.zeroed::<[u32; 2]>(grid as usize)?);
    let launch =
        rig.launch(grid, BLOCK).buffer(&barrier).buffer(&words).value(ROUNDS).cooperative();
    // SAFETY: these are both kernels' parameters, with two words for each block.
    let elapsed = unsafe { launch.run() }?;
    for [word, _] in words.to_vec()? {
        ensure!(
            word == ROUNDS,
            "a block passed the barrier early: its word is {word}, not {ROUNDS}"
        );
    }
    Ok(Sample::new(elapsed, ROUNDS.into()))
}
