//! `warplock build`.

use fs_err as fs;
use predicates::str::contains;

use crate::{files::Files, refusal, stdout, warplock};

fn build(files: &Files, arguments: &str) -> assert_cmd::Command {
    let mut command = warplock();
    command.current_dir(files.path("")).arg("build").args(arguments.split(' '));
    command
}

#[test]
fn both_forms_get_the_verdict_of_their_source() {
    let files = Files::new();
    for (file, start) in [("spin.ptx", "//"), ("spin.cubin", "\x7fELF")] {
        stdout(&mut build(&files, &format!("spin -t compute_52:sm_75 -o {file}")), 0);
        assert!(fs::read(files.path(file)).unwrap().starts_with(start.as_bytes()));
        let report = stdout(warplock().args(["check", "-t", "sm_75"]).arg(files.path(file)), 1);
        assert!(report.contains("error[warp-deadlock]"), "{report}");
    }
}

#[test]
fn ptx_keeps_its_own_half_of_the_target() {
    let files = Files::new();
    stdout(&mut build(&files, "locks.ptx -t sm_75 -o new.cubin"), 0);
    let [new, old] = ["new.cubin", "locks.cubin"].map(|file| fs::read(files.path(file)).unwrap());
    assert_eq!(new, old);
}

#[test]
fn a_refusal_leaves_every_file_as_it_was() {
    let files = Files::new();
    let contents = || ["locks.ptx", "locks.cubin"].map(|file| fs::read(files.path(file)).unwrap());
    let before = contents();
    for (arguments, remedy) in [
        ("spin -t sm_75 -o spin.o", "end it in .ptx or .cubin"),
        ("locks.cubin -t sm_75 -o locks.ptx", "name its source"),
        ("locks.ptx -t sm_75 -o ./locks.ptx", "name another file"),
        ("locks.ptx -t sm_50 -o locks.cubin", "name a GPU that can run it"),
        ("spin -t sm_75 -o none/spin.ptx", "none/spin.ptx"),
    ] {
        let message = refusal(&mut build(&files, arguments));
        assert!(message.contains(remedy), "{message}");
    }
    assert_eq!(contents(), before);
}

#[test]
fn a_file_that_cannot_be_written_whole_is_not_replaced() {
    let files = Files::new();
    let old = files.write("old.cubin", "old");
    // The limit on a file's size stands for a full disk.
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" build locks.ptx -t sm_75 -o old.cubin";
    let mut shell = assert_cmd::Command::new("sh");
    shell.current_dir(files.path("")).args(["-c", script, env!("CARGO_BIN_EXE_warplock")]);
    assert!(refusal(&mut shell).contains("cannot write old.cubin"));
    assert_eq!(fs::read_to_string(old).unwrap(), "old");
}

#[test]
fn code_that_lost_an_ordering_is_checked_but_not_built() {
    let files = Files::new();
    let kernel = |operation: &str| {
        let text = format!(
            "#![no_std]\n#![feature(abi_ptx)]\nuse core::sync::atomic::{{AtomicU32, Ordering::*}};\n\
             #[unsafe(no_mangle)] pub extern \"ptx-kernel\" fn k(word: &AtomicU32) {{\nword.{operation};\n}}"
        );
        files.write("k.rs", text)
    };
    for operation in ["swap(1, Acquire)", "fetch_add(1, Release)", "fetch_or(1, SeqCst)"] {
        crate::check(kernel(operation)).args(["-t", "sm_90"]).assert().success();
        let refused = build(&files, "k.rs -t sm_90 -o k.ptx").assert().code(2);
        refused.stderr(contains("lose their ordering")).stderr(contains("k.rs:5"));
    }
    assert!(!files.path("k.ptx").exists());

    for (operation, instruction) in [
        ("fetch_add(1, Relaxed)", "atom."),
        ("compare_exchange(0, 1, Acquire, Relaxed).ok()", "atom.acquire"),
    ] {
        kernel(operation);
        stdout(&mut build(&files, "k.rs -t sm_90 -o k.ptx"), 0);
        assert!(fs::read_to_string(files.path("k.ptx")).unwrap().contains(instruction));
    }
}
