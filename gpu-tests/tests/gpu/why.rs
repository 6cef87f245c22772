//! What `sass-cases/hung.tsv` says that `warplock why` makes of live kernels. This confirms an mbarrier's layout.

use std::{
    env, fs,
    os::unix::process::parent_id,
    path::Path,
    process::{self, Command},
    thread,
    time::Duration,
};

use itertools::Itertools;
use sass_cases::{BarrierSuite, HungCase};
use serde_json::Value;
use warplock_gpu::{Launch, Outcome};
use warplock_toolchain::Toolchain;

use crate::harness;

const STALL: Duration = Duration::from_millis(200);
/// The watchdog ends a kernel of which no dump is taken.
const PATIENCE: Duration = Duration::from_secs(20);
/// Tells a child which kernel to launch.
const KERNEL: &str = "WARPLOCK_TEST_KERNEL";
/// A folder to keep the dumps in, for `cargo xtask dumps`.
const KEEP: &str = "WARPLOCK_TEST_DUMPS";

#[test]
#[ignore = "needs a GPU that takes core dumps, and nvdisasm from CUDA_HOME or the network"]
fn each_hung_kernel_is_explained_as_the_table_says() {
    let cases = HungCase::all();
    if let Ok(kernel) = env::var(KERNEL) {
        stall(cases.iter().find(|case| case.kernel == kernel).unwrap());
    }
    let _gpu = harness::gpu();
    assert_eq!(
        cases.iter().filter_map(disagreement).inspect(|it| println!("{it}")).collect_vec(),
        [""; 0]
    );
}

/// Runs this test again under `warplock why`, as the program that hangs.
fn disagreement(case: &HungCase) -> Option<String> {
    let scratch = tempfile::tempdir().unwrap();
    let mut why = harness::warplock_with_toolkit();
    why.args(["why", "--format=json"]);
    why.args(["--", "sh", "-c", r#"unset WARPLOCK_CUDA; exec "$@" >&2"#, "sh"]);
    why.arg(env::current_exe().unwrap()).args([
        "--ignored",
        "--exact",
        thread::current().name().unwrap(),
    ]);
    let output = why.env(KERNEL, case.kernel).env("TMPDIR", scratch.path()).output().unwrap();

    let notes = String::from_utf8_lossy(&output.stderr);
    let Some((dump, report)) = notes
        .lines()
        .find_map(|line| line.strip_prefix("note: the dump is kept in "))
        .zip(serde_json::from_slice::<Value>(&output.stdout).ok())
    else {
        return Some(format!("{}: {notes}", case.kernel));
    };
    if let Some(folder) = env::var_os(KEEP) {
        fs::copy(dump, Path::new(&folder).join(case.kernel)).unwrap();
    }
    let has_status = output.status.code() == Some(case.has_waits().into());
    case.disagreement(&report)
        .or((!has_status).then(|| format!("{}: {}", case.kernel, output.status)))
}

fn stall(case: &HungCase) -> ! {
    let gpu = harness::gpu();
    let cubin = Toolchain::new().unwrap().build(&case.fixture.ptx(), case.target()).unwrap();
    let kernel = gpu.load(&cubin.read().unwrap()).unwrap().kernel(case.kernel).unwrap();
    let [input, output] = [(); 2].map(|()| gpu.zeroed::<u32>(BarrierSuite::WORDS).unwrap());
    let watchdog = kernel.watchdog(PATIENCE).unwrap();
    let launch = kernel.launch(case.grid, case.threads).buffer(&input).buffer(&output);
    let launch = case.n.into_iter().fold(launch, Launch::value);
    // SAFETY: every case takes these arguments, and stays inside the buffers.
    let outcome = unsafe { launch.deadline(STALL).watch() };
    if let Ok(Outcome::Stalled(_)) = outcome {
        let ctrl_c = format!("kill -INT {}", parent_id());
        Command::new("sh").args(["-c", &ctrl_c]).status().unwrap();
        thread::sleep(PATIENCE);
        watchdog.fire().unwrap();
    }
    process::exit(0)
}
