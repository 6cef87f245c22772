//! `warplock why` on live kernels. The jobs that are looked at from outside are in `why_jobs.py`.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read},
    os::unix::{fs::symlink, process::parent_id},
    path::{Path, PathBuf},
    process::{self, Child, ChildStdout, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;
use sass_cases::{BarrierSuite, HungCase};
use serde_json::{Value, json};
use tempfile::TempDir;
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

/// This confirms the layout of an mbarrier.
#[test]
#[ignore = "needs a GPU that takes core dumps, and nvdisasm from CUDA_HOME or the network"]
fn the_drivers_dump_of_each_hung_kernel_is_explained_as_the_table_says() {
    on_each_case(&HungCase::all(), |case| {
        let scratch = Scratch::new().without_debugger();
        let output = interrupt_when_stalled(case, &scratch);
        keep(&output, case.kernel);
        let has_status = output.status.code() == Some(case.has_waits().into());
        (case.disagreement(&report(&output)))
            .or((!has_status).then(|| format!("{}: {}", case.kernel, output.status)))
    });
}

#[test]
#[ignore = "needs a GPU that cuda-gdb can attach to"]
fn two_looks_find_each_hung_kernel_stuck() {
    let mut cases = HungCase::all();
    cases.retain(|case| !["busy", "one_behind"].contains(&case.kernel));
    on_each_case(&cases, |case| {
        let report = report(&interrupt_when_stalled(case, &Scratch::new()));
        let is_stuck = report["processes"][0]["state"] == "stuck";
        case.disagreement(&report).or((!is_stuck).then(|| format!("{}: {report}", case.kernel)))
    });
}

#[test]
#[ignore = "needs a GPU that cuda-gdb can attach to, and PyTorch"]
fn a_healthy_training_loop_is_left_to_end_with_right_results() {
    let (_gpu, scratch) = (harness::gpu(), Scratch::new());
    let job = Running::start(&mut scratch.python(&["training"]));
    let report = scratch.look_at(&job, 0);
    let state = report["processes"][0]["state"].as_str().unwrap();
    assert!(["progressing", "idle"].contains(&state), "{report:#}");
    assert!(job.finish().starts_with("right: True"));
}

#[test]
#[ignore = "needs a GPU that cuda-gdb can attach to, and Python"]
fn a_stalled_kernel_is_told_from_a_slow_one_and_both_go_on() {
    let (_gpu, scratch) = (harness::gpu(), Scratch::new());
    let cubin = hung_cubin();
    for (kernel, threads, n, state, status) in
        [("timed_spin", "32", "0", "stuck", 1), ("one_behind", "128", "5000", "running", 0)]
    {
        let launch = ["kernel", &cubin, kernel, threads, "buffer", "buffer", n];
        let job = Running::start(&mut scratch.python(&launch));
        let report = scratch.look_at(&job, status);
        assert_eq!(report["kernels"][0]["state"], state, "{report:#}");
        assert_eq!(job.finish(), "status 0\n");
    }
}

#[test]
#[ignore = "needs a GPU that cuda-gdb can attach to, and Python"]
fn a_kernel_that_trapped_is_said_to_have_on_its_line() {
    let (gpu, scratch) = (harness::gpu(), Scratch::new());
    let source = harness::source("trap");
    let cubin = Toolchain::new().unwrap().build(&source, harness::targets(&gpu)[0]).unwrap();
    let launch =
        ["kernel", cubin.path().to_str().unwrap(), "gains", "96", "buffer", "buffer", "buffer"];
    let job = Running::start(&mut scratch.python(&launch));
    let fault = scratch.look_at(&job, 1)["kernels"][0]["faults"][0].clone();
    let line = source.text().lines().nth(fault["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert!(fault["kind"] == "trap" && line.contains("prices[day + 1]"), "{fault:#}");
    job.finish();
}

#[test]
#[ignore = "needs a GPU that takes core dumps, and PyTorch"]
fn the_drivers_dump_of_an_exception_names_it() {
    let (_gpu, cubin) = (harness::gpu(), hung_cubin());
    let null_pointer = ["kernel", &cubin, "busy", "64", "buffer", "0", "0"];
    // PyTorch's code is not ours to keep.
    for (fixture, job, words, opcode) in [
        (Some("illegal_address"), &null_pointer[..], "an illegal address", "STG"),
        (None, &["bad_index"], "a failed assertion", "CALL"),
    ] {
        let scratch = Scratch::new();
        let dump = scratch.0.path().join("dump");
        let mut job = scratch.python(job);
        job.env("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1").env("CUDA_COREDUMP_FILE", &dump);
        job.env(
            "CUDA_COREDUMP_GENERATION_FLAGS",
            "skip_global_memory,skip_local_memory,skip_constbank_memory",
        );
        job.output().unwrap();
        fixture.inspect(|name| keep_file(&dump, name));
        let fault =
            report(&scratch.why().arg(dump).output().unwrap())["kernels"][0]["faults"][0].clone();
        println!("{fault}");
        assert!(fault["message"].as_str().unwrap().contains(words));
        assert!(fault["instruction"].as_str().unwrap().contains(opcode));
    }
}

#[test]
#[ignore = "needs a GPU that cuda-gdb can attach to, and PyTorch"]
fn under_torchrun_the_stalled_rank_is_named_and_all_can_save_their_work() {
    let (report, printed) = interrupt_torchrun(&Scratch::new());
    assert_eq!(report["processes"][1]["state"], "stuck");
    assert_eq!(printed.matches("saved its work").count(), 2, "{printed}");
}

#[test]
#[ignore = "needs a GPU that takes core dumps, and PyTorch"]
fn under_torchrun_the_drivers_dumps_are_whole() {
    let (report, _) = interrupt_torchrun(&Scratch::new().without_debugger());
    assert_eq!(report["processes"][1]["state"], "waiting");
}

/// Runs two ranks, of which the second stalls. Returns the report, and all else that was printed.
fn interrupt_torchrun(scratch: &Scratch) -> (Value, String) {
    let (_gpu, mut why) = (harness::gpu(), scratch.why());
    why.args(["--", "torchrun", "--standalone", "--nproc-per-node=2"]).arg(scratch.script());
    why.args(["ranks", &hung_cubin(), "timed_wait", "64", "buffer", "buffer", "0"]);
    let mut why = why.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(why.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "ready"));
    press_ctrl_c(why.id());
    let printed = lines.join("\n");
    let output = Output { stderr: printed.clone().into(), ..why.wait_with_output().unwrap() };
    let report = report(&output);
    println!("{}", report["processes"]);
    let ranks = report["processes"].as_array().unwrap().iter();
    let ranks = ranks.map(|it| json!([it["rank"], it["behind"], it["gpus"][0]["number"]]));
    assert_eq!(json!(ranks.collect_vec()), json!([[0, false, 0], [1, true, 0]]), "{printed}");
    assert_eq!((output.status.code(), &report["errors"]), (Some(1), &json!([])));
    (report, printed)
}

/// A `TMPDIR`, which is also first on `PATH`.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        fs::write(scratch.script(), include_str!("why_jobs.py")).unwrap();
        scratch
    }

    /// Has attaching fail, so that the driver takes the dump.
    fn without_debugger(self) -> Self {
        symlink("/bin/false", self.0.path().join("cuda-gdb")).unwrap();
        self
    }

    fn script(&self) -> PathBuf {
        self.0.path().join("why_jobs.py")
    }

    fn python(&self, arguments: &[&str]) -> Command {
        let mut python = Command::new("python3");
        python.arg(self.script()).args(arguments);
        python
    }

    fn why(&self) -> Command {
        let path = format!("{}:{}", self.0.path().display(), env::var("PATH").unwrap());
        let mut why = harness::warplock_with_toolkit();
        why.args(["why", "--format=json"]).env("TMPDIR", self.0.path()).env("PATH", path);
        why
    }

    fn look_at(&self, job: &Running, status: i32) -> Value {
        let start = Instant::now();
        let output = self.why().arg(format!("--pid={}", job.process.id())).output().unwrap();
        let report = report(&output);
        let kernel = &report["kernels"][0];
        println!("after {:.1?}: {} {}", start.elapsed(), report["processes"], kernel["causes"]);
        if kernel["state"] == "faulted" {
            keep(&output, "trap");
        }
        assert_eq!(output.status.code(), Some(status), "{report:#}");
        report
    }
}

/// A job of `why_jobs.py` that has said that it is ready.
struct Running {
    process: Child,
    printed: BufReader<ChildStdout>,
}

impl Running {
    fn start(job: &mut Command) -> Self {
        let mut process = job.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut printed, mut line) =
            (BufReader::new(process.stdout.take().unwrap()), String::new());
        printed.read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        Self { process, printed }
    }

    /// Tells it to end, and returns the rest of its output.
    fn finish(mut self) -> String {
        let mut rest = String::new();
        drop(self.process.stdin.take());
        self.printed.read_to_string(&mut rest).unwrap();
        assert!(self.process.wait().unwrap().success());
        print!("{rest}");
        rest
    }
}

