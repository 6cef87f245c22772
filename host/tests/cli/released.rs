//! What users wrote for a release, or stored with it, still works. `releases/README.md` describes the files.

use std::path::{Path, PathBuf};

use fs_err as fs;
use itertools::Itertools;
use serde_json::Value;
use warplock_review::{Input, Reviewer};
use warplock_toolchain::Toolchain;

use crate::{stdout, warplock};

/// Sentences for people, which a later release may word better.
const PROSE: [&str; 6] = ["message", "remedy", "reason", "text", "markdown", "version"];

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).sorted()
}

fn releases() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("releases");
    let releases = entries(&folder).filter(|path| path.is_dir()).collect_vec();
    assert!(!releases.is_empty());
    releases
}

fn stored_ptx() -> Vec<PathBuf> {
    let files = releases().into_iter().flat_map(|release| entries(&release.join("stored")));
    files.filter(|file| file.extension().is_some_and(|kind| kind == "ptx")).collect()
}

/// What the release wrote into `file`. While that release is being made, it is `current`.
fn recorded(file: &Path, current: &str) -> String {
    let version = std::env::var_os("RECORD");
    if version.is_some_and(|version| file.iter().contains(&*version)) && !file.exists() {
        fs::write(file, current).unwrap();
    }
    fs::read_to_string(file).unwrap()
}

/// The path of a field of `old` that `new` lacks, or gives another value. A list may have grown.
fn lost_field(old: &Value, new: &Value, path: &str) -> Option<String> {
    let is_kept = match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            let mut fields = fields.iter();
            return fields
                .find_map(|(name, old)| lost_field(old, &new[name], &format!("{path}.{name}")));
        }
        (Value::Array(old), Value::Array(new)) => {
            let is_kept = |old| new.iter().any(|new| lost_field(old, new, path).is_none());
            return old.iter().position(|old| !is_kept(old)).map(|at| format!("{path}[{at}]"));
        }
        (Value::String(_), Value::String(_)) if PROSE.iter().any(|name| path.ends_with(name)) => {
            true
        }
        _ => old == new,
    };
    (!is_kept).then(|| path.to_owned())
}

/// A line such as `check --format` for each flag that the help shows.
fn flags() -> Vec<String> {
    let help = |command: &str| stdout(warplock().args(command.split(' ')), 0);
    let overview = help("--help");
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = listed.map_while(|line| line.split_whitespace().next());
    let of_command = |command: &str| {
        let help = help(&format!("help {command}"));
        let words = help.lines().flat_map(|line| {
            line.split([' ', ','])
                .filter(|word| !word.is_empty())
                .take_while(|word| word.starts_with('-') && word.contains(char::is_alphabetic))
        });
        words.map(|flag| format!("{command} {flag}")).collect_vec()
    };
    commands.filter(|&command| command != "help").flat_map(of_command).collect()
}

#[test]
fn every_flag_is_still_taken() {
    let current = flags();
    for release in releases() {
        let released = recorded(&release.join("flags.txt"), &(current.join("\n") + "\n"));
        assert!(released.contains("check --format\n"));
        let lost = released.lines().filter(|flag| !current.iter().contains(&flag.to_string()));
        assert_eq!(lost.collect_vec(), [""; 0], "deprecate a flag, and never remove it");
    }
}

#[test]
fn every_kernel_and_experiment_still_builds() {
    for release in releases() {
        let mut command = warplock();
        command.args(["check", "--format=json", "--target=compute_52:sm_75", "--target=sm_90"]);
        let files = entries(&release.join("kernels")).collect_vec();
        let report: Value = serde_json::from_str(&stdout(command.args(&files), 1)).unwrap();
        let kernels = report["kernels"].as_array().unwrap();
        let native = kernels.iter().filter(|kernel| kernel["target"] == "sm_90");
        assert_eq!(native.map(|kernel| kernel["input"].as_str()).unique().count(), files.len());
    }
}

#[test]
fn a_snapshot_of_the_same_code_is_the_same() {
    crate::fetch_tools();
    for ptx in stored_ptx() {
        let review = Reviewer::new(Toolchain::new().unwrap()).review(&Input::open(&ptx).unwrap());
        let snapshot = review.unwrap().snapshot();
        snapbox::assert_data_eq!(&snapshot, recorded(&ptx.with_extension("snapshot"), &snapshot));
    }
}

#[test]
fn a_report_keeps_every_field_and_value() {
    for (ptx, format) in stored_ptx().into_iter().cartesian_product(["json", "sarif"]) {
        let mut command = warplock();
        command.current_dir(ptx.parent().unwrap()).arg("check").arg(ptx.file_name().unwrap());
        let output = command.args(["--format", format]).output().unwrap().stdout;
        let current = String::from_utf8(output).unwrap();
        let released = recorded(&ptx.with_extension(format), &current);
        let [old, new] = [released, current].map(|text| serde_json::from_str(&text).unwrap());
        assert_eq!(lost_field(&old, &new, format), None, "in the report on {}", ptx.display());
    }
}

#[test]
fn a_field_that_is_dropped_or_changed_is_noticed() {
    let lost = |new: &str| {
        let old = serde_json::json!({ "a": [{ "b": 1 }], "message": "x" });
        lost_field(&old, &serde_json::from_str(new).unwrap(), "")
    };
    assert_eq!(lost(r#"{"a": [0, {"b": 1, "c": 2}], "message": "y"}"#), None);
    assert_eq!(lost(r#"{"a": [{"b": 2}], "message": "x"}"#).unwrap(), ".a[0]");
    assert_eq!(lost(r#"{"a": [{"b": 1}]}"#).unwrap(), ".message");
}
