//! `run`, `bench` and `doctor` where there is no GPU that they can use.

use std::{fs, path::Path, process, sync::LazyLock};

use assert_cmd::Command;
use predicates::{prelude::*, str::contains};

use crate::warplock;

const NEED_A_GPU: [&[&str]; 2] = [&["run", "spin"], &["bench"]];

/// The command, with `fixtures/fake_driver.rs` for a driver.
pub(crate) fn with_driver(version: u32, gpu_major: u32) -> Command {
    static FOLDER: LazyLock<&Path> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/fake_driver.rs");
        let flags = [
            "--edition=2024",
            "--crate-type=cdylib",
            "--crate-name=cuda",
            "-Dwarnings",
            source,
            "--out-dir",
        ];
        assert!(process::Command::new("rustc").args(flags).arg(folder).status().unwrap().success());
        // An installed driver has both names.
        fs::copy(folder.join("libcuda.so"), folder.join("libcuda.so.1")).unwrap();
        folder
    });
    let mut command = warplock();
    command.env("LD_LIBRARY_PATH", *FOLDER);
    command.env("FAKE_DRIVER", version.to_string()).env("FAKE_GPU", gpu_major.to_string());
    command
}

fn one_line(text: &str) -> impl Predicate<str> {
    contains(text).and(contains("\n").count(1))
}

#[test]
fn no_driver_or_no_gpu_is_one_line_and_exit_2() {
    for arguments in NEED_A_GPU {
        let mut command = warplock();
        let hidden = command.args(arguments).env("CUDA_VISIBLE_DEVICES", "").assert();
        hidden
            .code(2)
            .stdout("")
            .stderr(one_line("no NVIDIA driver found").or(one_line("sees no GPU")));
    }
}

#[test]
fn each_reason_why_a_gpu_cannot_be_used_is_named() {
    for (version, gpu_major, reason) in [
        (12_090, 0, "the NVIDIA driver sees no GPU"),
        (12_020, 9, "the NVIDIA driver is for CUDA 12.2"),
        (12_090, 14, "Fake is an sm_140 GPU, and warplock supports sm_50 to sm_121"),
    ] {
        for arguments in NEED_A_GPU {
            with_driver(version, gpu_major)
                .args(arguments)
                .assert()
                .code(2)
                .stderr(one_line(reason));
        }
        with_driver(version, gpu_major).arg("doctor").assert().success().stdout(contains(reason));
    }
}

#[test]
fn benchmarks_refuse_a_gpu_that_their_peers_cannot_run_on() {
    with_driver(12_090, 6).arg("bench").assert().code(2).stderr(one_line("need sm_70"));
}

#[test]
fn doctor_names_the_tools_and_targets_and_fetches_nothing() {
    let cache = tempfile::tempdir().unwrap();
    let mut command = with_driver(12_090, 9);
    command.arg("doctor").env("WARPLOCK_CACHE", cache.path()).env_remove("WARPLOCK_CUDA");
    command.assert().success().stdout(
        contains("rustc 1.95.0")
            .and(contains("to be fetched").count(3))
            .and(contains("native target sm_90, legacy target compute_52:sm_90")),
    );
    assert_eq!(cache.path().read_dir().unwrap().count(), 0);
}

#[test]
fn an_unknown_name_is_refused_with_the_known_ones_before_a_gpu_is_looked_for() {
    warplock()
        .args(["run", "spun"])
        .assert()
        .code(2)
        .stderr(one_line("`spun`").and(contains("spin, ")));
    warplock()
        .args(["bench", "spun"])
        .assert()
        .code(2)
        .stderr(one_line("`spun`").and(contains("native/")));
}
