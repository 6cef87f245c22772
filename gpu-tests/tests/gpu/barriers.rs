//! What `sass-cases/barriers.tsv` and `generated.tsv` say that their kernels do on a GPU.

use std::{env, process, thread, time::Duration};

use itertools::Itertools;
use sass_cases::{BarrierCase, BarrierSuite, Fate};
use warplock_gpu::{Error, Gpu, Module, Outcome};
use warplock_toolchain::Toolchain;

use crate::harness;

/// A case that finishes takes well under a millisecond.
const STALL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(3);
/// Tells a child how many cases to skip.
const FIRST_CASE: &str = "WARPLOCK_TEST_FIRST_CASE";
const FATE: &str = "fate\t";

#[test]
#[ignore = "needs a GPU"]
fn each_known_case_does_as_the_table_says() {
    confirm(&BarrierSuite::known());
}

#[test]
#[ignore = "needs a GPU"]
fn each_generated_program_does_as_the_table_says() {
    confirm(&[BarrierSuite::generated()]);
}

/// A stall or a failure takes its process with it, so each child runs the test again from the next case on.
fn confirm(suites: &[BarrierSuite]) {
    let gpu = harness::gpu();
    let cases = suites
        .iter()
        .enumerate()
        .flat_map(|(index, suite)| suite.cases.iter().map(move |case| (index, case)));
    let cases = cases.collect_vec();
    if let Ok(first) = env::var(FIRST_CASE) {
        let toolchain = Toolchain::new().unwrap();
        let load = |suite: &BarrierSuite| {
            gpu.load(
                &toolchain.build(&suite.source, BarrierSuite::target()).unwrap().read().unwrap(),
            )
            .unwrap()
        };
        let modules = suites.iter().map(load).collect_vec();
        let fates = cases[first.parse().unwrap()..]
            .iter()
            .map(|&(suite, case)| observe(&gpu, &modules[suite], case));
        fates
            .take_while_inclusive(|&fate| fate == Fate::Finishes)
            .for_each(|fate| println!("\n{FATE}{fate:?}"));
        process::exit(0);
    }
    let mut fates = Vec::new();
    while fates.len() < cases.len() {
        let mut child = process::Command::new(env::current_exe().unwrap());
        child.args(["--ignored", "--nocapture", "--exact", thread::current().name().unwrap()]);
        let output = child.env(FIRST_CASE, fates.len().to_string()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap();
        fates.extend(printed.lines().filter_map(|line| line.strip_prefix(FATE)).map(str::to_owned));
    }
    let rows = cases
        .iter()
        .zip(fates)
        .inspect(|((_, case), fate)| println!("{}\t{}\t{fate}", case.kernel, case.n));
    let surprises =
        rows.filter(|((_, case), fate)| case.fate.is_some_and(|it| format!("{it:?}") != *fate));
    assert_eq!(surprises.map(|((_, case), _)| &case.kernel).collect_vec(), [""; 0]);
}

fn observe(gpu: &Gpu, module: &Module, case: &BarrierCase) -> Fate {
    let kernel = module.kernel(&case.kernel).unwrap();
    let [input, output] = [(); 2].map(|()| gpu.zeroed::<u32>(BarrierSuite::WORDS).unwrap());
    let watchdog = kernel.watchdog(PATIENCE).unwrap();
    let launch =
        kernel.launch(case.grid, case.threads).buffer(&input).buffer(&output).value(case.n);
    // SAFETY: every case takes these arguments, and stays inside the buffers.
    match unsafe { launch.deadline(STALL).watch() } {
        Ok(Outcome::Finished(_)) => Fate::Finishes,
        Ok(Outcome::Stalled(_)) => watchdog.fire().map(|()| Fate::Stalls).unwrap(),
        Err(Error::Fault { .. }) => Fate::Fails,
        Err(error) => panic!("{}: {error}", case.kernel),
    }
}
