//! `float/FUNCTION/TYPE`: a full GPU that does nothing but call one function.

use anyhow::ensure;

use crate::bench::workload::{Entry, Rig, Sample, Workload, code};

const BLOCK: u32 = 256;
const ROUNDS: u32 = 1024;

pub(super) fn workloads() -> Vec<Workload> {
    let workload = |name: &str, number: &str, function: fn(f64) -> f64| {
        let entry = |code, suffix| {
            Entry::new(code, format!("{name}_{number}{suffix}"), move |rig| trial(rig, function))
        };
        let workload =
            Workload::new(format!("float/{name}/{number}"), entry(code!("float.rs"), ""))
                .peer("CUDA C++", entry(code!("float.cu"), ""));
        match (name, number) {
            ("exp" | "sin", "f32") => {
                workload.peer("CUDA C++, in f64", entry(code!("float.cu"), "_in_f64"))
            }
            _ => workload,
        }
    };
    vec![
        workload("exp", "f32", f64::exp),
        workload("exp", "f64", f64::exp),
        workload("ln", "f32", f64::ln),
        workload("ln", "f64", f64::ln),
        workload("sin", "f32", f64::sin),
        workload("tanh", "f32", f64::tanh),
    ]
}

fn trial(rig: &Rig, function: fn(f64) -> f64) -> anyhow::Result<Sample> {
    let grid = 24 * rig.gpu.multiprocessors();
    let sums = rig.gpu.zeroed::<f64>((grid * BLOCK) as usize)?;
    // SAFETY: these are all the kernels' parameters, with a sum for each thread.
    let elapsed = unsafe { rig.launch(grid, BLOCK).slice(&sums).value(ROUNDS).run() }?;

    let sums = sums.into_vec()?;
    let first = &sums[..BLOCK as usize];
    ensure!(sums.chunks(first.len()).all(|block| block == first), "the blocks' sums differ");
    for (rank, sum) in (1..).zip(first) {
        let x = |round| f64::from(rank) / 256.0 + f64::from(round) / 64.0;
        let expected: f64 = (0..ROUNDS).map(x).map(function).sum();
        ensure!((sum / expected - 1.0).abs() < 1e-4, "a sum is {sum}, and not {expected}");
    }
    Ok(Sample::new(elapsed, u64::from(grid * BLOCK) * u64::from(ROUNDS)))
}