fn hung_cubin() -> String {
    let case = &HungCase::all()[0];
    let cubin = Toolchain::new().unwrap().build(&case.fixture.ptx(), case.target()).unwrap();
    cubin.path().to_str().unwrap().to_owned()
}

fn report(output: &Output) -> Value {
    let notes = String::from_utf8_lossy(&output.stderr);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("no report: {notes}"))
}

fn keep(output: &Output, name: &str) {
    let notes = String::from_utf8_lossy(&output.stderr);
    let dump = notes.lines().find_map(|line| line.strip_prefix("note: the dump is kept in "));
    keep_file(dump.unwrap_or_else(|| panic!("no dump: {notes}")).as_ref(), name);
}

fn keep_file(dump: &Path, name: &str) {
    if let Some(folder) = env::var_os(KEEP) {
        fs::copy(dump, Path::new(&folder).join(name)).unwrap();
    }
}

fn press_ctrl_c(process: u32) {
    Command::new("sh").args(["-c", &format!("kill -INT {process}")]).status().unwrap();
}

/// Asserts that no case has a `disagreement`. In a child of [`interrupt_when_stalled`], it launches that one's kernel.
fn on_each_case(cases: &[HungCase], disagreement: impl Fn(&HungCase) -> Option<String>) {
    if let Ok(kernel) = env::var(KERNEL) {
        stall(cases.iter().find(|case| case.kernel == kernel).unwrap());
    }
    let _gpu = harness::gpu();
    let wrong = cases.iter().filter_map(disagreement);
    assert_eq!(wrong.inspect(|it| println!("{it}")).collect_vec(), [""; 0]);
}

/// Runs the calling test again under `warplock why`, as the program that hangs.
fn interrupt_when_stalled(case: &HungCase, scratch: &Scratch) -> Output {
    let mut why = scratch.why();
    why.args(["--", "env", "--unset=WARPLOCK_CUDA"]).arg(env::current_exe().unwrap());
    why.args(["--ignored", "--exact", thread::current().name().unwrap()]);
    why.env(KERNEL, case.kernel).output().unwrap()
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
        press_ctrl_c(parent_id());
        thread::sleep(PATIENCE);
        watchdog.fire().unwrap();
    }
    process::exit(0)
}
