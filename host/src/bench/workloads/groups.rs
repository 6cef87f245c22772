//! `reduce/TYPE/BLOCK`, `scan/TYPE/BLOCK` and `block-barrier/BLOCK`: full SMs whose blocks do nothing else.

use anyhow::ensure;
use itertools::iproduct;
use warplock_gpu::Kernel;

use crate::bench::workload::{Code, DEADLINE, Entry, Rig, Sample, Workload, code};

const OURS: Code = code!("groups.rs");
const PEERS: Code = code!("groups.cu");

/// As many as an SM can hold.
const THREADS_PER_SM: u32 = 2048;

/// Even, and few enough that every sum is exact in an `f32`.
const ROUNDS: u32 = 300;

pub(super) fn workloads() -> Vec<Workload> {
    let shapes = [("u32", 256), ("u32", 1024), ("f32", 128), ("f32", 256), ("f64", 256)];
    let collectives = iproduct!(["reduce", "scan"], shapes).map(|(job, (number, block))| {
        let expected = move |rank| match job {
            "scan" => sum_of(rank + 1),
            _ if rank == 0 => sum_of(block),
            _ => 0,
        };
        let kernel = format!("{job}_{number}_{block}");
        let ours = |suffix| {
            let trial = move |rig: &Rig| run(rig, &rig.kernel, block, expected);
            Entry::new(OURS, format!("{kernel}{suffix}"), trial)
        };
        let stem = kernel.clone();
        let cub = move |rig: &Rig| fastest_of_cub(rig, &stem, block, expected);
        Workload::new(format!("{job}/{number}/{block}"), ours("_warps"))
            .peer("CUB", Entry::new(PEERS, format!("{kernel}_raking"), cub))
            .peer("ours, by raking", ours(""))
    });
    let barriers = [128, 1024].map(|block| {
        let expected = move |rank| (rank + 32 * ROUNDS) % block + ROUNDS;
        let trial = move |rig: &Rig| run(rig, &rig.kernel, block, expected);
        let entry = |code| Entry::new(code, format!("rotate_{block}"), trial);
        Workload::new(format!("block-barrier/{block}"), entry(OURS)).peer("libcu++", entry(PEERS))
    });
    collectives.chain(barriers).collect()
}

/// The numbers that the first `threads` have in all rounds.
fn sum_of(threads: u32) -> u32 {
    (0..threads).map(|rank| rank % 16 * ROUNDS + ROUNDS * (ROUNDS - 1) / 2).sum()
}

/// Which of CUB's three algorithms is the fastest depends on the shape and the GPU, so each trial runs them all.
fn fastest_of_cub(
    rig: &Rig,
    stem: &str,
    block: u32,
    expected: impl Fn(u32) -> u32,
) -> anyhow::Result<Sample> {
    let mut figures = Vec::new();
    for (algorithm, figure) in
        [("warps", "warps_ns"), ("raking", "raking_ns"), ("special", "special_raking_ns")]
    {
        let kernel = rig.module.kernel(&format!("{stem}_{algorithm}"))?;
        figures.push((figure, run(rig, &kernel, block, &expected)?.ns));
    }
    let ns = figures.iter().map(|&(_, ns)| ns).fold(f64::INFINITY, f64::min);
    Ok(Sample { ns, figures, is_by_address: false })
}

/// One operation is a round of one block.
fn run(
    rig: &Rig,
    kernel: &Kernel,
    block: u32,
    expected: impl Fn(u32) -> u32,
) -> anyhow::Result<Sample> {
    let grid = rig.gpu.multiprocessors() * THREADS_PER_SM / block;
    let results = rig.gpu.zeroed::<u32>((grid * block) as usize)?;
    // SAFETY: these are all the kernels' parameters, with a result for each thread.
    let elapsed = unsafe {
        kernel.launch(grid, block).deadline(DEADLINE).slice(&results).value(ROUNDS).run()
    }?;
    let expected = Vec::from_iter((0..block).map(expected));
    let results = results.into_vec()?;
    ensure!(results.chunks(block as usize).all(|it| it == expected), "a thread has a wrong result");
    Ok(Sample::new(elapsed, (grid * ROUNDS).into()))
}
