//! `Mutex::with` over random launch shapes and divergence.

use std::time::Duration;

use bytemuck::Zeroable;
use warplock_device::sync::Mutex;
use warplock_gpu::{Gpu, Kernel};
use warplock_toolchain::Toolchain;

use crate::harness::{self, on_each_target};

const FILE: &str = "mutex_stress";
const SECTIONS: u64 = 100_000_000;

#[test]
#[ignore = "needs a GPU"]
fn a_hundred_million_critical_sections_lose_no_update() {
    on_each_target(FILE, |rig| {
        assert_eq!(stress(&rig.gpu, rig.kernel("narrow"), rig.kernel("wide")), Ok(()));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_same_test_fails_with_a_fence_taken_out() {
    let gpu = harness::gpu();
    for target in harness::targets(&gpu) {
        let ptx = Toolchain::new().unwrap().compile(&harness::source(FILE), target).unwrap();
        // The native target keeps its release. On the legacy one, both fences are the same instruction.
        let weakened = ptx
            .text()
            .replace("fence.acquire.gpu;", "")
            .replace(".acquire.", ".relaxed.")
            .replace("membar.gl;", "");
        let module = gpu.load(weakened.as_bytes()).unwrap();
        let outcome =
            stress(&gpu, &module.kernel("narrow").unwrap(), &module.kernel("wide").unwrap());
        println!("{target}: {}", outcome.expect_err("no update was lost"));
    }
}

/// Launches random plans until they add up to `SECTIONS`, or one goes wrong.
fn stress(gpu: &Gpu, narrow: &Kernel, wide: &Kernel) -> Result<(), String> {
    let mut random = fastrand::Rng::with_seed(5);
    let (mut sections, mut launches) = (0, 0);
    while sections < SECTIONS {
        let plan = Plan::new(&mut random);
        let outcome =
            if random.bool() { plan.run::<2>(gpu, narrow) } else { plan.run::<6>(gpu, wide) };
        sections += outcome.map_err(|fault| format!("{fault} in {plan:?}"))?;
        launches += 1;
    }
    println!("{sections} critical sections in {launches} launches");
    Ok(())
}

#[derive(Debug)]
struct Plan {
    grid: [u32; 3],
    block: [u32; 3],
    locks: u32,
    seed: u32,
    rounds: u32,
    together: u32,
    divergence: u32,
}

impl Plan {
    fn new(random: &mut fastrand::Rng) -> Self {
        let block = match random.u32(..4) {
            0 => [32 * random.u32(1..=16), 1, 1],
            1 => [random.u32(1..=512), 1, 1],
            2 => [random.u32(1..=22), random.u32(1..=22), 1],
            _ => [random.u32(1..=8), random.u32(1..=8), random.u32(1..=8)],
        };
        let locks = 1 << random.u32(..16);
        // One lock serves a few thousand lanes in the milliseconds that a launch should take.
        let sections = (2000 * locks).min(1 << 20);
        let threads: u32 = block.iter().product();
        let (y, z) = (random.u32(1..=3), random.u32(1..=2));
        let x = random.u32(1..=(sections / (threads * y * z)).clamp(1, 200));
        Self {
            grid: [x, y, z],
            block,
            locks,
            seed: random.u32(..),
            rounds: (sections / (threads * x * y * z)).clamp(1, 200),
            together: [0, 0, 3, 5, 5, 10][random.usize(..6)],
            divergence: if random.bool() { random.u32(..8) } else { 0 },
        }
    }

    /// The number of critical sections, if none was lost.
    fn run<const WORDS: usize>(&self, gpu: &Gpu, kernel: &Kernel) -> Result<u64, String>
    where
        [u64; WORDS]: Zeroable,
    {
        let locks = gpu.zeroed::<Mutex<[u64; WORDS]>>(self.locks as usize).unwrap();
        let (beside, totals) =
            (gpu.zeroed::<u64>(locks.len()).unwrap(), gpu.zeroed::<u64>(2).unwrap());
        let plan = gpu.upload([self.seed, self.rounds, self.together, self.divergence]).unwrap();
        let launch = kernel
            .launch(self.grid, self.block)
            .slice(&locks)
            .buffer(&beside)
            .buffer(&totals)
            .buffer(&plan);
        // SAFETY: these are the kernel's types, with a word beside each lock.
        unsafe { launch.deadline(Duration::from_secs(5)).run() }
            .unwrap_or_else(|error| panic!("{error} in {self:?}"));

        let mut found = [0, 0];
        for (lock, beside) in locks.into_vec().unwrap().into_iter().zip(beside.to_vec().unwrap()) {
            let words = lock.into_inner();
            let (count, sum) = (words[0], words[WORDS - 1]);
            if 2 * sum != count * (count + 1) || beside != count {
                return Err(format!(
                    "a lock has the count {count}, the sum {sum} and {beside} beside it"
                ));
            }
            found = [found[0] + count, found[1] + sum];
        }
        match totals.to_vec().unwrap() {
            totals if totals == found => Ok(found[0]),
            totals => {
                Err(format!("the locks counted {} of {} critical sections", found[0], totals[0]))
            }
        }
    }
}
