//! Choosing kernels by name, and names that are too long or too odd to print.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use fs_err as fs;
use itertools::Itertools;
use warplock_toolchain::Toolchain;

use crate::{
    check,
    check::{ON_SM_75, verdicts},
    files::Files,
    refusal, stdout, warplock,
};

#[test]
fn list_names_the_kernels_of_any_input() {
    let files = Files::new().with_binaries();
    files.write("listing", files.run("nvdisasm locks.cubin"));
    let list =
        |name, flags: &[&str]| stdout(warplock().arg("list").arg(files.path(name)).args(flags), 0);
    for name in ["app", "locks.cubin", "locks.ptx", "listing"] {
        assert_eq!(
            list(name, &[]),
            "bank::every_thread(int*, int*)\nbank::first_thread(int*, int*)\n"
        );
    }
    let chosen = list("app", &["-k", "first*", "--format=json"]);
    assert!(
        chosen.contains(r#""symbol": "_ZN4bank12first_threadEPiS0_""#) && !chosen.contains("every")
    );
}

/// Makes a toolkit whose tools keep what they print, each in a log beside it.
pub(crate) fn logging_toolkit(files: &Files) -> PathBuf {
    fs::create_dir_all(files.path("toolkit/bin")).unwrap();
    for tool in Toolchain::new().unwrap().cuda_tools().unwrap().iter().flat_map(|it| it.path()) {
        let script = format!("#!/bin/sh\n'{}' \"$@\" | tee -a \"$0.log\"", tool.display());
        let logger =
            files.write(&format!("toolkit/bin/{}", tool.file_name().unwrap().display()), script);
        fs::set_permissions(logger, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    files.path("toolkit")
}

fn has_unpacked(toolkit: &Path) -> bool {
    fs::read_to_string(toolkit.join("bin/cuobjdump.log"))
        .is_ok_and(|log| log.contains("Extracting"))
}

/// A fatbin of `locks.cubin` and `locks.ptx`.
fn compressed(files: &Files, mode: &str) -> PathBuf {
    let images = "--image3=kind=elf,sm=75,file=locks.cubin --image3=kind=ptx,sm=52,file=locks.ptx";
    files.run(&format!(
        "fatbinary --create={mode}.fatbin -64 -compress-all -compress-mode={mode} {images}"
    ));
    files.path(&format!("{mode}.fatbin"))
}

#[test]
fn a_fatbin_is_unpacked_only_for_a_kernel_that_it_has_however_it_is_compressed() {
    for mode in ["none", "speed", "size"] {
        let files = Files::new();
        let (fatbin, toolkit) = (compressed(&files, mode), logging_toolkit(&files));
        let with = |kernel| ["-t", "sm_75", "-k", kernel, "--cuda", toolkit.to_str().unwrap()];
        let message = refusal(check(&fatbin).args(with("third")));
        assert!(
            message.contains("bank::first_thread") && !has_unpacked(&toolkit),
            "{mode}: {message}"
        );
        assert_eq!(verdicts(&fatbin, &with("bank::*")), ON_SM_75);
        assert!(has_unpacked(&toolkit), "{mode}");
    }
}

#[test]
fn relocatable_code_is_not_unpacked_for_a_kernel_that_it_lacks() {
    let files = Files::new();
    let (_, toolkit) = (compressed(&files, "speed"), logging_toolkit(&files));
    let section = r#"asm(".section __nv_relfatbin, \"a\"\n.balign 8\n.incbin \"speed.fatbin\"");"#;
    files.write("unit.c", section);
    files.run("cc -c unit.c");
    let message =
        refusal(check(files.path("unit.o")).args(["-k", "third", "--cuda"]).arg(&toolkit));
    assert!(message.contains("bank::first_thread"), "{message}");
    assert!(!has_unpacked(&toolkit));
}

#[test]
fn code_that_does_not_decompress_is_damaged_and_not_short_of_a_kernel() {
    let files = Files::new();
    for mode in ["speed", "size"] {
        let mut bytes = fs::read(compressed(&files, mode)).unwrap();
        bytes[200..600].fill(0xff);
        let message = refusal(check(files.write("broken.fatbin", bytes)).args(["-k", "bank::*"]));
        assert!(!message.contains("there is no kernel"), "{mode}: {message}");
    }
}

#[test]
fn only_the_kernels_that_a_pattern_picks_are_disassembled() {
    let files = Files::new().with_binaries();
    assert_eq!(verdicts(files.path("app"), &["-t", "sm_75", "-k", "bank::*_thread"]), ON_SM_75);

    let toolkit = logging_toolkit(&files);
    let printed_for = |kernel, status| {
        let mut check = check(files.path("app"));
        check.env("WARPLOCK_CACHE", files.path(""));
        check.args(["-t", "sm_75", "-k", kernel, "--cuda"]).arg(&toolkit).assert().code(status);
        fs::read_to_string(files.path("toolkit/bin/nvdisasm.log")).unwrap()
    };
    assert!(!printed_for("third", 2).contains("EXIT"));
    let printed = printed_for("*every*", 1);
    assert!(printed.contains("every_thread") && !printed.contains("first_thread"));
}

#[test]
fn each_of_several_names_picks_its_kernels_and_has_to_pick_one() {
    let files = Files::new();
    let cubin = files.path("locks.cubin");
    assert_eq!(verdicts(&cubin, &["-k", "every_thread", "-k", "first_thread"]), ON_SM_75);
    assert!(
        refusal(check(&cubin).args(["-k", "every_thread", "-k", "third"]))
            .contains("no kernel `third`")
    );

    let idle = check(&cubin).args(["--allow", "warp-deadlock:first*"]).assert().code(1);
    idle.stderr(predicates::str::contains("has no effect"));
}

/// The spin lock, in a file whose lock is on a line that ends with `comment`.
fn spin(files: &Files, file: &str, kernel: &str, comment: &str) -> PathBuf {
    let text =
        include_str!("../../../device/kernels/spin.rs").replace("fn spin", &format!("fn {kernel}"));
    let add = |line: &str| match line.contains("while ") {
        true => format!("{line} // {comment}"),
        false => line.to_owned(),
    };
    files.write(
        file,
        format!(
            "#![allow(text_direction_codepoint_in_comment)]\n{}",
            text.lines().map(add).join("\n")
        ),
    )
}

#[test]
fn a_long_name_or_line_is_shortened_and_the_short_name_picks_its_kernel() {
    let files = Files::new();
    let kernel = spin(&files, "long.rs", &"name".repeat(1200), &"words ".repeat(300_000));
    let run = |command, flags: &[&str], status| {
        stdout(
            warplock().arg(command).arg(&kernel).args(["-t", "compute_52:sm_75"]).args(flags),
            status,
        )
    };
    let name = run("list", &[], 0);
    for output in [run("check", &["-k", name.trim()], 1), run("sass", &[], 0)] {
        assert!(
            output.contains(name.trim()) && output.lines().all(|line| line.len() < 500),
            "{output}"
        );
    }
}

#[test]
fn no_name_or_line_drives_the_terminal() {
    let files = Files::new();
    let kernel = spin(&files, "a\x1b[41mb.rs", "spin", "c\u{9b}2Jd\u{202e}e");
    let is_tame =
        |text: &str| !["\x1b[41m", "\u{9b}", "\u{202e}"].iter().any(|it| text.contains(it));
    for (command, status) in [("check", 1), ("sass", 0)] {
        let mut run = warplock();
        run.arg(command).arg(&kernel).args(["-t", "compute_52:sm_75"]).env("CLICOLOR_FORCE", "1");
        let output = stdout(&mut run, status);
        assert!(is_tame(&output) && output.contains("\u{fffd}2Jd\u{fffd}e"), "{output}");
    }
    assert!(is_tame(&refusal(check(files.write("empty\x1b[41m", "")).env("CLICOLOR_FORCE", "1"))));
}
