//! What `#[kernel]` gives. Each test is run on a GPU and, needing none, on the CPU test bed.

/// Makes two tests of each function that takes a [`Machine`], for a file of `kernels/`.
macro_rules! on_both {
    ($file:literal: $($test:ident),+) => {$(
        mod $test {
            #[test]
            fn on_the_test_bed() {
                super::super::on_the_test_bed($file, super::$test);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_a_gpu() {
                crate::harness::on_each_target($file, |rig| super::$test(&super::Machine::Gpu(rig)));
            }
        }
    )+};
}

/// A kernel's name, and its function for the test bed.
macro_rules! named {
    ($name:ident) => {
        (stringify!($name), (|records, input| kernels::$name(records, input)) as super::Launcher)
    };
}

mod asynchronous;
mod clusters;
mod examples;
mod groups;
mod math;
mod phases;

use warplock_device::{
    launch::{Call, TestBed},
    ptx::cpu,
};

use crate::harness::Rig;

/// What one thread saw.
type Record = [u32; 16];

type Launcher = for<'a> fn(&'a mut [Record], &'a [u32]) -> Call<'a, TestBed>;
type Kernel = (&'static str, Launcher);

enum Machine<'a> {
    TestBed { is_legacy: bool },
    Gpu(&'a Rig),
}

#[derive(Clone, Copy)]
struct Shape {
    grid: u32,
    block: [u32; 3],
    shared_memory: u32,
}

impl Shape {
    fn new(grid: u32, threads: u32) -> Self {
        Self { grid, block: [threads, 1, 1], shared_memory: 0 }
    }

    fn threads(self) -> usize {
        (self.grid * self.block.iter().product::<u32>()) as usize
    }
}

impl Machine<'_> {
    /// A few blocks on the test bed, where each lane is a thread, and enough to fill a GPU.
    fn grid(&self, few: u32) -> u32 {
        if matches!(self, Self::Gpu(_)) { 300 * few } else { few }
    }

    /// Each thread's record.
    fn run(&self, (name, kernel): Kernel, shape: Shape, input: &[u32]) -> Vec<Record> {
        let Shape { grid, block, shared_memory } = shape;
        match *self {
            Self::TestBed { is_legacy } => {
                let mut records = vec![Record::default(); shape.threads()];
                let launch = cpu::Launch::new(grid, (block[0], block[1], block[2]));
                let launch = launch.shared_memory(shared_memory);
                let launch = if is_legacy { launch.legacy() } else { launch };
                launch.run(kernel(&mut records, input));
                records
            }
            Self::Gpu(rig) => {
                let records = rig.gpu.zeroed::<Record>(shape.threads()).unwrap();
                let input = rig.gpu.upload(input.to_vec()).unwrap();
                let launch = rig.launch(name, grid, block).shared_memory(shared_memory);
                // SAFETY: all these kernels take the two slices.
                unsafe { launch.slice(&records).slice(&input).run() }.unwrap();
                records.into_vec().unwrap()
            }
        }
    }
}

/// In each way of scheduling a warp that the file is built for.
fn on_the_test_bed(file: &str, test: fn(&Machine<'_>)) {
    let targets = gpu_tests::targets(file, "sm_90".parse().unwrap());
    test(&Machine::TestBed { is_legacy: false });
    if targets.iter().any(|target| target.is_legacy()) {
        test(&Machine::TestBed { is_legacy: true });
    }
}

fn random(count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(13);
    (0..count).map(|_| random.u32(..)).collect()
}
