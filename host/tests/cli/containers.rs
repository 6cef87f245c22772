//! Folders, archives and pipes, and GPU code that lies among other data.

use std::io::{Cursor, Write};

use fs_err as fs;
use itertools::Itertools;
use predicates::str::contains;
use warplock_review::Contents;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    check,
    check::{ON_SM_75, report, verdicts},
    files::Files,
    refusal, stdout,
};

const GPU: [&str; 2] = ["--target", "sm_75"];

/// Adds a zip of some of the files, each in the folder `inside`.
fn add_zip(files: &Files, name: &str, members: &[&str]) {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for member in members {
        zip.start_file(format!("inside/{member}"), SimpleFileOptions::default()).unwrap();
        zip.write_all(&fs::read(files.path(member)).unwrap()).unwrap();
    }
    files.write(name, zip.finish().unwrap().into_inner());
}

fn add_folder(files: &Files, name: &str, members: &[&str]) {
    fs::create_dir(files.path(name)).unwrap();
    files.run(&format!("cp {} {name}", members.join(" ")));
}

#[test]
fn containers_nest_and_a_verdict_names_the_way_in() {
    let files = Files::new().with_binaries();
    add_zip(&files, "locks.whl", &["locks.c", "liblocks.so"]);
    files.run("tar czf all.tar.gz locks.whl");
    files.run("ar rcT thin.a locks.o");
    files.run("gzip -k locks.cubin");
    add_folder(&files, "dist", &["all.tar.gz"]);
    for (input, named) in [
        ("locks.whl", "locks.whl/inside/liblocks.so"),
        ("dist", "dist/all.tar.gz/locks.whl/inside/liblocks.so"),
        ("thin.a", "locks.o"),
        ("locks.cubin.gz", "locks.cubin.gz"),
    ] {
        assert_eq!(verdicts(files.path(input), &GPU), ON_SM_75, "{input}");
        assert_eq!(
            report(files.path(input), "json", &GPU)["kernels"][0]["input"],
            files.path(named).to_str().unwrap()
        );
    }
}

#[test]
fn no_way_of_packing_hides_code_in_a_folder() {
    let files = Files::new();
    let read = |name| fs::read(files.path(name)).unwrap();
    files.write("readme", "text");
    add_zip(&files, "plain.zip", &["locks.cubin"]);
    files.run("tar cf v7.tar --format=v7 locks.cubin");
    files.run("tar cf first.tar readme");
    files.run("tar cf twice.tar --transform=s/.*/same/ readme locks.cubin");
    let skippable_frame = b"\x50\x2a\x4d\x18\x04\0\0\0size";
    for (name, parts) in [
        ("pzstd", [skippable_frame.to_vec(), zstd::encode_all(&read("v7.tar")[..], 0).unwrap()]),
        ("zipapp", [b"#!/usr/bin/env python3\n".to_vec(), read("plain.zip")]),
        ("joined", [read("first.tar"), read("v7.tar")]),
        ("twice", [read("twice.tar"), Vec::new()]),
        ("bytecode", [b"ML\xefR\r\0".to_vec(), read("locks.cubin")]),
    ] {
        fs::create_dir(files.path(name)).unwrap();
        files.write(&format!("{name}/file"), parts.concat());
        assert_eq!(verdicts(files.path(name), &GPU), ON_SM_75, "{name}");
    }
}

#[test]
fn a_member_that_another_of_its_name_hides_is_unknown() {
    let files = Files::new();
    files.write("locks.cubit", "text");
    add_zip(&files, "two.zip", &["locks.cubin", "locks.cubit"]);
    files.run("sed -i s/locks.cubin/locks.cubit/g two.zip");
    let report = stdout(&mut check(files.path("two.zip")), 1);
    assert!(
        report.contains("several members of one name") && report.contains("1 unknown"),
        "{report}"
    );
}

#[test]
fn what_is_packed_by_another_method_is_unknown_and_not_damaged() {
    const BZIP2: u8 = 12;
    let files = Files::new();
    add_zip(&files, "locks.zip", &["locks.cubin"]);
    let mut zip = fs::read(files.path("locks.zip")).unwrap();
    let directory = zip.windows(4).rposition(|it| it == b"PK\x01\x02").unwrap();
    (zip[8], zip[directory + 10]) = (BZIP2, BZIP2);
    let lzma = [&b"\x5d\0\0\x80\0"[..], &[0xff; 8], b"\0data"].concat();
    for (name, packed) in [("bzip2", zip), ("lzma", lzma)] {
        fs::create_dir(files.path(name)).unwrap();
        files.write(&format!("{name}/file"), packed);
        let report = stdout(&mut check(files.path(name)), 1);
        assert!(report.contains("unpack it first") && report.contains("1 unknown"), "{report}");
    }
}

#[test]
fn a_pipe_may_carry_any_form() {
    let files = Files::new().with_binaries();
    files.run("tar cf locks.tar locks.o");
    files.write("listing", files.run("cuobjdump -sass app"));
    for (name, pipe) in
        [("locks.ptx", "-"), ("app", "-"), ("locks.tar", "-"), ("listing", "/dev/stdin")]
    {
        let report = stdout(check(pipe).args(GPU).pipe_stdin(files.path(name)).unwrap(), 1);
        assert!(report.contains("1 error, 1 clean"), "{name}: {report}");
    }
    assert!(refusal(check("-").write_stdin("")).contains("stdin is empty"));
}

