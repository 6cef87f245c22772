//! What the commands say of a kernel with roles, whose two arguments must be equal.

use fs_err as fs;
use predicates::str::contains;
use serde_json::Value;

use crate::{
    files::{Files, fixture},
    warplock,
};

fn command(name: &str, arguments: &str) -> assert_cmd::Command {
    let mut command = warplock();
    command
        .arg(name)
        .arg(fixture("stages.ptx"))
        .args(["--target", "sm_90"])
        .args(arguments.split_whitespace());
    command
}

fn check(arguments: &str) -> (i32, Value) {
    let output = command("check", arguments).args(["--format", "json"]).output().unwrap();
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.status.code().unwrap(), report["kernels"][0].clone())
}

#[test]
fn a_hang_is_a_warning_for_made_up_arguments_and_an_error_for_given_ones() {
    for (arguments, status, verdict, rule) in [
        ("", 0, "warning", Some("conditional-deadlock")),
        ("--arg u32=5 --arg u32=6", 1, "error", Some("barrier-deadlock")),
        ("--arg u32=6 --arg u32=5", 1, "error", Some("barrier-deadlock")),
        ("--arg u32=5 --arg u32=5", 0, "clean", None),
    ] {
        let (found, kernel) = check(arguments);
        let said =
            (found, kernel["verdict"].as_str().unwrap(), kernel["findings"][0]["rule"].as_str());
        assert_eq!(said, (status, verdict, rule), "{kernel:#}");
    }
}

#[test]
fn a_finding_says_who_waits_for_what_in_which_launch() {
    let finding = &check("--arg u32=5 --arg u32=6").1["findings"][0];
    let message = finding["message"].as_str().unwrap();
    assert_eq!(
        message,
        "warp 1 waits on phase 5 of the mbarrier `full`, which has 0 of 32 arrivals, for warp 0, which has exited"
    );
    assert_eq!(finding["notes"][0], "seen with --block 64");
}

#[test]
fn a_finding_shows_where_the_warp_that_owes_an_arrival_went_instead() {
    let finding = &check("--arg u32=0 --arg u32=1").1["findings"][0];
    let turn = finding["labels"].as_array().unwrap().last().unwrap();
    assert_eq!(turn["message"], "warp 0 goes another way here");
    assert_eq!(turn["instruction"], "@!P0 EXIT");
}

#[test]
fn arguments_that_do_not_fit_are_refused() {
    for (arguments, reason) in [
        ("--arg u32=5 --arg u32=5 --arg u32=5", "takes 2 arguments, and 3 were given"),
        ("--arg u64=5 --arg u32=5", "takes 4 bytes as argument 1, and 8 were given"),
        ("--arg u32=5 --arg u32[1]", "takes 4 bytes as argument 2"),
    ] {
        let message = crate::refusal(&mut command("check", arguments));
        assert!(message.contains(reason), "{message}");
    }
    command("check", "--cluster 4,4,2").assert().code(2).stderr(contains("16"));
}

#[test]
fn the_listing_and_the_page_show_counts_waits_and_roles() {
    let files = Files::new();
    command("check", "--html").arg(files.path("stages.html")).assert().success();
    let page = fs::read_to_string(files.path("stages.html")).unwrap();
    let listing = String::from_utf8(command("sass", "").output().unwrap().stdout).unwrap();
    for shown in
        ["BAR.ARV barrier 3, 64 threads", "mbarrier wait, warp 1", "mbarrier signal, warp 0"]
    {
        assert!(listing.contains(shown), "{shown}:\n{listing}");
        assert!(page.contains(shown), "{shown}");
    }
}
