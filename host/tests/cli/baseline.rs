//! `warplock check --baseline`, and the fingerprints that it goes by.

use assert_cmd::Command;
use fs_err as fs;
use predicates::str::contains;
use serde_json::Value;

use crate::{files::Files, refusal, stdout, warplock};

const LEGACY: &str = "-t compute_52:sm_75";

/// A lock on a word of its own, which hangs on a legacy target.
fn lock(word: u32) -> String {
    format!(
        "while atom_cas(words.add({word}), 0, 1, Acquire, Device) != 0 {{}}\n\
         *out += 1;\natom_exch(words.add({word}), 0, Release, Device);\n"
    )
}

fn write_kernel(files: &Files, body: &str) {
    let head = r#"#![no_std]
        #![feature(abi_ptx)]
        use core::sync::atomic::Ordering::*;
        use warplock_device::ptx::*;
        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn locks(words: *mut u32, out: *mut u32) { unsafe {"#;
    files.write("k.rs", format!("{head}\n{body}}} }}"));
}

fn check(files: &Files, arguments: &str) -> Command {
    let mut command = warplock();
    command.current_dir(files.path("")).args(["check", "--baseline=known.json"]);
    command.args(arguments.split_whitespace());
    command
}

/// A folder with a kernel of one faulty lock, and its baseline, which gives a reason.
fn accepted_lock() -> Files {
    let files = Files::new();
    write_kernel(&files, &lock(1));
    check(&files, &format!("k.rs {LEGACY} --update-baseline")).assert().success();
    // As an editor on Windows saves it.
    let edited = baseline(&files).replace(r#""reason": """#, r#""reason": "one thread""#);
    files.write("known.json", format!("\u{feff}{}", edited.replace('\n', "\r\n")));
    files
}

fn baseline(files: &Files) -> String {
    fs::read_to_string(files.path("known.json")).unwrap()
}

#[test]
fn an_old_finding_passes_after_an_edit_and_a_new_one_of_its_rule_fails() {
    let files = accepted_lock();
    write_kernel(&files, &format!("\n\nout.add(9).write_volatile(7);\n    {}", lock(1)));
    let report = stdout(&mut check(&files, &format!("k.rs {LEGACY}")), 0);
    assert!(report.contains("0 new, 1 accepted") && !report.contains("warp-deadlock"), "{report}");

    write_kernel(&files, &(lock(2) + &lock(1)));
    let report = stdout(&mut check(&files, &format!("k.rs {LEGACY}")), 1);
    assert!(report.contains("1 new, 1 accepted"), "{report}");
    assert!(
        report.contains("words.add(2)") && !report.contains("atom_cas(words.add(1)"),
        "{report}"
    );

    write_kernel(&files, &lock(1).repeat(2));
    check(&files, &format!("k.rs {LEGACY}")).assert().code(1).stdout(contains("1 new, 1 accepted"));
}

#[test]
fn a_finding_on_another_target_is_new() {
    check(&accepted_lock(), "k.rs -t compute_52:sm_90").assert().code(1);
}

#[test]
fn a_new_warning_or_unknown_fails_until_it_is_accepted() {
    let files = accepted_lock();
    files
        .write("future.ptx", files.run("cat locks.ptx").replace(".target sm_52", ".target sm_200"));
    for input in ["no-fence -t sm_75", "future.ptx"] {
        check(&files, input).assert().code(1);
        check(&files, &format!("{input} --update-baseline")).assert().success();
        check(&files, input).assert().success();
    }
}

#[test]
fn json_and_sarif_carry_the_baselines_fingerprint_and_reason() {
    let files = accepted_lock();
    let report = |format| -> Value {
        let report = stdout(&mut check(&files, &format!("k.rs {LEGACY} --format={format}")), 0);
        serde_json::from_str(&report).unwrap()
    };
    let (finding, result) =
        (&report("json")["kernels"][0]["findings"][0], &report("sarif")["runs"][0]["results"][0]);
    assert!(baseline(&files).contains(&format!(r#""fingerprint": {}"#, finding["fingerprint"])));
    assert_eq!(result["partialFingerprints"]["warplock/v1"], finding["fingerprint"]);
    assert_eq!(
        [
            &finding["accepted"],
            &result["suppressions"][0]["justification"],
            &result["baselineState"]
        ],
        ["one thread", "one thread", "unchanged"]
    );
}

#[test]
fn an_update_drops_only_the_entries_that_it_saw_were_mended() {
    let files = accepted_lock();
    let update = |inputs| check(&files, &format!("{inputs} {LEGACY} --update-baseline"));
    update("k.rs").assert().success();
    update("k.rs locks.ptx -k every_thread").assert().success();
    update("locks.ptx absent").assert().code(2).stderr(contains("left as it was"));
    assert!(baseline(&files).contains("one thread") && baseline(&files).contains("every_thread"));

    write_kernel(&files, "*out = *words;");
    let stale = check(&files, &format!("k.rs locks.ptx {LEGACY}")).assert().success();
    stale.stderr(contains("(warp-deadlock in `locks`) matches nothing"));
    update("k.rs locks.ptx").assert().success();
    assert!(!baseline(&files).contains("one thread"));
}

#[test]
fn a_file_that_is_no_baseline_is_neither_used_nor_replaced() {
    let files = Files::new();
    assert!(refusal(&mut check(&files, "locks.cubin")).contains("write it with --update-baseline"));
    files.write("known.json", "{}");
    assert!(
        refusal(&mut check(&files, "locks.cubin --update-baseline")).contains("is not a baseline")
    );
    assert_eq!(baseline(&files), "{}");
}
