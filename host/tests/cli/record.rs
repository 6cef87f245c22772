//! `warplock record` as far as it goes with no GPU, and `warplock check` on recordings that a GPU has left.

use std::{
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::{Path, PathBuf},
};

use assert_cmd::Command;
use fs_err as fs;
use tempfile::TempDir;

use crate::{check, files::fixture, refusal, stdout, warplock};

/// The GPU tests of `record` made these. The kernels are in `planted.cu` and `record_kernels.py`, beside those tests.
pub(crate) fn copy_recording(name: &str, to: &Path) {
    fs::create_dir(to).unwrap();
    for file in fs::read_dir(fixture("recordings").join(name)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// A copy of one, with a space in its path.
struct Recording(TempDir);

impl Recording {
    fn new(name: &str) -> Self {
        let recording = Self(TempDir::with_prefix("my job ").unwrap());
        copy_recording(name, &recording.path());
        recording
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("run")
    }

    /// The first file that has `text`.
    fn file_with(&self, text: &str) -> PathBuf {
        let files = fs::read_dir(self.path()).unwrap().map(|file| file.unwrap().path());
        let has_text =
            |file: &PathBuf| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text);
        files.filter(has_text).min().unwrap()
    }

    fn replace(self, old: &str, new: &str) -> Self {
        let file = self.file_with(old);
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(old, new)).unwrap();
        self
    }

    #[track_caller]
    fn assert_report(&self, status: i32, parts: &[&str]) {
        let report = stdout(&mut check(self.path()), status);
        parts.iter().for_each(|part| assert!(report.contains(part), "no {part:?} in\n{report}"));
    }
}

