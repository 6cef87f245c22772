//! The cache of verdicts, and the caches of other compilers.

use fs_err as fs;
use itertools::Itertools;

use crate::{
    check,
    check::{ON_SM_75, report, verdicts},
    files::Files,
    findings::hang_for_seven,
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

/// Adds `k.ptx` and `k.cubin`, whose line table names `source`.
fn with_jit_kernel(files: &Files, source: &str) {
    files.write("k.ptx", hang_for_seven().replace("k.cu", source));
    files.run("ptxas -lineinfo -arch sm_90 k.ptx -o k.cubin");
}

/// Writes a file of the cache from some of those in the folder, with other bytes round each, as a pickle has them.
fn embed(files: &Files, name: &str, parts: &[&str]) {
    let parts = parts
        .iter()
        .map(|part| [b"\x80\0B", &fs::read(files.path(part)).unwrap()[..], b"\x94\0"].concat());
    fs::create_dir_all(files.path(name).parent().unwrap()).unwrap();
    files.write(name, parts.collect_vec().concat());
}

fn only_kernel(files: &Files) -> serde_json::Value {
    let report = report(files.path("cache"), "json", &[]);
    assert_eq!(report["skipped"], serde_json::json!([]));
    report["kernels"].as_array().unwrap().iter().exactly_one().unwrap().clone()
}

#[test]
fn a_kernel_of_torch_compile_has_one_verdict_though_its_graph_has_a_copy() {
    let files = Files::new();
    with_jit_kernel(&files, "k.py");
    let folder = format!("cache/triton/0/{}", "5XQJ2B7A".repeat(6));
    fs::create_dir_all(files.path(&folder)).unwrap();
    files.run(&format!("cp k.cubin k.ptx {folder}"));
    files.write(&format!("{folder}/k.ttgir"), "tt.func public @k(%xnumel: i32) attributes {");
    embed(&files, "cache/fxgraph/54/f54hd2/hcfd2e", &["k.cubin", "k.ptx"]);

    let kernel = only_kernel(&files);
    assert_eq!(kernel["variant"], "5XQJ2B7A");
    assert!(kernel["findings"][0]["message"].as_str().unwrap().starts_with("if `xnumel` is 7"));
}

#[test]
fn a_kernel_of_tilelang_has_one_verdict_on_the_source_that_the_cache_keeps() {
    let files = Files::new();
    with_jit_kernel(&files, "/removed/tvm_kernels.cu");
    let [binary, kernel] = [("cuda-binaries", "44916af2"), ("kernels", "d8330fee")]
        .map(|(kind, hash)| format!("cache/{kind}/{}", hash.repeat(8)));
    fs::create_dir_all(files.path(&binary)).unwrap();
    files.run(&format!("cp k.cubin {binary}/kernel.cubin"));
    embed(&files, &format!("{kernel}/executable.so"), &["k.cubin"]);
    let source = format!("{kernel}/device_kernel.cu");
    let source = files.write(&source, "\n__global__ void k(int m, half_t* __restrict__ C) {}");

    let kernel = only_kernel(&files);
    let finding = &kernel["findings"][0];
    assert_eq!(kernel["variant"], "d8330fee");
    assert_eq!(finding["labels"][0]["file"], source.to_str().unwrap());
    assert!(finding["message"].as_str().unwrap().starts_with("if `m` is 7"));
}

#[test]
fn a_kernel_of_cute_dsl_has_the_hash_in_its_files_name() {
    let files = Files::new();
    with_jit_kernel(&files, "k.py");
    embed(&files, &format!("cache/cute_dsl_{}.mlir", "4132d259".repeat(8)), &["k.cubin"]);
    assert_eq!(only_kernel(&files)["variant"], "4132d259");
}
