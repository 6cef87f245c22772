//! What `sass-cases/cases.tsv` says that the checker's cases do on a GPU.

use std::time::{Duration, Instant};

use itertools::Itertools;
use sass_cases::{Case, Fate, Fixture};
use warplock_gpu::{Error, Gpu, Kernel, Outcome};
use warplock_toolchain::Toolchain;

use crate::harness;

/// A case that finishes takes a few milliseconds at most.
const STALL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(10);
const WORDS: usize = 4096;

#[test]
#[ignore = "needs a GPU"]
fn each_case_finishes_or_stalls_as_the_table_says() {
    let (gpu, toolchain) = (harness::gpu(), Toolchain::new().unwrap());
    let [native, _] = harness::targets(&gpu);
    let mut surprises = Vec::new();
    for fixture in Fixture::all() {
        let Some(target) = fixture.target(native.sass()) else { continue };
        let cubin = toolchain.build(&fixture.ptx(), target).unwrap();
        let module = gpu.load(&cubin.read().unwrap()).unwrap();
        for (case, expected) in fixture.cases() {
            let Some(expected) = expected.fate else { continue };
            print!("{} {} on {target}: ", fixture.build(), case.kernel);
            let observed = observe(&gpu, &module.kernel(case.kernel).unwrap(), case);
            println!("{observed:?}");
            if observed != expected {
                surprises.push(format!("{} {}: {observed:?}", fixture.file_name(), case.kernel));
            }
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

fn observe(gpu: &Gpu, kernel: &Kernel, case: &Case) -> Fate {
    let [w, out] = [(); 2].map(|()| gpu.zeroed::<u32>(WORDS).unwrap());
    let launch = kernel.launch(case.grid, case.block.dimensions()).buffer(&w).buffer(&out);
    // Blocks that wait for each other must all be resident.
    let launch = launch.cooperative();
    let deadline = if case.rescue.is_some() { STALL } else { PATIENCE };
    // SAFETY: every case that is launched takes these two buffers, and stays inside them.
    let Outcome::Stalled(stall) = unsafe { launch.deadline(deadline).watch() }.unwrap() else {
        return Fate::Finishes;
    };

    let rescue = case.rescue.as_ref().expect("a case with no rescue ends by itself");
    let started = Instant::now();
    let words = rescue.words.clone().cycle().take_while(|_| started.elapsed() < PATIENCE);
    let is_freed = |word: u32| {
        // SAFETY: whatever its words hold, a case that has a rescue stays inside its buffers.
        match unsafe { stall.rescue(&w, 4 * word as usize, rescue.values.clone(), PATIENCE) } {
            Err(Error::Deadline { .. }) => false,
            writes => writes.map(|_| true).unwrap(),
        }
    };
    assert!(words.map(is_freed).contains(&true), "{} was not freed", case.kernel);
    Fate::Stalls
}
