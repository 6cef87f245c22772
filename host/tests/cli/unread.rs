//! Code that was not read never passes without a word.

use std::{
    io::{Read, Write},
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::Path,
    process::Stdio,
};

use fs_err as fs;
use itertools::Itertools;
use predicates::str::contains;
use warplock_review::{Input, Review, Reviewer};
use warplock_sass::Verdict;
use warplock_toolchain::{Source, Toolchain};

use crate::{check, files::Files, refusal, stdout, warplock};

const PICKY: &str = r#"#[cfg(not(target_feature = "sm_70"))] compile_error!("needs Volta");"#;
const MUTEX: &str = include_str!("../../../device/kernels/mutex.rs");

fn review(input: &Path) -> Result<Review, warplock_review::Error> {
    Reviewer::new(Toolchain::new()?).targets(["sm_75".parse()?]).review(&Input::open(input)?)
}

/// Whether `check` would exit 0.
fn passes(input: &Path) -> bool {
    review(input).is_ok_and(|it| it.kernels().iter().all(|it| it.verdict() != Verdict::Error))
}

fn is_private(folder: &Path) -> bool {
    fs::metadata(folder).unwrap().permissions().mode() & 0o077 == 0
}

/// Adds `NAME.o`, which embeds the images and defines a symbol.
fn add_object(files: &Files, name: &str, images: &[&str]) {
    let images = images.iter().map(|image| format!("--image3=kind={image}")).join(" ");
    files.run(&format!("fatbinary --create={name}.fatbin -64 {images}"));
    let embed = format!(
        r#"asm(".section .nv_fatbin, \"a\"\n.balign 8\n.incbin \"{name}.fatbin\"\n.text");"#
    );
    files.write(&format!("{name}.c"), format!("{embed} int {name};"));
    files.run(&format!("cc -c {name}.c"));
}

/// Adds `NAME.cubin`, whose one kernel is `count`.
fn add_mutex(files: &Files, name: &str, target: &str) {
    let cubin =
        Toolchain::new().unwrap().build(&Source::rust("mutex", MUTEX), target.parse().unwrap());
    files.write(&format!("{name}.cubin"), cubin.unwrap().read().unwrap());
}

#[test]
fn no_cut_of_a_binary_that_hangs_passes() {
    let files = Files::new().with_binaries();
    add_mutex(&files, "sound", "sm_75");
    add_object(&files, "sound", &["elf,sm=75,file=sound.cubin"]);
    files.run("ar rcs libboth.a sound.o locks.o");
    let first_member =
        fs::read(files.path("libboth.a")).unwrap().windows(8).position(|it| it == b"locks.o/");

    let mut random = fastrand::Rng::with_seed(1);
    for name in ["libboth.a", "locks.cubin", "locks.fatbin", "locks.o", "app"] {
        let whole = fs::read(files.path(name)).unwrap();
        let between_members = first_member.filter(|_| name == "libboth.a");
        for length in (0..40).map(|_| random.usize(..whole.len())).chain(between_members) {
            assert!(!passes(&files.write("cut", &whole[..length])), "{length} bytes of {name}");
        }
    }
}

#[test]
fn no_cut_or_dropped_line_of_a_listing_that_hangs_passes() {
    let files = Files::new().with_binaries();
    for command in ["nvdisasm -c locks.cubin", "cuobjdump -sass app"] {
        let listing = files.run(command);
        let lines = listing.lines().collect_vec();
        for dropped in 0..lines.len() {
            let text = [&lines[..dropped], &["..."], &lines[dropped + 1..]].concat().join("\n");
            assert!(!passes(&files.write("saved", text)), "{command}: {}", lines[dropped]);
        }
        // What ends between two functions is a whole listing of the first.
        for last in lines.iter().positions(|line| line.contains(';')) {
            let text = lines[..=last].join("\n");
            assert!(!passes(&files.write("saved", text)), "{command}: {}", lines[last]);
        }
        files.write("saved", &listing);
        let wrapped = files.write("wrapped", files.run("fold -s -w 72 saved"));
        assert!(refusal(&mut check(wrapped)).contains("save the disassembler's"), "{command}");
    }
}

