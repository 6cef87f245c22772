//! `warplock record` on the jobs of `record_jobs.py`, and `warplock check` on what it leaves.

use std::{
    env, fs,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, Output},
};

use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness;

const FILES: [(&str, &str); 3] = [
    ("record_jobs.py", include_str!("record_jobs.py")),
    ("record_kernels.py", include_str!("record_kernels.py")),
    ("planted.cu", include_str!("planted.cu")),
];
/// A folder to keep the recordings in. Those of our own kernels are the fixtures of `host/tests/fixtures/recordings`.
const KEEP: &str = "WARPLOCK_TEST_RECORDINGS";

/// A job that has been recorded into `run`.
struct Recorded {
    folder: TempDir,
    output: Output,
}

impl Recorded {
    fn new(job: &[&str]) -> Self {
        Self::with(job, &[])
    }

    fn with(job: &[&str], variables: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in FILES {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let mut record = harness::warplock();
        record.current_dir(&folder).env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
        record.args(["record", "-o", "run", "--", "timeout", "90", "python3", FILES[0].0]);
        let output = record.args(job).envs(variables.iter().copied()).output().unwrap();
        if let Some(kept) = env::var_os(KEEP) {
            let (run, copy) = (folder.path().join("run"), Path::new(&kept).join(job.join("_")));
            Command::new("cp").arg("-r").args([run, copy]).status().unwrap();
        }
        Self { folder, output }
    }

    /// The report on each kernel of a job that succeeded.
    fn checked(job: &[&str]) -> Vec<Value> {
        let recorded = Self::new(job);
        assert!(recorded.output.status.success(), "{:?}", recorded.output);
        recorded.check()
    }

    fn check(&self) -> Vec<Value> {
        let mut check = harness::warplock_with_toolkit();
        let output = check
            .current_dir(&self.folder)
            .args(["check", "run", "--format=json"])
            .output()
            .unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let kernels = report["kernels"].as_array().unwrap().clone();
        assert_eq!(kernels.len(), self.kernels("run").len(), "{report:#}");
        kernels
    }

    /// The file of each kernel.
    fn kernels(&self, folder: &str) -> Vec<Value> {
        let files =
            fs::read_dir(self.folder.path().join(folder)).unwrap().map(|it| it.unwrap().path());
        let documents = files.filter_map(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
        documents.filter(|document: &Value| document["kernel"].is_string()).collect()
    }
}

/// The rule of each error, and the text of the line that it is on.
fn errors(kernels: &[Value]) -> Vec<(&str, &str)> {
    let findings = kernels.iter().flat_map(|kernel| kernel["findings"].as_array().unwrap());
    let errors = findings.filter(|finding| finding["level"] == "error").map(|finding| {
        let (file, line) =
            (finding["labels"][0]["file"].as_str(), finding["labels"][0]["line"].as_u64());
        let source = FILES.iter().find(|(name, _)| file.is_some_and(|file| file.ends_with(name)));
        let text =
            source.zip(line).and_then(|((_, text), line)| text.lines().nth(line as usize - 1));
        (finding["rule"].as_str().unwrap(), text.unwrap_or_default().trim())
    });
    errors.collect()
}

fn has_kernel(kernels: &[Value], name: &str) -> bool {
    kernels.iter().any(|kernel| kernel["name"].as_str().unwrap().contains(name))
}

#[test]
#[ignore = "needs a GPU, PyTorch and JAX"]
fn every_kernel_of_real_jobs_gets_a_verdict_and_none_is_said_to_hang_or_race() {
    let _gpu = harness::gpu();
    let jobs = ["training", "compiled", "convolution", "jax_step", "decoding", "algebra"];
    let checked = std::thread::scope(|scope| {
        jobs.map(|job| scope.spawn(move || Recorded::checked(&[job]))).map(|it| it.join().unwrap())
    });
    for (job, kernels) in jobs.iter().zip(&checked) {
        println!("{job}: {:?}", kernels.iter().counts_by(|kernel| kernel["verdict"].to_string()));
    }
    let kernels = checked.concat();
    // One of cuBLAS's kernels for TF32 does feed its MMAs without a proxy fence.
    let rules = errors(&kernels).into_iter().map(|(rule, _)| rule);
    assert_eq!(rules.filter(|&rule| rule != "missing-proxy-fence").collect_vec(), [""; 0]);
    let unknown = kernels.iter().filter(|kernel| kernel["verdict"] == "unknown").count();
    assert!(kernels.len() > 100 && 20 * unknown <= kernels.len(), "{unknown} of {}", kernels.len());
}

#[test]
#[ignore = "needs a GPU with tensor copies, and Triton"]
fn tritons_products_are_decided_and_the_hosts_tensor_maps_give_their_boxes() {
    let _gpu = harness::gpu();
    let kernels = Recorded::checked(&["products"]);
    for (name, has_boxes) in [("matmul", true), ("specialised_matmul", false)] {
        let product = kernels.iter().find(|kernel| kernel["name"] == name).unwrap();
        assert!(
            ["clean", "warning"].contains(&product["verdict"].as_str().unwrap()),
            "{product:#}"
        );
        assert_eq!(product.to_string().contains("tensor copies bring"), !has_boxes, "{product:#}");
    }
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn a_graph_is_recorded_only_if_it_is_launched() {
    let _gpu = harness::gpu();
    let kernels = Recorded::checked(&["graph"]);
    assert_eq!([has_kernel(&kernels, "softmax"), has_kernel(&kernels, "Sort")], [true, false]);
}

#[test]
#[ignore = "needs a GPU and CuPy"]
fn the_threads_of_two_processes_share_one_recording() {
    let (_gpu, recorded) = (harness::gpu(), Recorded::new(&["processes"]));
    let [kernel] = &recorded.kernels("run")[..] else { panic!("{:?}", recorded.output) };
    let counts =
        kernel["launches"].as_array().unwrap().iter().map(|it| it["arguments"][1]["i32"].as_i64());
    assert_eq!(counts.sorted().dedup().collect_vec(), [1, 2, 3, 4].map(Some));
    assert_eq!(recorded.check()[0]["verdict"], "clean");
}

#[test]
#[ignore = "needs a GPU and CuPy"]
fn a_race_is_an_error_only_for_the_launch_that_has_it() {
    let _gpu = harness::gpu();
    assert_eq!(
        errors(&Recorded::checked(&["race", "2"])),
        [("data-race", "tile[threadIdx.x] = own + round;")]
    );
    assert_eq!(errors(&Recorded::checked(&["race", "1"])), []);
}

#[test]
#[ignore = "needs a GPU with dependent launch, and Triton"]
fn an_early_load_is_an_error_only_where_the_kernel_before_writes() {
    let _gpu = harness::gpu();
    let kernels = Recorded::checked(&["dependency", "output"]);
    assert_eq!(errors(&kernels), [("missing-dependency-wait", "first = tl.load(early + row)")]);
    assert!(
        Recorded::checked(&["dependency", "weights"]).iter().all(|it| it["verdict"] == "clean")
    );
}

#[test]
#[ignore = "needs a GPU with mbarriers, and CuPy"]
fn a_job_that_hangs_and_is_killed_leaves_the_length_that_hung_it() {
    let _gpu = harness::gpu();
    for (length, fate, rules) in
        [("7", "stalled\n", &["barrier-deadlock"][..]), ("6", "finished\n", &[])]
    {
        let recorded = Recorded::new(&["hang", length]);
        assert_eq!(
            (recorded.output.status.signal(), &recorded.output.stdout[..]),
            (Some(9), fate.as_bytes())
        );
        let kernels = recorded.check();
        let errors = errors(&kernels);
        assert_eq!(errors.iter().map(|error| error.0).collect_vec(), rules);
        assert!(errors.iter().all(|(_, line)| line.contains("row & 1")), "{errors:?}");
    }
}

#[test]
#[ignore = "needs a GPU and CuPy"]
fn a_launch_that_does_not_return_is_recorded_while_it_runs() {
    let _gpu = harness::gpu();
    let recorded = Recorded::with(&["blocked"], &[("CUDA_LAUNCH_BLOCKING", "1")]);
    let [kernel] = &recorded.kernels("copy")[..] else { panic!("{:?}", recorded.output) };
    assert_eq!(kernel["last"]["arguments"][0]["i32"], 1500, "{kernel:#}");
    assert_eq!(
        (kernel["launches"].as_array().unwrap().len(), kernel["left_out"].as_u64()),
        (8, Some(33))
    );
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn a_profiler_that_has_cupti_is_named_and_the_job_goes_on() {
    let (_gpu, recorded) = (harness::gpu(), Recorded::new(&["profiled"]));
    assert!(recorded.output.status.success() && recorded.output.stdout == b"subscribed: True\n");
    let said = String::from_utf8_lossy(&recorded.output.stderr);
    assert!(
        said.contains("error: nothing was recorded") && said.contains("taken by a profiler"),
        "{said}"
    );
}
