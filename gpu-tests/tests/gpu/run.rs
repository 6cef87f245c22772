//! `warplock run` on the built-in kernels: they do on the GPU what the docs say of them.

use serde_json::Value;

use crate::harness;

/// The results of `warplock run` on the legacy and the native target in turn, which must be as predicted.
fn run_all(names: &[&str]) -> Vec<Value> {
    let _gpu = harness::gpu();
    let output =
        harness::warplock().args(["run", "--format", "json"]).args(names).output().unwrap();
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{stdout}{stderr}");
    let document: Value = serde_json::from_str(&stdout).unwrap();
    document["results"].as_array().unwrap().clone()
}

fn run<const N: usize>(name: &str) -> [Value; N] {
    run_all(&[name]).try_into().unwrap()
}

fn observed(result: &Value) -> &str {
    result["observed"].as_str().unwrap()
}

fn has_detail(result: &Value, text: &str) -> bool {
    result["details"]
        .as_array()
        .unwrap()
        .iter()
        .any(|detail| detail.as_str().unwrap().ends_with(text))
}

#[test]
#[ignore = "needs a GPU"]
fn spin_locks_stall_on_the_legacy_target_only_and_are_freed() {
    for name in ["spin", "in_loop", "ticket"] {
        let [legacy, native] = run(name);
        assert_eq!([observed(&legacy), observed(&native)], ["stalled", "finished"], "{name}");
        assert!(has_detail(&legacy, "freed it"), "{legacy:#}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn neither_of_two_threads_in_one_warp_gets_through() {
    let [legacy, native] = run("four_threads");
    assert_eq!([observed(&legacy), observed(&native)], ["stalled", "finished"]);
    let without_33_and_57 = ["[10, 80]", "[10]", "[80]", "[]"];
    assert!(without_33_and_57.iter().any(|through| has_detail(&legacy, through)), "{legacy:#}");
    assert_eq!(native["printed"].as_str().unwrap().matches("has the lock").count(), 4);
}

#[test]
#[ignore = "needs a GPU"]
fn locks_without_fences_lose_updates() {
    for result in [run::<2>("no_fence"), run("core_atomic")].concat() {
        assert!(observed(&result).starts_with("lost "), "{result:#}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn sound_locks_count_exactly_on_both_targets() {
    for (name, total) in [("in_loop_opaque", 32), ("mutex/1x32", 32), ("mutex/132x256", 132 * 256)]
    {
        for result in run::<2>(name) {
            assert_eq!(observed(&result), "finished");
            assert!(has_detail(&result, &format!("counted {total} of {total}")), "{result:#}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_stall_that_nothing_could_free_is_not_run() {
    for result in run::<2>("plain_load") {
        assert_eq!((&result["expected"], observed(&result)), (&Value::from("stalled"), "not run"));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_scenarios_go_wrong_as_the_docs_say_and_their_mended_kernels_do_not() {
    let broken = [
        ("warp-deadlock/spin", ["stalled", "finished"]),
        ("linked-list/relock", ["stalled"; 2]),
        ("pointer-cas/local-copy", ["failed"; 2]),
        ("pointer-cas/success-flag", ["wrong result"; 2]),
        ("saturating-byte/no-retry", ["lost updates"; 2]),
        ("saturating-byte/stale-expected", ["stalled"; 2]),
        ("any-op/max-by-int", ["wrong result"; 2]),
        ("any-op/multiply-until-equal", ["stalled"; 2]),
        ("any-op/claim-misaligned", ["failed"; 2]),
        ("any-op/barrier-while-held", ["stalled"; 2]),
    ];
    let results =
        run_all(&["warp-deadlock", "linked-list", "pointer-cas", "saturating-byte", "any-op"]);
    for targets in results.chunks(2) {
        let name = &targets[0]["name"];
        let expected = broken
            .iter()
            .find(|(broken, _)| name == broken)
            .map_or(["finished"; 2], |found| found.1);
        assert_eq!([&targets[0]["expected"], &targets[1]["expected"]], expected, "{name}");
    }
    assert!(results.iter().all(|result| !has_detail(result, "killed")), "a rescue failed");
}

#[test]
#[ignore = "needs a GPU"]
fn stale_reads_are_seen_without_fences_and_never_where_they_are_forbidden() {
    for result in run::<26>("litmus") {
        let (test, guard) = result["name"].as_str().unwrap().rsplit_once('/').unwrap();
        match (test, guard) {
            (_, "no-fence") => assert!(observed(&result).ends_with(" stale reads"), "{result:#}"),
            (_, "block-fence") | ("litmus/store-buffering", "acq-rel") => {}
            _ => assert_eq!(observed(&result), "finished", "{result:#}"),
        }
    }
}
