//! Every operation on every type, under full contention.

use std::thread;

use fastrand::Rng;

use super::{
    job::{Job, Outcome, mixable},
    kernels::{KERNELS, Space},
    model::{Mix, Type},
};
use crate::harness::{Rig, on_each_target};

const CROWD: (u32, u32) = (132, 256);

/// Enough atomics that the edge values meet in many orders, and few enough that lanes still collide.
fn varied() -> Vec<Mix> {
    [Mix::Gentle, Mix::Edges, Mix::Edges, Mix::Random].repeat(12)
}

fn run(rig: &Rig, job: &Job, (grid, block): (u32, u32)) -> Outcome {
    let memory = rig.gpu.upload(job.memory.clone()).unwrap();
    let steps = rig.gpu.upload(job.steps.clone()).unwrap();
    let olds = rig.gpu.zeroed::<u128>(job.steps.len()).unwrap();
    let (is_on_heap, place) =
        (job.space == Space::Heap, rig.gpu.upload([memory.address()]).unwrap());
    // SAFETY: these are the kernels' types, and `Job` keeps its indices inside the memory.
    unsafe {
        if is_on_heap {
            rig.launch("to_heap", 1, 1).buffer(&memory).buffer(&place).run().unwrap();
        }
        let place = place.to_vec().unwrap()[0];
        let launch = rig.launch(job.kernel, grid, block).value(place).value(job.space);
        launch.slice(&steps).slice(&olds).run().unwrap();
        if is_on_heap {
            rig.launch("from_heap", 1, 1).buffer(&memory).value(place).run().unwrap();
        }
    }
    Outcome { memory: memory.to_vec().unwrap(), olds: olds.to_vec().unwrap() }
}

/// Runs and checks the jobs that `jobs` makes for each kernel of each target.
fn on_each_kernel(shape: (u32, u32), jobs: impl Fn(&'static str, &mut Rng) -> Vec<Job> + Sync) {
    on_each_target("atomic_operations", |rig| {
        let has_wide = !rig.target.is_legacy() && rig.gpu.architecture() >= 90;
        let kernels = KERNELS.iter().filter(|(name, _)| has_wide || Type::of(name).bytes < 16);
        // The host's share takes longer than the GPU's, so it is spread over threads.
        thread::scope(|scope| {
            let making =
                kernels.map(|(name, _)| scope.spawn(|| jobs(name, &mut Rng::with_seed(4))));
            for jobs in making.collect::<Vec<_>>() {
                let jobs = jobs.join().unwrap();
                let outcomes: Vec<_> = jobs.iter().map(|job| run(rig, job, shape)).collect();
                scope.spawn(move || {
                    jobs.iter().zip(&outcomes).for_each(|(job, outcome)| job.check(outcome, true));
                });
            }
        });
    });
}

fn each_operation(space: Space, shape: (u32, u32), mixes: &[Mix], steps: usize) {
    on_each_kernel(shape, |kernel, rng| {
        let job = |operation| Job::new(kernel, space, &[operation], mixes, steps, rng);
        Type::of(kernel).operations().into_iter().map(job).collect()
    });
}

#[test]
#[ignore = "needs a GPU"]
fn every_thread_on_one_atomic() {
    each_operation(Space::Global, CROWD, &[Mix::Gentle], 132 * 256);
}

#[test]
#[ignore = "needs a GPU"]
fn every_thread_on_neighbours_with_edge_values() {
    each_operation(Space::Global, CROWD, &varied(), 132 * 256);
}

/// A long run of edge values soon sticks at a NaN or a limit. A short one shows the cases before that.
#[test]
#[ignore = "needs a GPU"]
fn short_runs_of_edge_values() {
    on_each_kernel((4, 32), |kernel, rng| {
        let operations = Type::of(kernel).operations().repeat(8);
        let job =
            |operation| Job::new(kernel, Space::Global, &[operation], &[Mix::Edges; 64], 128, rng);
        operations.into_iter().map(job).collect()
    });
}

#[test]
#[ignore = "needs a GPU"]
fn different_operations_in_one_partial_warp() {
    on_each_kernel((40, 100), |kernel, rng| {
        vec![Job::new(kernel, Space::Global, &mixable(kernel), &[Mix::Gentle; 3], 10_000, rng)]
    });
}

#[test]
#[ignore = "needs a GPU"]
fn in_shared_memory() {
    each_operation(Space::Shared, (1, 512), &varied()[..8], 1024);
}

#[test]
#[ignore = "needs a GPU"]
fn on_the_heap() {
    each_operation(Space::Heap, (8, 256), &varied()[..8], 2048);
}

#[test]
#[ignore = "needs a GPU"]
fn on_the_stack() {
    each_operation(Space::Stack, (1, 1), &varied(), 192);
}
