//! `warplock sass` and `warplock new`.

use predicates::str::contains;

use crate::{files::Files, refusal, stdout, warplock};

fn sass(arguments: &str) -> String {
    stdout(warplock().arg("sass").args(arguments.split(' ')), 0)
}

#[test]
fn the_skeleton_is_marked_and_has_its_source_lines() {
    insta::assert_snapshot!(sass("spin --target compute_52:sm_90"));
}

#[test]
fn full_and_ptx_show_what_the_skeleton_folds() {
    let has_the_addition = |text: String, opcode| {
        text.lines().any(|line| line.contains(opcode)) && text.contains("| *total += 1;")
    };
    assert!(!has_the_addition(sass("spin -t sm_75"), "IADD3"));
    assert!(has_the_addition(sass("spin -t sm_75 --full"), "IADD3"));
    assert!(has_the_addition(sass("spin -t sm_75 --ptx"), "add.s32"));
}

#[test]
fn two_targets_are_side_by_side() {
    insta::assert_snapshot!(sass("spin -t compute_52:sm_90 -t sm_90"));
}

#[test]
fn two_inputs_or_toolkits_are_side_by_side() {
    let inputs = sass("spin no-fence -t sm_90");
    assert!(
        inputs.lines().any(|line| line.contains("MEMBAR.ALL.GPU") && line.ends_with('<')),
        "{inputs}"
    );

    let ptxas = warplock_toolchain::Toolchain::new().unwrap().cuda_tools().unwrap()[0].clone();
    let toolkit = ptxas.path().unwrap().ancestors().nth(2).unwrap();
    let mut same = warplock();
    let same = stdout(
        same.args(["sass", "spin", "-t", "sm_90", "--cuda"])
            .arg(toolkit)
            .arg("--cuda")
            .arg(toolkit),
        0,
    );
    assert!(same.matches("YIELD").count() == 2 && !same.contains(['<', '>', '|']), "{same}");
}

#[test]
fn an_address_from_a_debugger_is_shown_in_its_loop() {
    let skeleton = sass("spin -t compute_52:sm_75");
    let address = skeleton
        .lines()
        .find(|line| line.contains("ATOM.CAS"))
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap();
    let around = sass(&format!("spin -t compute_52:sm_75 --at spin+0x{address}"));
    let here = around.lines().find(|line| line.contains("=>")).unwrap();
    assert!(here.contains("CAS") && here.contains("spin loop"), "{around}");

    assert!(refusal(warplock().args(["sass", "spin", "--at", "spin+0x70"])).contains("--target"));
    assert!(
        refusal(warplock().args(["sass", "spin", "-t", "sm_75", "--at", "spin+0x7000"]))
            .contains("no instruction")
    );
}

#[test]
fn the_kernels_are_listed_when_the_choice_is_unclear() {
    let files = Files::new();
    let mut sass = warplock();
    sass.arg("sass")
        .arg(files.path("locks.cubin"))
        .assert()
        .code(2)
        .stderr(contains("\n  bank::first_thread(int*, int*)"));
    sass.args(["--kernel", "first_thread"]).assert().success().stdout(contains("ATOM"));
    assert!(refusal(sass.arg("--ptx")).contains("has no PTX"));
}

#[test]
fn a_new_experiment_works_and_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let here = |arguments: &[&str]| {
        let mut command = warplock();
        command.current_dir(&folder).args(arguments);
        command
    };
    assert!(stdout(&mut here(&["new", "My lock"]), 0).contains("warplock sass 'My lock.rs'"));
    let check = [
        "check",
        "My lock.rs",
        "-k",
        "my_lock",
        "-t",
        "compute_52:sm_75",
        "-t",
        "sm_75",
        "--deny",
        "warnings,unknown",
    ];
    here(&check).assert().success().stderr("");

    let file = folder.path().join("My lock.rs");
    let edited =
        std::fs::read_to_string(&file).unwrap().replace("ptx::thread_rank() != 0", "false");
    std::fs::write(&file, &edited).unwrap();
    here(&check).assert().code(1).stdout(contains("warp-deadlock"));

    assert!(refusal(&mut here(&["new", "My lock.rs"])).contains("exists"));
    assert_eq!(std::fs::read_to_string(file).unwrap(), edited);
}

#[test]
fn colour_is_for_terminals_and_those_who_ask() {
    let is_coloured = |settings: &[(&str, &str)]| {
        stdout(warplock().args(["sass", "spin", "-t", "sm_75"]).envs(settings.iter().copied()), 0)
            .contains('\x1b')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}
