//! `warplock check` on launches that were written by hand, for the kernels of `fixtures/launched.cu`.

use std::path::PathBuf;

use fs_err as fs;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{check, files::Files, files::fixture, refusal, stdout};

/// A file of these launches, beside its code.
fn write(files: &Files, code: &str, kernel: &str, launches: &[Value]) -> PathBuf {
    let document = json!({"format": "warplock launches 1", "code": code, "kernel": kernel, "launches": launches});
    files.write("launch.json", document.to_string())
}

/// Such as `error data-race`, for each finding.
fn findings(kernel: &str, launch: Value) -> Vec<String> {
    let files = Files::new();
    fs::copy(fixture("launched.cu"), files.path("launched.cu")).unwrap();
    let file = write(&files, "launched.cu", kernel, &[launch]);
    let output = check(file).args(["--target=sm_90", "--format=json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [review] = &report["kernels"].as_array().unwrap()[..] else { panic!("{output:?}") };
    assert_ne!(review["verdict"], "unknown", "{review:#}");
    let findings = review["findings"].as_array().unwrap().iter();
    findings
        .map(|it| format!("{} {}", it["level"].as_str().unwrap(), it["rule"].as_str().unwrap()))
        .collect()
}

fn pointer(to: &str) -> Value {
    json!({"pointer": {"to": to}})
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn the_fields_of_a_structure_are_given_or_left_to_nvccs_layout_and_the_search() {
    let launch = |rows| {
        let job = json!({"struct": [{"u8": 1}, pointer("out"), rows]});
        json!({"grid": [1, 1, 1], "block": [64, 1, 1], "arguments": [job], "allocations": {"out": {"bytes": 256}}})
    };
    assert_eq!(findings("in_step", launch(json!({"i32": [3, 3]}))), [""; 0]);
    assert_eq!(findings("in_step", launch(json!({"i32": [3, 4]}))), ["error barrier-deadlock"]);
    assert_eq!(
        findings("in_step", launch(json!({"unknown": 8}))),
        ["warning conditional-deadlock"]
    );
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn a_ragged_neighbour_of_a_launch_is_conditional_in_nvccs_code() {
    let launch =
        |length| json!({"grid": [1, 1, 1], "block": [64, 1, 1], "arguments": [{"i32": length}]});
    assert_eq!(findings("ragged", launch(65_536)), ["warning conditional-deadlock"]);
    assert_eq!(findings("ragged", launch(65_537)), ["error barrier-deadlock"]);
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn pointers_that_alias_race_in_a_large_grid_of_nvccs_code() {
    let launch = |out| {
        let allocations = json!({"x": {"bytes": 1_u64 << 34}, "y": {"bytes": 1_u64 << 34}});
        json!({"grid": [4096, 1, 1], "block": [128, 1, 1], "arguments": [pointer("x"), pointer(out)], "allocations": allocations})
    };
    assert_eq!(findings("smooth", launch("y")), [""; 0]);
    assert_eq!(findings("smooth", launch("x")), ["error data-race"]);
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn a_dependent_launch_of_nvccs_code_needs_a_wait() {
    let launch = |dependent| {
        let allocations = json!({"x": {"bytes": 4096}, "y": {"bytes": 4096}});
        json!({"block": [128, 1, 1], "dependent": dependent, "arguments": [pointer("x"), pointer("y")], "allocations": allocations})
    };
    assert_eq!(findings("smooth", launch(false)), [""; 0]);
    assert_eq!(findings("smooth", launch(true)), ["warning missing-dependency-wait"; 2]);
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn residency_counts_dynamic_shared_memory_and_the_gpu_in_nvccs_code() {
    let findings = |name: &str, value: u32| {
        let allocations = json!({"count": {"bytes": 4, "contents": {"0": {"u32": 0}}}});
        let launch = json!({"grid": [200, 1, 1], "block": [64, 1, 1], name: value, "arguments": [pointer("count")], "allocations": allocations});
        findings("meet", launch)
    };
    for (name, fitting, too_few) in
        [("dynamic_shared", 1000, 200_000), ("resident_blocks", 200, 199)]
    {
        assert_eq!(findings(name, fitting), [""; 0]);
        assert_eq!(findings(name, too_few), ["error not-resident"]);
    }
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn a_tensor_copy_in_nvccs_code_moves_the_bytes_of_its_box() {
    let findings = |kernel, bytes| {
        let map = json!({"tensor_map": {"box_bytes": bytes}});
        findings(kernel, json!({"grid": [1, 1, 1], "block": [1, 1, 1], "arguments": [map]}))
    };
    assert_eq!(findings("load_tile", 4096), [""; 0]);
    assert_eq!([2048, 8192].map(|it| findings("load_tile", it)), [["error barrier-deadlock"]; 2]);
    assert_eq!(findings("store_tile", 1024), [""; 0]);
    assert_eq!(findings("store_tile", 2048), ["error data-race"]);
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn a_structure_in_nvccs_code_hides_no_hang_and_no_race_between_blocks() {
    let findings = |kernel| findings(kernel, json!({"block": [64, 1, 1]}));
    assert_eq!(findings("add_bias"), ["warning conditional-deadlock"]);
    assert_eq!(findings("combine"), ["warning data-race"]);
}

#[test]
fn a_file_is_read_alike_with_a_byte_order_mark_and_crlf() {
    let files = Files::new();
    let launch = json!({"block": [1, 1, 1], "grid": [1, 1, 1]});
    let file = write(&files, "locks.cubin", "first_thread", &[launch]);
    let plain = stdout(&mut check(&file), 0);
    assert!(plain.contains("1 kernel on 1 target: 1 clean"), "{plain}");
    let lines = format!("{:#}", fs::read_to_string(&file).unwrap().parse::<Value>().unwrap());
    fs::write(&file, format!("\u{feff}{}", lines.lines().join("\r\n"))).unwrap();
    assert_eq!(stdout(&mut check(&file), 0), plain);
}

#[test]
fn a_wrong_file_gets_one_line_with_its_cause() {
    let files = Files::new();
    let past_end = json!({"x": {"bytes": 4, "contents": {"2": {"u32": 1}}}});
    for (code, kernel, launch, cause) in [
        ("gone.cubin", "first_thread", json!({}), "names gone.cubin, which is missing"),
        ("locks.cubin", "spun", json!({}), "is for `spun`, which locks.cubin does not have"),
        ("locks.cubin", "first_thread", json!({"blocks": 1}), "unknown field `blocks`"),
        ("locks.cubin", "first_thread", json!({"block": [64, 64, 1]}), "more than 1024 threads"),
        ("locks.cubin", "first_thread", json!({"grid": [0, 1, 1]}), "a side of its grid"),
        (
            "locks.cubin",
            "first_thread",
            json!({"arguments": [{"u8": 256}]}),
            "a number that fits its type",
        ),
        (
            "locks.cubin",
            "first_thread",
            json!({"arguments": [{"u32": 1}]}),
            "takes 8 bytes as argument 1, and 4 were given",
        ),
        (
            "locks.cubin",
            "first_thread",
            json!({"arguments": [{"zeros": u32::MAX}]}),
            "take more than 32768 bytes",
        ),
        (
            "locks.cubin",
            "first_thread",
            json!({"arguments": [pointer("x")]}),
            "leads to `x`, which is not among",
        ),
        ("locks.cubin", "first_thread", json!({"allocations": past_end}), "run past its end"),
    ] {
        let message = refusal(&mut check(write(&files, code, kernel, &[launch])));
        assert!(message.contains("launch.json") && message.contains(cause), "{message}");
    }
    assert!(
        refusal(&mut check(write(&files, "locks.cubin", "first_thread", &[])))
            .contains("has no launch")
    );
    let file = write(&files, "locks.cubin", "first_thread", &[json!({})]);
    assert!(refusal(check(file).arg("--block=32")).contains("gives the launch already"));
}
