//! What `sass-cases/barriers.tsv` and `generated.tsv` say that their kernels do on a GPU.

use std::time::Duration;

use itertools::Itertools;
use sass_cases::{BarrierCase, BarrierSuite, Fate};
use warplock_gpu::{Gpu, Module, Outcome};
use warplock_toolchain::Toolchain;

use crate::{harness, watched};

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

/// `racy.tsv` is from a run of this under racecheck, which needs a long deadline.
#[test]
#[ignore = "needs a GPU"]
fn each_racy_program_finishes() {
    let (gpu, (suite, _)) = (harness::gpu(), BarrierSuite::racy());
    let cubin = Toolchain::new().unwrap().build(&suite.source, BarrierSuite::target()).unwrap();
    let module = gpu.load(&cubin.read().unwrap()).unwrap();
    let [input, output] = [(); 2].map(|()| gpu.zeroed::<u32>(BarrierSuite::WORDS).unwrap());
    for case in &suite.cases {
        let kernel = module.kernel(&case.kernel).unwrap();
        let launch = kernel.launch(case.grid, case.threads).buffer(&input).buffer(&output);
        // SAFETY: every case takes these arguments, and stays inside the buffers.
        let outcome = unsafe { launch.value(case.n).deadline(Duration::from_secs(30)).watch() };
        assert!(matches!(outcome, Ok(Outcome::Finished(_))), "{}", case.kernel);
    }
}

#[test]
#[ignore = "needs a GPU, and nvdisasm from CUDA_HOME or the network"]
fn the_checker_knows_how_many_blocks_an_sm_holds() {
    let (gpu, folder) = (harness::gpu(), tempfile::tempdir().unwrap());
    let (source, name) = (BarrierSuite::known().swap_remove(0).source, "hand_made_grid_barrier");
    let cubin =
        Toolchain::new().unwrap().build(&source, BarrierSuite::target()).unwrap().read().unwrap();
    let file = folder.path().join("barriers.cubin");
    std::fs::write(&file, &cubin).unwrap();
    let kernel = gpu.load(&cubin).unwrap().kernel(name).unwrap();
    for threads in [1, 64, 96, 200, 672, 1024] {
        let per_sm = kernel.largest_resident_grid(threads, 0).unwrap() / gpu.multiprocessors();
        let mut check = harness::warplock_with_toolkit();
        check.arg("check").arg(&file).args(["--kernel", name, "--block", &threads.to_string()]);
        let report =
            String::from_utf8(check.args(["--format", "json"]).output().unwrap().stdout).unwrap();
        assert!(
            report.contains(&format!("at most {per_sm} blocks on each SM")),
            "{threads}: {report}"
        );
    }
}

fn confirm(suites: &[BarrierSuite]) {
    let gpu = harness::gpu();
    let cases = suites
        .iter()
        .enumerate()
        .flat_map(|(index, suite)| suite.cases.iter().map(move |case| (index, case)));
    let cases = cases.collect_vec();
    let fates = watched::fates(&cases, || {
        let toolchain = Toolchain::new().unwrap();
        let load = |suite: &BarrierSuite| {
            gpu.load(
                &toolchain.build(&suite.source, BarrierSuite::target()).unwrap().read().unwrap(),
            )
            .unwrap()
        };
        let modules = suites.iter().map(load).collect_vec();
        move |&(suite, case): &(usize, &BarrierCase)| observe(&gpu, &modules[suite], case)
    });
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
    let launch =
        kernel.launch(case.grid, case.threads).buffer(&input).buffer(&output).value(case.n);
    // SAFETY: every case takes these arguments, and stays inside the buffers.
    unsafe { watched::observe(&kernel, launch) }
}