#[test]
fn a_fault_of_the_machine_is_not_blamed_on_the_input() {
    let files = Files::new().with_binaries();
    let full_disk = "[ $1 = --version ] && echo ', V1' && exit; echo 'ptxas fatal : Internal error: writing file' >&2; exit 255";
    for (name, script) in [("nvdisasm", "kill -KILL $$"), ("ptxas", full_disk)] {
        let toolkit = files.path(name);
        fs::create_dir_all(toolkit.join("bin")).unwrap();
        for tool in
            ["bin/cuobjdump", "bin/nvdisasm", "bin/ptxas"].iter().filter(|it| !it.ends_with(name))
        {
            fs::os::unix::fs::symlink(files.toolkit().join(tool), toolkit.join(tool)).unwrap();
        }
        let broken = files.write(&format!("{name}/bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(broken, std::fs::Permissions::from_mode(0o755)).unwrap();
        let message = refusal(check(files.path("app")).arg("--cuda").arg(toolkit));
        assert!(message.contains(&format!("{name} could not be run")), "{message}");
    }

    let message = refusal(check(files.path("app")).env("TMPDIR", files.path("absent")));
    assert!(message.contains("set TMPDIR"), "{message}");
}

#[test]
fn a_dependency_that_is_put_back_from_an_older_copy_is_built_again() {
    let files = Files::new();
    let manifest = |name, rest| {
        format!("[package]\nname = '{name}'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n{rest}")
    };
    fs::create_dir(files.path("helper")).unwrap();
    files.write("Cargo.toml", manifest("kernels", "[dependencies]\nhelper.path = 'helper'"));
    files.write("helper/Cargo.toml", manifest("helper", ""));
    files.write(
        "lib.rs",
        "#![no_std]\n#![feature(abi_ptx)]\n#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }\n\
         #[unsafe(no_mangle)] pub extern \"ptx-kernel\" fn k(out: &mut u32) { *out = helper::NUMBER }",
    );
    let helper =
        |name, number| files.write(name, format!("#![no_std]\npub const NUMBER: u32 = {number};"));
    let (backup, current) = (helper("backup.rs", 1111), helper("helper/lib.rs", 2222));
    let compile = || {
        let package = Source::read(files.path("")).unwrap();
        Toolchain::new().unwrap().compile(&package, "sm_75".parse().unwrap()).unwrap()
    };
    assert!(compile().text().contains("2222") && compile().warnings().is_empty());
    fs::rename(backup, current).unwrap();
    assert!(compile().text().contains("1111"));

    fs::create_dir(files.path(".cargo")).unwrap();
    files.write(".cargo/config.toml", "[target.nvptx64-nvidia-cuda]\nrustflags = ['--cfg=fast']");
    assert!(compile().warnings().contains("are not used for the GPU"));
}

#[test]
fn kernels_with_no_code_for_a_target_are_named_and_can_be_denied() {
    let files = Files::new();
    add_mutex(&files, "new", "sm_90");
    add_object(&files, "new", &["elf,sm=90,file=new.cubin"]);
    add_object(&files, "old", &["elf,sm=75,file=locks.cubin"]);
    files.run("ar rc libboth.a new.o old.o");
    for (input, targets, missing) in [
        ("libboth.a", &["-t", "sm_90"][..], "`bank::every_thread(int*, int*)`"),
        ("new.cubin", &["-t", "sm_90", "-t", "sm_75"], "`count`"),
    ] {
        let mut check = check(files.path(input));
        let report = stdout(check.args(targets), 0);
        assert!(report.contains(&format!("there is no code for {missing}")), "{report}");
        assert!(report.contains("1 clean, 1 unsupported"), "{report}");
        check.args(["--deny", "unsupported"]).assert().code(1);
    }
    check(files.path("new.o")).args(["-t", "sm_90", "--deny", "unsupported"]).assert().success();
}

#[test]
fn a_review_is_not_clean_if_a_target_that_was_asked_for_did_not_build() {
    let input = Input::from(Source::rust("picky", format!("{MUTEX}{PICKY}")));
    let is_clean = |targets: &[&str]| {
        let targets = targets.iter().map(|target| target.parse().unwrap());
        Reviewer::new(Toolchain::new().unwrap()).targets(targets).review(&input).unwrap().is_clean()
    };
    assert!(is_clean(&["sm_75"]) && !is_clean(&["sm_75", "sm_61"]));
}

#[test]
fn a_folder_that_has_the_name_of_a_built_in_kernel_gets_a_note() {
    let files = Files::new();
    fs::create_dir(files.path("mutex")).unwrap();
    let mut check = check("mutex");
    check
        .args(["-t", "sm_75"])
        .current_dir(files.path(""))
        .assert()
        .stderr(contains("the built-in kernel"));
}

#[test]
fn a_cubin_for_one_chip_is_not_checked_for_its_family() {
    let files = Files::new();
    add_mutex(&files, "chip", "sm_100a");
    add_object(&files, "chip", &["elf,sm=100a,file=chip.cubin"]);
    check(files.path("chip.o")).args(["-t", "sm_100"]).assert().success();
    let message = refusal(check(files.path("chip.o")).args(["-t", "sm_103"]));
    assert!(message.contains("it has code for sm_100a"), "{message}");
    files.write("chip.sass", files.run("nvdisasm chip.cubin"));
    for name in ["chip.cubin", "chip.sass"] {
        let message = refusal(check(files.path(name)).args(["-t", "sm_103"]));
        assert!(message.contains("it has code for sm_100a"), "{message}");
    }
}

#[test]
fn one_input_does_not_hide_the_others() {
    let files = Files::new().with_binaries();
    files.write("host.c", "int host;");
    files.run("cc -c host.c");
    for (other, status, says) in
        [("host.o", 1, "note: "), ("absent", 2, "error: "), ("host.c", 2, "error: ")]
    {
        let assert = check(files.path(other)).arg(files.path("locks.o")).assert();
        assert
            .code(status)
            .stdout(contains("warp-deadlock"))
            .stderr(contains(says))
            .stderr(contains(other));
    }
}

#[test]
#[ignore = "fetches the ptxas that goes with a newer nvcc"]
fn ptx_from_a_newer_nvcc_goes_to_a_newer_ptxas() {
    let files = Files::new();
    let newer = files
        .write("newer.ptx", files.run("cat locks.ptx").replace(".version 8.8", ".version 9.0"));
    for target in ["sm_90", "sm_110"] {
        let report = stdout(check(&newer).args(["-t", target]), 1);
        assert!(report.contains("1 error, 1 clean (assembler: ptxas 13.2.51)"), "{report}");
    }

    let mut build = warplock();
    build.arg("build").arg(&newer).args(["-t", "sm_90a", "-o"]).arg(files.path("chip.cubin"));
    build.assert().success();
    let report = stdout(&mut check(files.path("chip.cubin")), 1);
    assert!(report.contains("sm_90a (assembler"), "{report}");
}

#[test]
fn the_cache_removes_only_what_it_made() {
    let files = Files::new();
    let own = ["code", "library", "tools"].map(|folder| {
        fs::create_dir(files.path(folder)).unwrap();
        let file = fs::File::create(files.path(folder).join("mine")).unwrap();
        // Old and large enough to be trimmed, if it were an entry.
        file.set_len(3 << 30).unwrap();
        file.file().set_modified(std::time::UNIX_EPOCH).unwrap();
        file.path().to_owned()
    });
    let run = |arguments: &[&str], status| {
        let mut command = warplock();
        command.env("WARPLOCK_CACHE", files.path("")).env("WARPLOCK_CUDA", files.toolkit());
        stdout(command.current_dir(files.path("")).args(arguments), status)
    };
    run(&["check", "locks.ptx", "-t", "sm_75"], 1);
    assert!(is_private(&files.path("warplock-cache/code")));
    assert!(run(&["cache"], 0).contains("KiB  code"));
    assert!(run(&["cache", "--clear"], 0).starts_with("0 B in "));
    assert!(own.iter().all(|file| file.exists()));
}

#[test]
fn every_report_names_the_inputs_that_failed_or_were_skipped() {
    let files = Files::new();
    fs::create_dir(files.path("build")).unwrap();
    files.run("cp locks.cubin build");
    files.write("build/unbuilt.cu", "__global__ void k() {}");
    fs::File::create(files.path("build/weights")).unwrap().set_len(1 << 30).unwrap();
    let report = |inputs: &[&str], format| {
        let mut command = warplock();
        command.current_dir(files.path("")).arg("check").args(inputs);
        stdout(command.args(["--html", "page.html", "--format", format]), 2)
    };
    let page = || fs::read_to_string(files.path("page.html")).unwrap();
    let [text, json, sarif] = ["text", "json", "sarif"].map(|it| report(&["build", "absent"], it));
    for report in [&text, &json, &sarif, &page()] {
        assert!(
            ["absent", "build/unbuilt.cu", "build/weights"].iter().all(|it| report.contains(it)),
            "{report}"
        );
    }
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        [&json["failed"][0]["input"], &json["skipped"][0]["input"]],
        ["absent", "build/unbuilt.cu"]
    );

    for sarif in [sarif, report(&["build", "--kernel=none"], "sarif")] {
        assert!(sarif.contains(r#""executionSuccessful": false"#), "{sarif}");
    }
    assert!(page().contains("there is no kernel") && !page().contains("warp-deadlock"));
}

#[test]
fn a_signal_takes_the_temporary_files_away() {
    let (files, temporary) = (Files::new(), tempfile::tempdir().unwrap());
    let mut check = std::process::Command::new(env!("CARGO_BIN_EXE_warplock"));
    let mut check = check
        .args(["check", "-"])
        .env("TMPDIR", temporary.path())
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    // More than a pipe holds, so that it is being saved by the time that this returns.
    let mut cubin = fs::read(files.path("locks.cubin")).unwrap();
    cubin.resize(1 << 20, 0);
    let mut pipe = check.stdin.take().unwrap();
    pipe.write_all(&cubin).unwrap();
    let left = || fs::read_dir(temporary.path()).unwrap().count();
    assert_eq!(left(), 1);
    assert!(is_private(&fs::read_dir(temporary.path()).unwrap().next().unwrap().unwrap().path()));

    // SAFETY: `kill` touches no memory, and the child has not been waited for.
    unsafe { libc::kill(check.id().cast_signed(), libc::SIGTERM) };
    assert_eq!((check.wait().unwrap().signal(), left()), (Some(libc::SIGTERM), 0));
}

#[test]
fn a_download_goes_through_a_socks_proxy() {
    let (files, proxy) = (Files::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = proxy.local_addr().unwrap();
    let greeting = std::thread::spawn(move || {
        let mut version = [0];
        proxy.accept().unwrap().0.read_exact(&mut version).map(|()| version).unwrap()
    });
    let mut check = check(files.path("locks.cubin"));
    // The mirror is that listener too, which would otherwise hear `GET`.
    check
        .env_clear()
        .env("WARPLOCK_CACHE", files.path("cache"))
        .env("WARPLOCK_MIRROR", format!("http://{address}"));
    check
        .env("all_proxy", format!("socks5://{address}"))
        .assert()
        .code(2)
        .stderr(contains("cannot download"));
    assert_eq!(greeting.join().unwrap(), [5]);
}

#[test]
fn an_error_that_cannot_be_written_is_no_panic() {
    let mut check = std::process::Command::new(env!("CARGO_BIN_EXE_warplock"));
    check.args(["check", "absent"]).stderr(std::fs::File::create("/dev/full").unwrap());
    assert_eq!(check.status().unwrap().code(), Some(2));
}
