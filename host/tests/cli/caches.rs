//! The cache of verdicts, and the caches of other compilers.

use fs_err as fs;
use itertools::Itertools;

use crate::{
    check,
    check::{ON_SM_75, report, verdicts},
    files::Files,
    names::logging_toolkit,
    stdout,
};

#[test]
fn a_second_check_disassembles_only_the_kernels_that_changed() {
    let files = Files::new();
    let (toolkit, ptx) = (logging_toolkit(&files), files.run("cat locks.ptx"));
    // The report, and the kernels that nvdisasm printed for it.
    let check = |flags: &[&str]| {
        let log = files.write("toolkit/bin/nvdisasm.log", "");
        let mut command = check(files.path("locks.cubin"));
        command.env("WARPLOCK_CACHE", files.path("")).arg("--cuda").arg(&toolkit);
        let (report, log) = (stdout(command.args(flags), 1), fs::read_to_string(log).unwrap());
        (report, ["every_thread", "first_thread"].map(|kernel| log.contains(kernel)))
    };
    let (first, printed) = check(&[]);
    assert_eq!(printed, [true, true]);
    assert_eq!(check(&[]), (first, [false, false]));

    let (report, printed) = check(&["--block=8,8"]);
    assert!(report.contains("2 error") && printed == [true, true], "{report}");

    // Now every lane passes the test of its index.
    files.write("locks.ptx", ptx.replace("%tid.x", "%ctaid.x"));
    files.run("ptxas -lineinfo -arch sm_75 locks.ptx -o locks.cubin");
    let (report, printed) = check(&[]);
    assert!(report.contains("2 error") && printed == [false, true], "{report} {printed:?}");
}

#[test]
fn a_cached_finding_follows_its_line() {
    let files = Files::new();
    let spin = include_str!("../../../device/kernels/spin.rs");
    let line = |text: &str| {
        let report = report(files.write("spin.rs", text), "json", &["-t", "compute_52:sm_75"]);
        report["kernels"][0]["findings"][0]["labels"][0]["line"].as_u64().unwrap()
    };
    assert_eq!(line(spin) + 2, line(&format!("\n\n{spin}")));
}

#[test]
fn a_kernel_in_tritons_cache_has_one_verdict_and_the_name_of_its_variant() {
    let files = Files::new();
    let folder = format!("cache/{}", "5XQJ2B7A".repeat(6));
    fs::create_dir_all(files.path(&folder)).unwrap();
    files.run(&format!("cp locks.cubin locks.ptx {folder}"));
    files.write(&format!("{folder}/locks.json"), r#"{"num_warps": 4, "num_stages": 3}"#);
    assert_eq!(verdicts(files.path("cache"), &[]), ON_SM_75);
    let report = stdout(&mut check(files.path("cache")), 1);
    assert!(report.contains("[num_warps=4, num_stages=3, 5XQJ2B7A]`"), "{report}");

    // Anywhere else, the driver may be given the PTX.
    fs::rename(files.path(&folder), files.path("cache/build")).unwrap();
    let verdicts = verdicts(files.path("cache"), &[]);
    assert!(verdicts.iter().contains(&ON_SM_75[0].replace("75", "90")), "{verdicts:?}");
}
