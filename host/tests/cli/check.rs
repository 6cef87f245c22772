//! `warplock check` and `warplock explain`.

use std::{ffi::OsStr, path::Path};

use itertools::Itertools;
use predicates::str::contains;
use serde_json::{Value, json};
use warplock_toolchain::{Source, Toolchain};

use crate::{
    check,
    files::{Files, fixture},
    refusal, stdout, warplock,
};

const LEGACY: [&str; 2] = ["--target", "compute_52:sm_75"];

pub(crate) fn report(input: impl AsRef<OsStr>, format: &str, arguments: &[&str]) -> Value {
    let output =
        warplock().args(["check", "--format", format]).arg(input).args(arguments).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// A line for each kernel and target: the short name, the target, the verdict and the rules.
pub(crate) fn verdicts(input: impl AsRef<OsStr>, arguments: &[&str]) -> Vec<String> {
    let report = report(input, "json", arguments);
    assert_eq!(report["schema"], 1);
    let lines = report["kernels"].as_array().unwrap().iter().map(|kernel| {
        let rules =
            kernel["findings"].as_array().unwrap().iter().map(|finding| &finding["rule"]).dedup();
        let fields =
            [&kernel["name"], &kernel["target"], &kernel["verdict"]].into_iter().chain(rules);
        fields.map(|field| field.as_str().unwrap().trim_end_matches("(int*, int*)")).join(" ")
    });
    lines.collect()
}

pub(crate) const ON_SM_75: [&str; 2] = [
    "bank::every_thread compute_52:sm_75 error warp-deadlock",
    "bank::first_thread compute_52:sm_75 clean",
];

#[test]
fn every_form_of_the_same_code_gets_the_same_verdict() {
    let files = Files::new().with_binaries();
    files.write("nvdisasm.txt", files.run("nvdisasm locks.cubin"));
    files.write("cuobjdump.txt", files.run("cuobjdump -sass app"));
    files.write("ranges.txt", files.run("nvdisasm -plr locks.cubin"));
    files.write("ptx.txt", files.run("cuobjdump -ptx app"));
    for name in [
        "locks.ptx",
        "locks.cubin",
        "locks.fatbin",
        "locks.o",
        "liblocks.a",
        "liblocks.so",
        "app",
        "nvdisasm.txt",
        "cuobjdump.txt",
        "ranges.txt",
        "ptx.txt",
    ] {
        // The name is no help: the content tells.
        let disguised = files.write("input.rs", std::fs::read(files.path(name)).unwrap());
        assert_eq!(verdicts(disguised, &["--target", "sm_75"]), ON_SM_75, "{name}");
    }
}

#[test]
fn text_saved_on_windows_gets_the_same_verdict() {
    let files = Files::new();
    for text in [
        files.run("nvdisasm -c locks.cubin"),
        files.run("cuobjdump -sass locks.cubin"),
        files.run("cat locks.ptx"),
    ] {
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
        for bytes in [text.into_bytes(), utf16] {
            assert_eq!(verdicts(files.write("saved.txt", bytes), &LEGACY), ON_SM_75);
        }
    }
}

#[test]
fn text_pasted_from_a_terminal_or_a_page_gets_the_same_verdict() {
    let files = Files::new();
    let listing = files.run("nvdisasm -c locks.cubin");
    for text in [
        listing.replace("ISETP", "\x1b[1mISETP\x1b[0m"),
        listing.replace(", R", ",\u{a0}R"),
        listing.lines().map(|line| format!("2026-01-02T03:04:05.678Z {line}\n")).join(""),
        listing.lines().map(|line| format!("> {line}\n")).join(""),
        format!("k.cu(2): warning: unused\n  __global__ void k() {{}}\n{listing}"),
        format!("// Zoë’s lock\n{}", files.run("cat locks.ptx")),
    ] {
        assert_eq!(verdicts(files.write("pasted.txt", text), &LEGACY), ON_SM_75);
    }
}

#[test]
fn embedded_ptx_is_checked_on_the_gpus_that_have_no_cubin() {
    let report =
        report(Files::new().with_binaries().path("app"), "json", &["--kernel", "every_thread"]);
    let assemblers = report["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kernel| format!("{} {}", kernel["target"], kernel["assembler"]));
    insta::assert_snapshot!(assemblers.format("\n"), @r#"
    "compute_52:sm_61" "ptxas 12.9.86"
    "compute_52:sm_75" "the input's own build"
    "compute_52:sm_80" "ptxas 12.9.86"
    "compute_52:sm_89" "ptxas 12.9.86"
    "compute_52:sm_90" "ptxas 12.9.86"
    "compute_52:sm_120" "ptxas 12.9.86"
    "#);
}

#[test]
fn a_finding_is_printed_once_on_its_source_lines() {
    let output = stdout(
        warplock().args([
            "check",
            "spin",
            "-t",
            "compute_52:sm_75",
            "-t",
            "compute_52:sm_90",
            "-t",
            "sm_90",
        ]),
        1,
    );
    insta::assert_snapshot!(output);
}

#[test]
fn sarif_has_the_rule_and_an_escaped_place() {
    let files = Files::new();
    let kernel = files.write("a b#.rs", include_str!("../../../device/kernels/spin.rs"));
    let log = report(kernel, "sarif", &LEGACY);
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert_eq!(
        [&log["version"], &result["ruleId"], &result["level"]],
        ["2.1.0", "warp-deadlock", "error"]
    );
    assert!(
        run["tool"]["driver"]["rules"]
            .as_array()
            .unwrap()
            .iter()
            .any(|rule| rule["id"] == result["ruleId"])
    );

    let place = &result["locations"][0]["physicalLocation"];
    let uri = place["artifactLocation"]["uri"].as_str().unwrap();
    assert!(uri.starts_with("file:///") && uri.ends_with("/a%20b%23.rs"), "{uri}");
    assert_eq!(place["region"], json!({ "startLine": 23 }));
}

#[test]
fn sarif_has_what_the_standard_and_github_require() {
    let files = Files::new();
    std::fs::create_dir(files.path("below")).unwrap();
    let log = report(files.path("below/../locks.cubin"), "sarif", &[]);
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert!(
        log["$schema"].is_string()
            && run["tool"]["driver"]["rules"][0]["fullDescription"]["text"].is_string()
    );
    let place = &result["locations"][0]["physicalLocation"];
    assert!(!place["artifactLocation"]["uri"].as_str().unwrap().contains(".."), "{place}");
    assert!(place["region"]["startLine"].is_u64());
    let parent = &run["addresses"][place["address"]["parentIndex"].as_u64().unwrap() as usize];
    assert!(parent["name"].as_str().unwrap().contains("every_thread"));
    let ids =
        result["relatedLocations"].as_array().unwrap().iter().map(|it| it["id"].as_u64().unwrap());
    assert_eq!(ids.collect_vec(), [0, 1]);
}

#[test]
fn ptx_for_fermi_is_assembled_for_later_gpus() {
    let files = Files::new();
    let old = files
        .write("old.ptx", files.run("cat locks.ptx").replace(".target sm_52", ".target sm_20"));
    assert_eq!(verdicts(old, &["-t", "sm_75"]), ON_SM_75.map(|it| it.replace("52", "20")));
}

#[test]
fn a_rust_file_takes_an_edition_and_only_features_that_exist() {
    let files = Files::new();
    let mutex = include_str!("../../../device/kernels/mutex.rs");
    let old = files.write("old.rs", format!("{mutex}#[cfg(feature = \"own\")] pub fn gen() {{}}"));
    let check = |flags: &[&str]| {
        let mut check = crate::check(&old);
        check.args(["-t", "sm_75"]).args(flags);
        check
    };
    check(&["-F", "own", "--", "--edition", "2021"]).assert().success();
    check(&["-F", "own"]).assert().code(2).stderr(contains("`gen`"));
    assert!(refusal(&mut check(&["-F", "nope"])).contains("has a feature `nope`"));
}

#[test]
fn the_root_of_a_host_project_names_its_kernels_crate() {
    let files = Files::new();
    std::fs::create_dir_all(files.path("gpu/src")).unwrap();
    files.write("gpu/src/lib.rs", "#![no_std]\n#![feature(abi_ptx)]");
    files.write("lib.rs", "pub fn host() {}");
    files.write("Cargo.toml", "[package]\nname = 'host'\n[lib]\npath = 'lib.rs'");
    let message = refusal(crate::check(".").current_dir(files.path("")));
    assert!(message.ends_with("name the kernels' crate, ./gpu"), "{message}");
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn nvcc_gets_device_functions_and_a_linked_kernel_is_listed_once() {
    let files = Files::new();
    let take =
        files.write("take.txt", "__device__ void take(int *w) { while (atomicCAS(w, 0, 1)) {} }");
    crate::check(&take).assert().code(2).stderr(contains("has no kernels"));

    let user = "__device__ void take(int *); __global__ void user(int *w) { take(w); __threadfence(); *w = 0; }";
    let toolchain = Toolchain::new().unwrap();
    let built = [
        ("take", "__device__ void take(int *w) { while (atomicCAS(w, 0, 1)) {} }"),
        ("user", user),
    ];
    for (name, text) in built {
        let source = Source::cuda(name, text).with_flags(["-rdc=true"]);
        files.write(
            &format!("{name}.ptx"),
            toolchain.compile(&source, "sm_75".parse().unwrap()).unwrap().text(),
        );
        files.run(&format!("ptxas -c -arch sm_75 {name}.ptx -o {name}.cubin"));
    }
    files.run("nvlink -arch sm_75 take.cubin user.cubin -o linked.cubin");
    let mut program = String::new();
    for (section, name) in [("__nv_relfatbin", "user"), (".nv_fatbin", "linked")] {
        files.run(&format!(
            "fatbinary --create={name}.fatbin -64 --image3=kind=elf,sm=75,file={name}.cubin"
        ));
        program += &format!(
            r#"asm(".section {section}, \"a\"\n.balign 8\n.incbin \"{name}.fatbin\"\n.text");"#
        );
    }
    files.write("app.c", program + "int main() {}");
    files.run("cc -o app app.c");
    let linked = verdicts(files.path("linked.cubin"), &[]);
    assert!(linked.len() == 1 && !linked[0].contains("unknown"), "{linked:?}");
    assert_eq!(verdicts(files.path("app"), &[]), linked);
    assert_eq!(verdicts(files.path("app"), &["-k", "user"]), linked);
}

#[test]
fn allow_and_deny_decide_the_exit_status() {
    let status = |input: &Path, arguments: &str| {
        warplock()
            .arg("check")
            .arg(input)
            .args(LEGACY)
            .args(arguments.split_whitespace())
            .output()
            .unwrap()
            .status
            .code()
            .unwrap()
    };
    let locks = fixture("locks.ptx");
    assert_eq!(status(&locks, ""), 1);
    assert_eq!(status(&locks, "--allow warp-deadlock"), 0);
    assert_eq!(status(&locks, "--allow warp-deadlock:bank::every_thread"), 0);
    assert_eq!(status(&locks, "--allow warp-deadlock:first_thread"), 1);
    assert_eq!(status(&locks, "--allow relock"), 1);
    assert_eq!(status(&locks, "--allow deadlock"), 2);

    let no_fence = Path::new("no-fence");
    assert_eq!(status(no_fence, ""), 0);
    assert_eq!(status(no_fence, "--deny unknown"), 0);
    assert_eq!(status(no_fence, "--deny warnings"), 1);
    assert_eq!(status(no_fence, "--deny warnings --allow missing-fence"), 0);
}

#[test]
fn the_block_shape_decides_how_many_lanes_are_thread_zero() {
    let verdict = |shape| {
        verdicts(fixture("locks.ptx"), &["-t", "sm_75", "-k", "first_thread", "--block", shape])
    };
    assert_eq!(verdict("64"), ["bank::first_thread compute_52:sm_75 clean"]);
    assert_eq!(verdict("8,8,1"), ["bank::first_thread compute_52:sm_75 error warp-deadlock"]);
}

#[test]
fn ptx_too_new_for_the_tools_is_unknown_with_the_remedy() {
    let files = Files::new();
    for (old, new) in [(".version 8.8", ".version 12.0"), (".target sm_52", ".target sm_200")] {
        let future = files.write("future.ptx", files.run("cat locks.ptx").replace(old, new));
        let mut check = warplock();
        let output = stdout(check.arg("check").arg(future).args(["-t", "sm_90"]), 1);
        assert!(output.contains("2 unknown") && output.contains("WARPLOCK_CUDA"), "{output}");
        check.args(["--allow", "unknown:every_thread"]).assert().code(1);
        check.args(["--allow", "unknown:first_*"]).assert().code(0).stdout(contains("2 unknown"));
        check.args(["--deny", "unknown"]).assert().code(1);
    }
}

#[test]
fn a_target_that_cannot_express_a_kernel_is_unsupported() {
    let files = Files::new();
    let picky = r#"#[cfg(not(target_feature = "sm_70"))] compile_error!("needs Volta");"#;
    let picky = files
        .write("picky.rs", format!("{}{picky}", include_str!("../../../device/kernels/spin.rs")));
    let report = report(&picky, "json", &["-t", "sm_61", "-t", "sm_75"]);
    assert_eq!(
        [&report["unsupported"][0]["target"], &report["unsupported"][0]["reason"]],
        ["sm_61", "needs Volta"]
    );
    warplock()
        .arg("check")
        .arg(picky)
        .args(["-t", "sm_61"])
        .assert()
        .code(2)
        .stderr(contains("needs Volta"));
}

#[test]
fn bad_input_gets_one_line_with_the_cause() {
    let files = Files::new().with_binaries();
    let half = |name: &str| {
        let bytes = std::fs::read(files.path(name)).unwrap();
        files.write(&format!("half of {name}"), &bytes[..bytes.len() / 2])
    };
    files.write("listing", files.run("nvdisasm -c locks.cubin").split_once("BSYNC").unwrap().0);
    let nothing = tempfile::tempdir().unwrap();
    let huge = files.write("huge", "\t.headerflags\n");
    std::fs::File::options().write(true).open(&huge).unwrap().set_len(2 << 30).unwrap();

    for (input, cause) in [
        (files.path("absent"), "there is no file"),
        (nothing.path().into(), "holds no GPU code that is built"),
        (files.write("empty", ""), "is empty"),
        (files.write("letter", "Dear reader,\n"), "is no cubin"),
        (files.write("picture", b"\x89PNG\r\n\x1a\n\0\0\xff"), "is no cubin"),
        (
            files.write("none.ptx", ".version 8.0\n.target sm_75\n.address_size 64\n"),
            "has no kernels",
        ),
        (half("locks.cubin"), "cut short"),
        (half("locks.fatbin"), "cut short"),
        (half("app"), "cut short"),
        (half("locks.ptx"), "cut short"),
        (files.path("listing"), "ends in the middle"),
        (env!("CARGO").into(), "holds no GPU code"),
        ("/dev/null".into(), "not a regular file"),
        (huge, "limit of 1 GiB"),
    ] {
        let message = refusal(warplock().arg("check").arg(&input));
        assert!(message.contains(cause), "{}: {message}", input.display());
    }
}

#[test]
fn a_full_disk_is_an_error_and_not_a_panic() {
    let mut check = std::process::Command::new(env!("CARGO_BIN_EXE_warplock"));
    check.args(["check", "spin"]).args(LEGACY).stdout(std::fs::File::create("/dev/full").unwrap());
    assert_eq!(check.output().unwrap().status.code(), Some(2));
}

#[test]
fn an_unknown_kernel_or_target_lists_those_there_are() {
    let cubin = Files::new();
    let refused = |arguments: [&str; 2]| {
        refusal(warplock().arg("check").arg(cubin.path("locks.cubin")).args(arguments))
    };
    assert!(
        refused(["--kernel", "third"])
            .contains("bank::every_thread(int*, int*), bank::first_thread")
    );
    assert!(refused(["--target", "sm_90"]).contains("it has code for compute_52:sm_75"));
    assert!(refused(["--target", "sm_91"]).contains("sm_89, sm_90, sm_100"));
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn nvcc_builds_with_the_users_flags() {
    let verdicts = |flags: &[&str]| {
        verdicts(fixture("locks.cu"), &[&["-k", "every_thread", "--"], flags].concat())
    };
    let on_one_gpu =
        |ptx, flag| verdicts(&[&format!("-gencode=arch=compute_{ptx},code=sm_75"), flag]);
    assert!(verdicts(&[]).contains(&ON_SM_75[0].to_owned()));
    let on_a_later_gpu = self::verdicts(
        fixture("locks.cu"),
        &["-k", "every_thread", "-t", "sm_75", "--", "-arch", "sm_52"],
    );
    assert_eq!(on_a_later_gpu, ON_SM_75[..1]);
    // Relocatable code gets a `YIELD` on any GPU that has one.
    assert_eq!(
        verdicts(&["-gencode=arch=compute_52,code=sm_61", "-rdc=true"]),
        ["bank::every_thread compute_52:sm_61 error warp-deadlock"]
    );
    assert_eq!(on_one_gpu(52, "-rdc=true"), ["bank::every_thread compute_52:sm_75 clean"]);
    for flag in ["-O3", "-G"] {
        assert_eq!(on_one_gpu(52, flag), ON_SM_75[..1], "{flag}");
        assert_eq!(on_one_gpu(75, flag), ["bank::every_thread sm_75 clean"], "{flag}");
    }
}

#[test]
fn one_units_cubin_does_not_hide_anothers_ptx() {
    let files = Files::new();
    for (unit, image) in [("a", "elf,sm=75,file=locks.cubin"), ("b", "ptx,sm=52,file=locks.ptx")] {
        files.run(&format!("fatbinary --create={unit}.fatbin -64 --image3=kind={image}"));
        let embed =
            format!(r#"asm(".section .nv_fatbin, \"a\"\n.balign 8\n.incbin \"{unit}.fatbin\"");"#);
        files.write(&format!("{unit}.c"), embed);
    }
    for command in ["cc -c a.c b.c", "ar rc libboth.a a.o b.o", "cc -shared -o libboth.so a.o b.o"]
    {
        files.run(command);
    }
    for name in ["libboth.a", "libboth.so"] {
        let found = verdicts(files.path(name), &["-k", "every_thread", "-t", "sm_75"]);
        assert_eq!(found, [ON_SM_75[0]; 2], "{name}");
        let kernels =
            &report(files.path(name), "json", &["-k", "every_thread", "-t", "sm_75"])["kernels"];
        assert_ne!(kernels[0]["unit"], kernels[1]["unit"], "{name}");
    }
}

#[test]
fn explain_has_each_rules_page_and_the_list() {
    assert!(stdout(warplock().args(["explain", "relock"]), 0).starts_with("# relock\n"));
    assert_eq!(
        stdout(warplock().arg("explain"), 0).lines().count(),
        warplock_sass::Rule::ALL.len()
    );
    assert!(
        refusal(warplock().args(["explain", "deadlock"]))
            .contains("warp-deadlock, sync-while-held")
    );
}

/// Pools, stacks and semaphores have counters and CAS loops that look like hand-offs, and are none.
#[test]
fn kernels_that_only_use_the_library_have_no_finding() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for file in ["bench/collections.rs", "bench/frontier.rs", "../gpu-tests/kernels/sync.rs"] {
        let mut check = crate::check(root.join(file));
        check
            .args(["--target", "sm_90", "--deny", "warnings", "--allow", "unknown"])
            .assert()
            .success();
    }
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn with_nvcc_a_finding_leads_with_the_kernels_own_file_and_shows_every_call() {
    let files = Files::new();
    std::fs::create_dir(files.path("third_party")).unwrap();
    files.write(
        "third_party/spin.h",
        "__device__ inline void spin(int *w) {\n  while (atomicCAS(w, 0, 1)) {}\n}",
    );
    files.write("take.h", "#include \"third_party/spin.h\"\n__device__ inline void take(int *w) { spin(w); __threadfence(); }");
    let source = files.write(
        "k.cu",
        "#include \"take.h\"
        __device__ inline void add(int *w, int *out) {
          take(w);
          ++*out; __threadfence(); atomicExch(w, 0); }
        __global__ void k(int *w, int *out) { add(w, out); }",
    );
    let text = stdout(crate::check("k.cu").args(LEGACY).current_dir(files.path("")), 1);
    let chain = [
        "--> k.cu:3:",
        "at spin.h:2 (1 frame of a library)",
        "inlined at take.h:2: __device__ inline void take(",
        "inlined at k.cu:3: take(w);",
        "inlined at k.cu:5: __global__",
    ];
    assert!(chain.iter().all(|line| text.contains(line)), "{text}");

    let label = &report(&source, "json", &LEGACY)["kernels"][0]["findings"][0]["labels"][1];
    let frames =
        label["frames"].as_array().unwrap().iter().map(|it| json!([it["line"], it["library"]]));
    assert_eq!(
        json!([label["line"], frames.collect_vec()]),
        json!([3, [[2, true], [2, false], [3, false], [5, false]]])
    );

    let result = &report(&source, "sarif", &LEGACY)["runs"][0]["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 3);
    assert_eq!(result["stacks"][1]["frames"].as_array().unwrap().len(), 4);
}

#[test]
fn every_kernel_of_the_example_jobs_is_clean() {
    let jobs = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/jobs");
    let files = std::fs::read_dir(jobs).unwrap().map(|file| file.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "rs"));
    warplock().args(["check", "--target=sm_90", "--deny=warnings"]).args(files).assert().success();
}

#[test]
fn workers_of_a_queue_and_locks_nested_in_order_are_clean() {
    let files = Files::new();
    let kernels = "#![no_std]
        use warplock_device::{collections::Queue, kernel, sync::Mutex};
        #[kernel] pub fn tries(work: &Queue<u32>, edges: &[[u32; 4]]) {
            while let Some(node) = work.try_pop() {
                for to in edges[node as usize] { if to > node { _ = work.try_push(to); } }
            }
        }
        #[kernel] pub fn retries(work: &Queue<u32>, rounds: u32) {
            let mut backoff = warplock_device::sync::Backoff::new();
            for round in 0..rounds {
                while work.try_push(round).is_err() { backoff.snooze(); }
                while work.try_pop().is_none() { backoff.snooze(); }
            }
        }
        #[kernel] pub fn blocks(work: &Queue<u32>, edges: &[[u32; 4]]) {
            while let node @ 1.. = work.pop() {
                for to in edges[node as usize] { if to > node { work.push(to); } }
            }
        }
        #[kernel] pub fn swaps(cells: &[Mutex<u32>], pairs: &[[u32; 2]]) {
            let [a, b] = pairs[warplock_device::ptx::grid_thread_rank()];
            let (low, high) = (&cells[a.min(b) as usize], &cells[a.max(b) as usize]);
            if a != b { low.with(|a| high.with(|b| core::mem::swap(a, b))); }
        }";
    let report = stdout(check(files.write("workers.rs", kernels)).arg("--target=sm_90"), 0);
    assert!(report.contains("4 kernels on 1 target: 4 clean"), "{report}");
}
