//! The same kernels and the same checks on the CPU test bed.

use fastrand::Rng;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use warplock_device::{atomic::Atomic, ptx::cpu};

use super::{
    job::{Job, Outcome, mixable},
    kernels::{KERNELS, Kernel, Memory, Space},
    model::{Mix, Type},
};

fn run_and_check(kernel: Kernel, job: &Job, grid: u32, block: u32) {
    let words: [u64; 128] = bytemuck::pod_read_unaligned(&job.memory);
    let memory = Memory(words.map(Atomic::new));
    let olds: Vec<[Atomic<u64>; 2]> = bytemuck::zeroed_vec(job.steps.len());
    cpu::launch(grid, block, kernel(&memory, job.space, &job.steps, &olds));
    let outcome = Outcome {
        memory: bytemuck::bytes_of(&memory.0.map(Atomic::into_inner)).to_vec(),
        olds: olds
            .into_iter()
            .map(|halves| bytemuck::cast(halves.map(Atomic::into_inner)))
            .collect(),
    };
    job.check(&outcome, false);
}

#[test]
fn every_operation_is_right_on_edge_values() {
    let mut rng = Rng::with_seed(4);
    for &(name, kernel) in KERNELS {
        for operation in Type::of(name).operations().repeat(2) {
            let job = Job::new(name, Space::Global, &[operation], &[Mix::Edges; 64], 128, &mut rng);
            run_and_check(kernel, &job, 1, 1);
        }
    }
}

fn mixes() -> impl Strategy<Value = Vec<Mix>> {
    prop::collection::vec(select(&[Mix::Gentle, Mix::Gentle, Mix::Edges, Mix::Random]), 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn contending_lanes_form_one_order(
        (name, kernel) in select(KERNELS),
        operation: prop::sample::Index,
        mixes in mixes(),
        (grid, block) in (1..3_u32, 8..20_u32),
        seed: u64,
    ) {
        let operation = *operation.get(&Type::of(name).operations());
        let steps = (grid * block) as usize;
        let job = Job::new(name, Space::Global, &[operation], &mixes, steps, &mut Rng::with_seed(seed));
        run_and_check(kernel, &job, grid, block);
    }
}

#[test]
fn different_operations_mix_in_each_space() {
    let mut rng = Rng::with_seed(4);
    for (&(name, kernel), &space) in
        KERNELS.iter().zip([Space::Global, Space::Shared].iter().cycle())
    {
        let job = Job::new(name, space, &mixable(name), &[Mix::Gentle; 2], 100, &mut rng);
        run_and_check(kernel, &job, 1, 40);
    }
}
