//! What `sass-cases/cases.tsv` says that the checker's cases do on a GPU.

use std::time::{Duration, Instant};

use itertools::Itertools;
use sass_cases::{Case, Fate, Fixture};
use warplock_gpu::{Buffer, Error, Gpu, Kernel, Launch, Module, Outcome};
use warplock_toolchain::Toolchain;

use crate::{harness, watched};

/// A case that finishes takes a few milliseconds at most.
const STALL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(10);
const WORDS: usize = 4096;
/// The runs in which a race must show.
const RUNS: usize = 50;

#[test]
#[ignore = "needs a GPU"]
fn each_case_finishes_miscounts_or_stalls_as_the_table_says() {
    let gpu = harness::gpu();
    let mut surprises = Vec::new();
    for fixture in Fixture::all() {
        let Some(module) = load(&gpu, &fixture) else { continue };
        for (case, expected) in fixture.cases() {
            let Some(expected) = expected.fate.filter(|&fate| !needs_watchdog(case, fate)) else {
                continue;
            };
            print!("{} {}: ", fixture.file_name(), case.kernel);
            let observed = match observe(&gpu, &fixture, &module, case) {
                Fate::Finishes if expected == Fate::Miscounts => {
                    compare_with_twin(&gpu, &fixture, &module, case)
                }
                fate => fate,
            };
            println!("{observed:?}");
            if observed != expected {
                surprises.push(format!("{} {}: {observed:?}", fixture.file_name(), case.kernel));
            }
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

#[test]
#[ignore = "needs a GPU"]
fn each_case_that_nothing_can_free_stalls_until_the_watchdog_ends_it() {
    let (gpu, fixtures) = (harness::gpu(), Fixture::all());
    let cases =
        fixtures.iter().flat_map(|fixture| fixture.cases().map(move |case| (fixture, case)));
    let cases = cases.filter(|(_, (case, expected))| {
        expected.fate.is_some_and(|fate| needs_watchdog(case, fate))
    });
    let cases = cases.map(|(fixture, (case, _))| (fixture, case)).collect_vec();
    let fates = watched::fates(&cases, || {
        |&(fixture, case): &(&Fixture, &Case)| {
            let kernel = load(&gpu, fixture).unwrap().kernel(case.kernel).unwrap();
            let buffers = zeros(&gpu);
            // SAFETY: as in `observe`.
            unsafe { watched::observe(&kernel, launch(fixture, &kernel, case, &buffers)) }
        }
    });
    let others = cases.iter().zip(fates).filter(|(_, fate)| fate != "Stalls");
    assert_eq!(others.map(|((_, case), fate)| (case.kernel, fate)).collect_vec(), []);
}

fn needs_watchdog(case: &Case, fate: Fate) -> bool {
    fate == Fate::Stalls && case.rescue.is_none()
}

fn load(gpu: &Gpu, fixture: &Fixture) -> Option<Module> {
    let [native, _] = harness::targets(gpu);
    let cubin = Toolchain::new().unwrap().build(&fixture.ptx(), fixture.target(native.sass())?);
    Some(gpu.load(&cubin.unwrap().read().unwrap()).unwrap())
}

fn zeros(gpu: &Gpu) -> [Buffer<u32>; 2] {
    [(); 2].map(|()| gpu.zeroed(WORDS).unwrap())
}

fn launch<'a>(
    fixture: &Fixture,
    kernel: &'a Kernel,
    case: &Case,
    [w, out]: &'a [Buffer<u32>; 2],
) -> Launch<'a> {
    // Blocks that wait for each other must all be resident.
    let launch =
        kernel.launch(case.grid, case.block.dimensions()).buffer(w).buffer(out).cooperative();
    match fixture.script() {
        // Triton adds two pointers to scratch memory, which these kernels do not use.
        Some(_) => launch.value(0_u64).value(0_u64).shared_memory(1024),
        None => launch,
    }
}

fn compare_with_twin(gpu: &Gpu, fixture: &Fixture, module: &Module, case: &Case) -> Fate {
    let results = |name: String| {
        let kernel = module.kernel(&name).unwrap();
        (0..RUNS).map(move |_| {
            let buffers = zeros(gpu);
            // SAFETY: as in `observe`.
            unsafe { launch(fixture, &kernel, case, &buffers).deadline(PATIENCE).run() }.unwrap();
            buffers[1].to_vec().unwrap()
        })
    };
    let right = results(case.kernel.replace("_bad", "_good")).all_equal_value().ok();
    let right = right.expect("the mended twin always leaves the same data");
    if results(case.kernel.to_owned()).all(|it| it == right) {
        Fate::Finishes
    } else {
        Fate::Miscounts
    }
}

fn observe(gpu: &Gpu, fixture: &Fixture, module: &Module, case: &Case) -> Fate {
    let (kernel, buffers) = (module.kernel(case.kernel).unwrap(), zeros(gpu));
    let launch = launch(fixture, &kernel, case, &buffers);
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
        match unsafe {
            stall.rescue(&buffers[0], 4 * word as usize, rescue.values.clone(), PATIENCE)
        } {
            Err(Error::Deadline { .. }) => false,
            writes => writes.map(|_| true).unwrap(),
        }
    };
    assert!(words.map(is_freed).contains(&true), "{} was not freed", case.kernel);
    Fate::Stalls
}
