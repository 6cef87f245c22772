//! `warplock run INPUT`, and how its child process ends.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness;

/// `wait` for a 7 that never comes, which ends by itself after five seconds.
const WAIT: &str = "--kernel wait --block 1 --arg u32[2] --arg u32=7 --arg u32=5000";

fn saved(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::with_prefix("my kernel ").unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn command(file: &NamedTempFile, options: &str) -> Command {
    let mut command = harness::warplock();
    command.arg("run").arg(file.path()).args(options.split(' '));
    command
}

/// The exit status, and the results or else the complaint.
fn run_text(text: &str, options: &str) -> (i32, String) {
    let _gpu = harness::gpu();
    let output = command(&saved(text), options).output().unwrap();
    let printed = if output.stdout.is_empty() { output.stderr } else { output.stdout };
    (output.status.code().unwrap(), String::from_utf8(printed).unwrap())
}

fn run(options: &str) -> (i32, String) {
    run_text(harness::source(gpu_tests::RUN_AS_A_FILE).text(), options)
}

fn result((status, printed): (i32, String)) -> (i32, Value) {
    let document: Value = serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{printed}"));
    (status, document["results"][0].clone())
}

#[test]
#[ignore = "needs a GPU"]
fn buffers_are_printed_afterwards() {
    let (status, printed) = run("--kernel scale --arg u32[]=1,2,3 --arg u8=10 --arg u64[32]");
    println!("{printed}");
    assert_eq!(status, 0);
    assert!(printed.ends_with("argument 1: u32 [1, 2, 3]\nargument 3: u64 [10, 20, 30, 0 × 29]\n"));
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_that_does_not_suit_the_kernel_exits_2() {
    for (options, complaint) in [
        ("--arg u32[3]", "takes 3 argument(s), but 1 were given"),
        ("--arg u32[3] --arg u32=1 --arg u64[3]", "takes 1 bytes as argument 2, and 4 were given"),
        (
            "--arg u32[3] --arg u8=1 --arg u64[3] --grid 100000 --cooperative",
            "the largest grid that can",
        ),
    ] {
        let (status, printed) = run(&format!("--kernel scale {options}"));
        assert!(status == 2 && printed.contains(complaint), "{status}: {printed}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_fails_takes_only_its_own_process_down() {
    let (status, result) = result(run("--kernel fail --format json"));
    assert_eq!((status, &result["observed"]), (1, &json!("failed")));
}

#[test]
#[ignore = "needs a GPU"]
fn a_forced_kernel_stalls_as_predicted_and_its_rescue_frees_it() {
    let legacy = harness::targets(&harness::gpu())[1];
    let options = format!(
        "--kernel spin --arg u32[1] --arg u32[1] --target {legacy} --force --deadline 0.2 --rescue 1 --format json"
    );
    let (status, result) =
        result(run_text(include_str!("../../../device/kernels/spin.rs"), &options));
    assert_eq!(
        (status, &result["expected"], &result["observed"]),
        (1, &json!("stalled"), &json!("stalled"))
    );
    assert!(result["details"].to_string().contains("freed it"), "{result:#}");
    assert_eq!(
        [&result["buffers"][0]["values"], &result["buffers"][1]["values"]],
        [&json!([1]), &json!([0])]
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_past_its_deadline_with_no_rescue_is_ended_by_the_watchdog_or_else_killed() {
    for (flag, end) in [("", "the watchdog ended it"), (" --cooperative", "killed")] {
        let (status, result) = result(run(&format!("{WAIT} --deadline 0.1 --format json{flag}")));
        assert_eq!((status, &result["observed"]), (1, &json!("stalled")));
        assert!(result["details"].to_string().contains(end), "{result:#}");
        assert_eq!(result["buffers"][0]["values"], json!([0, 1]));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_stall_on_an_mbarrier_is_predicted_from_the_arguments_and_ended() {
    let suites = sass_cases::BarrierSuite::known();
    let launch =
        "--target sm_90a --kernel ring_zero_trip --block 160 --arg i32[4096] --arg i32[4096]";
    for (tiles, fate) in [(0, "stalled"), (5, "finished")] {
        let options = format!("{launch} --arg i32={tiles} --force --deadline 0.2 --format json");
        let (_, result) = result(run_text(suites[0].source.text(), &options));
        assert_eq!([&result["expected"], &result["observed"]], [fate; 2], "{result:#}");
        assert_eq!(result["details"].to_string().contains("watchdog"), tiles == 0, "{result:#}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_with_a_race_is_run_and_exits_1() {
    let mut suites = sass_cases::BarrierSuite::known().into_iter();
    let races = suites.find(|suite| suite.source.name() == "races").unwrap();
    let launch = "--target sm_90a --block 128 --arg i32[4096] --arg i32[4096] --arg i32=0";
    for (kernel, expected) in [("reversed_bad", 1), ("reversed_good", 0)] {
        let options = format!("{launch} --kernel {kernel} --format json");
        let (status, result) = result(run_text(races.source.text(), &options));
        assert_eq!((status, &result["observed"]), (expected, &json!("finished")), "{result:#}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_prints_runs_beside_the_watchdog() {
    let options =
        "--kernel four_threads --block 128 --arg u32[1] --arg u32[1024] --deadline 1 --format json";
    let (status, result) =
        result(run_text(include_str!("../../../device/kernels/four_threads.rs"), options));
    assert_eq!((status, &result["observed"]), (0, &json!("finished")), "{result:#}");
    assert!(result["printed"].as_str().unwrap().contains("thread 57 has the lock"));
}

#[test]
#[ignore = "needs a GPU that takes core dumps"]
fn a_stall_is_explained() {
    let suites = sass_cases::BarrierSuite::known();
    let options = "--target sm_90a --kernel mbar_count_bad --block 128 --arg i32[1] --arg i32[128] --arg i32=0 \
        --force --deadline 0.2 --format json";
    let (_, result) = result(run_text(suites[0].source.text(), options));
    let wait = &result["why"]["waits"][0];
    assert_eq!(
        json!([wait["kind"], wait["arrived"], wait["expected"]]),
        json!(["mbarrier", 4, 128]),
        "{result:#}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn the_child_dies_with_its_parent() {
    let _gpu = harness::gpu();
    let file = saved(harness::source(gpu_tests::RUN_AS_A_FILE).text());
    for signal in ["INT", "KILL"] {
        let mut parent =
            command(&file, &format!("{WAIT} --deadline 10")).stdout(Stdio::null()).spawn().unwrap();
        assert!(within(300, || has_worker(parent.id())), "no child was started");
        // Time for the child to start the driver and the kernel.
        thread::sleep(Duration::from_secs(1));
        let kill = format!("kill -{signal} {}", parent.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(parent.wait().unwrap().code(), None, "SIG{signal} did not end the command");
        assert!(within(20, || !has_worker(parent.id())), "the child outlived SIG{signal}");
    }
}

fn within(tenths_of_a_second: u32, is_so: impl Fn() -> bool) -> bool {
    (0..tenths_of_a_second).any(|_| {
        thread::sleep(Duration::from_millis(100));
        is_so()
    })
}

fn has_worker(parent: u32) -> bool {
    let arguments = format!("\0worker\0{parent}\0");
    let mut commands = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|process| fs::read(process.ok()?.path().join("cmdline")).ok());
    commands.any(|command| command.ends_with(arguments.as_bytes()))
}

#[test]
#[ignore = "needs a GPU, and nvdisasm from CUDA_HOME or the network"]
fn the_drivers_own_code_for_old_ptx_has_the_deadlock() {
    let _gpu = harness::gpu();
    let file = saved(include_str!("../../../host/tests/fixtures/locks.ptx"));
    let mut check = harness::warplock_with_toolkit();
    check.args(["check", "--jit", "--format=json"]).arg(file.path());
    let output = check.output().unwrap();

    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let [every_thread, first_thread] = [0, 1].map(|index| &report["kernels"][index]);
    assert_eq!(
        [&every_thread["findings"][0]["rule"], &first_thread["verdict"]],
        ["warp-deadlock", "clean"]
    );
    assert!(every_thread["assembler"].as_str().unwrap().contains("JIT"));
}

#[test]
#[ignore = "needs a GPU"]
fn collections_are_passed_empty_and_printed_afterwards() {
    let types = "AppendBuffer<u32> List<u32> Stack<u32> Queue<u32> Pool<u32> Set<u64> HashMap<u32,[u64;2]> Table<u32,u64>";
    let arguments: String = types.split(' ').flat_map(|name| [" --arg ", name, "[8]"]).collect();
    let (status, printed) = run(&format!("--kernel fill_each --block 2{arguments}"));
    assert_eq!(status, 0, "{printed}");
    let expected = "\
argument 1: AppendBuffer<u32> [1, 1]
argument 2: List<u32> [2, 2]
argument 3: Stack<u32> [3, 3]
argument 4: Queue<u32> [4, 4]
argument 5: Pool<u32> []
argument 6: Set<u64> [0, 1]
argument 7: HashMap<u32, [u64; 2]> [0: [6, 7], 1: [6, 7]]
argument 8: Table<u32, u64> [8: 18]
";
    assert!(printed.ends_with(expected), "{printed}");
}
