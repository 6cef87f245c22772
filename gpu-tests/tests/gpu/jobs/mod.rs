//! The jobs of `examples/jobs`, launched as a user would, against what the CPU computes.

#![forbid(unsafe_code)]

mod blocks;
mod graphs;
mod rewrite;
mod tables;
mod tiles;

use std::error::Error;

use warplock_gpu::{Gpu, Module};

type Outcome = Result<(), Box<dyn Error>>;

/// Runs `job` with the file of that name, on each target.
fn with_module(file: &str, job: impl Fn(&Gpu, &Module) -> Outcome) {
    crate::harness::on_each_target(file, |rig| job(&rig.gpu, &rig.module).unwrap());
}

fn random(count: usize, below: u32) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| random.u32(..below)).collect()
}

/// Small whole numbers, whose sums and products are exact.
fn random_floats(count: usize) -> Vec<f32> {
    random(count, 16).into_iter().map(|number| number as f32).collect()
}
