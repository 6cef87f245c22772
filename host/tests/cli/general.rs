//! What holds for every subcommand.

use std::process::Command;

use predicates::str::contains;

use crate::warplock;

#[test]
fn an_unknown_subcommand_exits_2() {
    warplock().arg("frobnicate").assert().code(2).stderr(contains("frobnicate"));
}

#[test]
fn completions_name_the_subcommands() {
    warplock().args(["completions", "bash"]).assert().success().stdout(contains("completions"));
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Command::new(env!("CARGO_BIN_EXE_warplock"))
        .args(["completions", "bash"])
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success());
}
