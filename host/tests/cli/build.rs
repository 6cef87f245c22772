//! `warplock build`.

use fs_err as fs;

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
