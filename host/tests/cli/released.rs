//! What users stored with a release still works. `releases/README.md` describes the files.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use fs_err as fs;
use itertools::Itertools;
use serde_json::Value;
use walkdir::WalkDir;
use warplock_review::{Input, Reviewer};
use warplock_toolchain::Toolchain;

use crate::check;

fn releases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("releases")
}

/// The files of this kind that any release wrote.
fn stored(extension: &str) -> Vec<PathBuf> {
    let entries = WalkDir::new(releases()).min_depth(2).max_depth(2).into_iter();
    let files = entries.map(|entry| entry.unwrap().into_path());
    let files = files.filter(|file| {
        file.extension().is_some_and(|it| it == extension)
            && !file.starts_with(releases().join("bank"))
    });
    let files = files.collect_vec();
    assert!(!files.is_empty(), "no release has a .{extension} file");
    files
}

/// The PTX that a stored file was made from.
fn input_of(stored: &Path) -> PathBuf {
    releases().join("inputs").join(stored.file_name().unwrap()).with_extension("ptx")
}

/// Every field that has a value, with the value's type, as in `.kernels[].name: string`.
fn fields(value: &Value, path: &str) -> BTreeSet<String> {
    let leaf = |kind| [format!("{path}: {kind}")].into();
    match value {
        Value::Object(object) => {
            object.iter().flat_map(|(name, it)| fields(it, &format!("{path}.{name}"))).collect()
        }
        Value::Array(items) => {
            items.iter().flat_map(|item| fields(item, &format!("{path}[]"))).collect()
        }
        Value::String(_) => leaf("string"),
        Value::Number(_) => leaf("number"),
        Value::Bool(_) => leaf("boolean"),
        Value::Null => BTreeSet::new(),
    }
}

/// A later checker may find more, so the verdicts are not part of the format.
fn with_verdicts_of(current: &str, released: &str) -> String {
    let is_verdict = |line: &&str| {
        matches!(line.split(' ').next(), Some("clean" | "warning" | "error" | "unknown"))
    };
    let mut verdicts = current.lines().filter(is_verdict);
    let lines = released.lines();
    lines.map(|line| if is_verdict(&line) { verdicts.next().unwrap() } else { line }).join("\n")
}

#[test]
fn a_snapshot_of_the_same_code_is_the_same_or_is_upgraded() {
    crate::fetch_tools();
    let shown = ["sm_90", "compute_52:sm_90"].map(|it| it.parse().unwrap());
    for file in stored("snapshot") {
        let input = Input::open(input_of(&file)).unwrap();
        let review = Reviewer::new(Toolchain::new().unwrap()).review(&input).unwrap();
        let released = fs::read_to_string(&file).unwrap();
        let current = if released.starts_with("warplock snapshot 1:") {
            review.snapshot()
        } else {
            review.folded_snapshot(&shown)
        };
        let released = with_verdicts_of(&current, &released);
        assert_eq!(review.upgrade_snapshot(&released, &shown).unwrap(), current);
        assert_eq!(
            review.migrate_snapshot(&released, &shown).unwrap(),
            review.folded_snapshot(&shown)
        );
        if !current.contains("FENCE.VIEW.ASYNC") {
            snapbox::assert_data_eq!(current.trim_end(), released);
        }
    }
}

#[test]
fn a_report_keeps_its_version_and_every_field() {
    for (format, version) in [("json", "schema"), ("sarif", "version")] {
        for file in stored(format) {
            let output = check(input_of(&file)).args(["--format", format]).output().unwrap();
            let [released, current]: [Value; 2] = [fs::read(&file).unwrap(), output.stdout]
                .map(|text| serde_json::from_slice(&text).unwrap());
            assert_eq!(released[version], current[version]);
            let lost = &fields(&released, "") - &fields(&current, "");
            assert!(lost.is_empty(), "{} had {lost:?}", file.display());
        }
    }
}

#[test]
fn the_rust_that_users_wrote_still_builds() {
    for file in stored("rs") {
        let output = check(&file).arg("--target=sm_90").output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    }
}
