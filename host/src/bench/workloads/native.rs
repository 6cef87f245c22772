//! `native/OPERATION/GRIDxBLOCK/WORDS`: an operation that the GPU has an instruction for.

use anyhow::ensure;

use crate::bench::workload::{Code, Entry, Rig, Sample, Workload, code};

const OURS: Code = code!("native.rs");
const PEERS: Code = code!("native.cu");

const GRID: u32 = 132;
const BLOCK: u32 = 256;

/// Operations for each thread: enough that the launch itself does not count.
const ROUNDS: u32 = 256;

pub(super) fn workloads() -> Vec<Workload> {
    let workload = |words| {
        let trial = move |rig: &Rig| add(rig, words);
        Workload::new(
            format!("native/u32-add/{GRID}x{BLOCK}/{words}"),
            Entry::new(OURS, "add_u32", trial),
        )
        .peer("cuda::atomic_ref", Entry::new(PEERS, "add_u32", trial))
    };
    [1, 1024].map(workload).into()
}

/// `words` is a power of two that divides the number of threads, so each word gets the same share.
fn add(rig: &Rig, words: u32) -> anyhow::Result<Sample> {
    let counters = rig.gpu.zeroed::<u32>(words as usize)?;
    let launch = rig.launch(GRID, BLOCK).buffer(&counters).value(words - 1).value(ROUNDS);
    // SAFETY: both kernels take their words, a mask that keeps an index among them, and a count.
    let elapsed = unsafe { launch.run() }?;

    let operations = GRID * BLOCK * ROUNDS;
    for count in counters.to_vec()? {
        ensure!(count == operations / words, "a word counted {count} of {}", operations / words);
    }
    Ok(Sample::new(elapsed, operations.into()))
}