#[test]
fn a_build_folder_has_its_code_checked_once_and_its_source_named() {
    let files = Files::new().with_binaries();
    files.write("host.c", "int host;");
    files.run("cc -c host.c");
    files.write("new.cu", "__global__ void k() {}");
    add_folder(
        &files,
        "build",
        &["app", "host.o", "liblocks.a", "locks.o", "locks.fatbin", "new.cu"],
    );
    for (link, to) in [("build/loop", "."), ("build/broken", "absent")] {
        fs::os::unix::fs::symlink(to, files.path(link)).unwrap();
    }
    assert_eq!(verdicts(files.path("build"), &GPU), ON_SM_75);
    let assert = check(files.path("build")).args(GPU).assert();
    assert.stderr(contains("so 3 are left out")).stderr(contains("build/new.cu"));

    add_folder(&files, "source", &["new.cu"]);
    assert!(refusal(&mut check(files.path("source"))).contains("name its source"));
}

#[test]
fn code_that_two_libraries_share_is_checked_once() {
    let files = Files::new().with_binaries();
    for name in ["one", "two"] {
        files.write(
            &format!("{name}.ptx"),
            files.run("cat locks.ptx").replace("4bank", &format!("3{name}")),
        );
        files.run(&format!("ar rc lib{name}.a locks.o {name}.ptx"));
    }
    add_folder(&files, "lib", &["libone.a", "libtwo.a"]);
    let found = verdicts(files.path("lib"), &["-t", "sm_75", "-k", "every_thread"]);
    assert_eq!(found, ["bank", "one", "two"].map(|it| ON_SM_75[0].replace("bank", it)));
}

#[test]
fn code_that_a_program_holds_as_data_is_found() {
    let files = Files::new().with_binaries();
    for name in ["locks.ptx", "locks.cubin", "locks.fatbin"] {
        let embed = format!(
            r#"asm(".section .rodata\n.ascii \"a\"\n.incbin \"{name}\"\n.ascii \"b\"\n.text");"#
        );
        files.write("data.c", embed + "int main() {}");
        files.run("cc -o data data.c");
        assert_eq!(verdicts(files.path("data"), &GPU), ON_SM_75, "{name}");
    }
}

#[test]
fn what_a_folder_has_for_another_gpu_or_cannot_open_is_counted() {
    let files = Files::new();
    files.run("ptxas -arch sm_90 locks.ptx -o hopper.cubin");
    files.write("more.xz", b"\xfd7zXZ\0...");
    add_folder(&files, "cache", &["locks.cubin", "hopper.cubin", "more.xz"]);
    let report = stdout(check(files.path("cache")).args(GPU), 1);
    assert!(report.contains("1 error, 1 unknown, 1 clean, 1 unsupported"), "{report}");
    assert!(refusal(&mut check(files.path("more.xz"))).contains("unpack it first"));

    fs::remove_file(files.path("cache/more.xz")).unwrap();
    assert!(
        refusal(check(files.path("cache")).args(["-t", "sm_80"]))
            .contains("no code for that target")
    );
}

#[test]
fn a_damaged_member_fails_the_check_and_hides_no_other() {
    let files = Files::new();
    let ptx = files.run("cat locks.ptx");
    for (name, contents) in
        [("cut.ptx", &ptx[..ptx.len() / 2]), ("empty.cubin", ""), ("pointer.cubin", "version 1")]
    {
        files.write(name, contents);
        add_zip(&files, "both.zip", &[name, "locks.cubin"]);
        let assert = check(files.path("both.zip")).assert().code(2);
        assert
            .stdout(contains("warp-deadlock"))
            .stderr(contains(format!("both.zip/inside/{name}")));
    }
}

#[test]
fn no_cut_of_an_archive_is_taken_for_whole() {
    let files = Files::new().with_binaries();
    add_zip(&files, "both.zip", &["locks.ptx", "locks.o"]);
    files.run("tar cf both.tar -b 1 locks.ptx locks.o");
    files.run("gzip -k both.tar");
    let mut random = fastrand::Rng::with_seed(1);
    for name in ["both.zip", "both.tar", "both.tar.gz"] {
        let whole = fs::read(files.path(name)).unwrap();
        let blocks = (0..whole.len().saturating_sub(512)).step_by(512);
        let anywhere = (0..60).map(|_| random.usize(..whole.len().saturating_sub(512)));
        for length in blocks.chain(anywhere) {
            let errors = Contents::of(&files.write("cut", &whole[..length]), None).errors;
            assert!(!errors.is_empty(), "{length} bytes of {name}");
        }
    }
}

#[test]
fn an_archive_past_a_limit_is_refused_before_it_is_unpacked() {
    let files = Files::new();
    files.run("cp locks.cubin deep");
    for depth in 1..=9 {
        files.run("gzip deep");
        files.run("mv deep.gz deep");
        let errors = Contents::of(&files.path("deep"), None).errors.iter().join("");
        assert_eq!(errors.contains("limit of 8 archives"), depth == 9, "{errors}");
    }
    // Only the header of each is there.
    for (gibibytes, limit) in [(5, "limit of 4 GiB"), (17, "limit of 16 GiB")] {
        fs::copy(files.path("locks.cubin"), files.path("huge")).unwrap();
        fs::File::options()
            .write(true)
            .open(files.path("huge"))
            .unwrap()
            .set_len(gibibytes << 30)
            .unwrap();
        files.write("cut.sh", "tar c huge | head -c 1000000 >huge.tar");
        files.run("sh cut.sh");
        check(files.path("huge.tar")).assert().code(2).stderr(contains(limit));
    }
}

#[test]
fn as_overrides_the_content_and_the_name() {
    let files = Files::new();
    let packed = files.write(
        "model.rs",
        [&b"#![no_std]\n"[..], &fs::read(files.path("locks.cubin")).unwrap()].concat(),
    );
    assert_eq!(verdicts(&packed, &["--as", "binary"]), ON_SM_75);
    assert!(refusal(check(packed).arg("--as=listing")).contains("not a SASS listing"));
}