#[test]
fn a_race_is_an_error_for_the_recorded_count_alone() {
    let parts =
        ["error[data-race]", "planted.cu:9", "its launch has 4 blocks, where argument 2 is 2"];
    Recording::new("race").assert_report(1, &parts);
    Recording::new("race").replace(r#"{"i32":2}"#, r#"{"i32":1}"#).assert_report(0, &["1 clean"]);
}

#[test]
fn a_hang_is_found_in_the_block_whose_recorded_length_is_odd() {
    let parts = [
        "error[barrier-deadlock]",
        "planted.cu:41",
        "of its block or cluster is 1",
        "1 error, 1 clean",
    ];
    Recording::new("hang").assert_report(1, &parts);
    Recording::new("hang").replace("[4,7]", "[4,6]").assert_report(0, &["2 clean"]);
}

#[test]
fn an_early_load_is_an_error_only_if_the_kernel_before_writes_there() {
    let dependency = || Recording::new("dependency");
    dependency().assert_report(
        1,
        &["error[missing-dependency-wait]", "`produce`, which was given the same pointer"],
    );
    dependency()
        .replace(r#""dependent":true"#, r#""dependent":false"#)
        .assert_report(0, &["2 clean"]);
    // `produce` reads through its first pointer, and writes through its second.
    let [first, second] = [r#""0":{"to":"a1","offset":0}"#, r#""8":{"to":"a0","offset":0}"#];
    let swapped = dependency()
        .replace(first, &first.replace("a1", "a0"))
        .replace(second, &second.replace("a0", "a1"));
    swapped.assert_report(0, &["2 clean"]);
    let nearby = dependency().replace(second, &second.replace(":0", ":4096"));
    nearby.assert_report(0, &["warning[missing-dependency-wait]"]);
}

#[test]
fn what_a_recording_left_out_or_lacks_is_said() {
    let recording = Recording::new("hang")
        .replace("[4,7]", "[4,6]")
        .replace(r#""left_out":0"#, r#""left_out":12"#);
    recording.assert_report(0, &["left out, up to 12 of them"]);
    let recording = recording.replace(r#""gaps":[]"#, r#""gaps":["the disk was full"]"#);
    recording.assert_report(1, &["unknown: the disk was full", "1 unknown, 2 clean"]);
}

#[test]
fn a_recording_is_read_from_an_archive_and_past_what_a_killed_job_leaves() {
    let recording = Recording::new("dependency");
    fs::write(recording.path().join(".warplock-draft"), r#"{"format":"warplock launches 1","co"#)
        .unwrap();
    fs::copy(
        Recording::new("race").file_with("\x7fELF"),
        recording.path().join("unlaunched.cubin"),
    )
    .unwrap();
    let mut tar = Command::new("tar");
    tar.current_dir(&recording.0).args(["czf", "run.tgz", "run"]).assert().success();
    let report = stdout(&mut check(recording.0.path().join("run.tgz")), 1);
    assert!(report.contains("2 kernels on 1 target: 1 error, 1 clean"), "{report}");
}

#[test]
fn a_cut_or_foreign_recording_gets_one_line() {
    let cause = |damage: &dyn Fn(&Recording)| {
        let recording = Recording::new("race");
        damage(&recording);
        refusal(&mut check(recording.path()))
    };
    let cut = |text: &'static str, length: usize| {
        cause(&move |it| {
            fs::write(it.file_with(text), &fs::read(it.file_with(text)).unwrap()[..length])
                .unwrap();
        })
    };
    let removed =
        |text: &'static str| cause(&move |it| fs::remove_file(it.file_with(text)).unwrap());
    let halved = cause(&|it| {
        for file in fs::read_dir(it.path()).unwrap().map(|file| file.unwrap().path()) {
            let bytes = fs::read(&file).unwrap();
            fs::write(file, &bytes[..bytes.len() / 2]).unwrap();
        }
    });
    let newer = Recording::new("race").replace("launches 1", "launches 2");
    for (message, expected) in [
        (halved, "is cut short"),
        (cut("launches 1", 100), "is cut short"),
        (cut("launches 1", 0), "has 0 of the 1 kernels"),
        (cut("recording 1", 5), "is cut short"),
        (cut("\x7fELF", 3000), "is cut short"),
        (cut("\x7fELF", 0), "is empty"),
        (removed("launches 1"), "has 0 of the 1 kernels"),
        (removed("\x7fELF"), "which is missing"),
        (refusal(&mut check(newer.path())), "upgrade warplock"),
    ] {
        assert!(message.contains(expected), "no {expected:?} in {message}");
    }
}

/// `warplock record -o run`, in a folder.
fn record(folder: &TempDir) -> Command {
    let mut command = warplock();
    // This spares the download. No job here starts the driver.
    command.current_dir(folder).env("WARPLOCK_CUPTI", "unused").args(["record", "-o", "run"]);
    command
}

#[test]
fn a_job_keeps_its_input_its_output_and_its_status() {
    let folder = TempDir::new().unwrap();
    let job = ["--", "sh", "-c", "cat; echo own >&2; exit 7"];
    let output = record(&folder).args(job).write_stdin("data").assert().code(7).stdout("data");
    let said = String::from_utf8_lossy(&output.get_output().stderr).into_owned();
    assert!(said.starts_with("own\nerror: nothing was recorded: no process"), "{said}");
    assert_eq!(
        fs::metadata(folder.path().join("run")).unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert!(refusal(&mut check(folder.path().join("run"))).contains("is an empty recording"));
}

#[test]
fn a_signal_reaches_the_job_and_its_death_is_ours() {
    let folder = TempDir::new().unwrap();
    let job = "trap 'echo saved; trap - TERM; kill -TERM $$' TERM; kill -TERM $PPID; while sleep 0.05; do :; done";
    let output = record(&folder).args(["--", "sh", "-c", job]).output().unwrap();
    assert_eq!(
        (output.status.signal(), &output.stdout[..]),
        (Some(libc::SIGTERM), &b"saved\n"[..])
    );
}

#[test]
fn nothing_of_the_users_is_overwritten() {
    let recording = Recording::new("race");
    assert!(refusal(record(&recording.0).args(["--", "true"])).contains("pass --append"));
    let appended = record(&recording.0).args(["--append", "--", "true"]).assert().success();
    assert!(
        String::from_utf8_lossy(&appended.get_output().stderr).starts_with("Recorded 1 kernel ")
    );
    recording.assert_report(1, &["error[data-race]"]);

    fs::remove_file(recording.file_with("recording 1")).unwrap();
    assert!(
        refusal(record(&recording.0).args(["--append", "--", "true"])).contains("has other files")
    );
}

#[test]
fn a_job_that_cannot_be_recorded_is_not_started() {
    let folder = TempDir::new().unwrap();
    assert!(
        refusal(record(&folder).args(["--", "no such program"]))
            .contains("cannot run no such program")
    );
    let mut profiled = record(&folder);
    profiled.env("CUDA_INJECTION64_PATH", "profiler.so").args(["--", "echo", "started"]);
    assert!(refusal(&mut profiled).contains("as under a profiler"));
    assert!(!folder.path().join("run").exists());
}
