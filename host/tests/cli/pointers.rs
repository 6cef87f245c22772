//! Calls through function pointers, in whole programs and in linked ones.

use itertools::Itertools;
use predicates::str::contains;
use warplock_toolchain::{Source, Toolchain};

use crate::{check, check::verdicts, files::Files, stdout};

const TARGETS: [&str; 3] = ["sm_61", "sm_90", "sm_120"];

/// The verdicts of `text` as a whole program, and those of it linked.
fn whole_and_linked(text: &str, target: &str, arguments: &[&str]) -> [Vec<String>; 2] {
    let files = Files::new();
    build(&files, text, target);
    ["whole.cubin", "linked.cubin"].map(|cubin| {
        let verdicts = verdicts(files.path(cubin), arguments);
        verdicts.iter().map(|line| line.replace(&format!(" {target}"), "")).collect()
    })
}

fn build(files: &Files, text: &str, target: &str) {
    let toolchain = Toolchain::new().unwrap();
    for (name, rdc, compile_only) in [("whole", "-rdc=false", ""), ("unit", "-rdc=true", " -c")] {
        let source = Source::cuda(name, text).with_flags([rdc]);
        files.write("a.ptx", toolchain.compile(&source, target.parse().unwrap()).unwrap().text());
        files.run(&format!("ptxas{compile_only} -arch {target} a.ptx -o {name}.cubin"));
    }
    files.run(&format!("nvlink -arch {target} unit.cubin -o linked.cubin"));
}

const TABLE: &str = r#"
    __device__ void add(int *data) { data[threadIdx.x] += 1; __syncthreads(); data[64] = data[0]; }
    __device__ void clear(int *data) { data[threadIdx.x] = 0; }
    __device__ void (*table[])(int *) = {add, clear};
    extern "C" __global__ void by_table(int *data, int index) { table[index](data); }
"#;
const LEAK: &str = "while (atomicCAS(data, 0, 1)) {} __threadfence(); if (data[1]) return; __threadfence(); atomicExch(data, 0);";

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn nvcc_tables_and_virtual_functions_are_followed() {
    let classes = r#"
        struct Base { __device__ virtual void work(int *data) { data[0] = 1; } };
        struct Derived : Base { __device__ void work(int *data) override { atomicAdd(data, 1); } };
        extern "C" __global__ void by_class(int *data, bool is_derived) {
            Base base;
            Derived derived;
            (is_derived ? &derived : &base)->work(data);
        }
    "#;
    for target in TARGETS {
        for found in whole_and_linked(&[TABLE, classes].concat(), target, &[]) {
            assert_eq!(found, ["by_class clean", "by_table clean"], "{target}");
        }
        // The functions are disassembled though the kernel does not name them.
        for found in whole_and_linked(TABLE, target, &["--kernel", "by_table"]) {
            assert_eq!(found, ["by_table clean"], "{target}");
        }
    }
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn nvcc_pointers_that_the_code_picks_go_where_it_sends_them() {
    let text = r#"
        __device__ void first(int *data) { asm volatile("bar.sync 1, 64;"); data[0] = 1; }
        __device__ void also_first(int *data) { asm volatile("bar.sync 1, 64;"); data[1] = 1; }
        __device__ void second(int *data) { asm volatile("bar.sync 2, 64;"); data[2] = 1; }
        extern "C" __global__ void meet(int *data) { (threadIdx.x < 32 ? first : also_first)(data); }
        extern "C" __global__ void miss(int *data) { (threadIdx.x < 32 ? first : second)(data); }
    "#;
    let text = text.replace("__device__", "__device__ __noinline__");
    for target in TARGETS {
        for found in whole_and_linked(&text, target, &["--block", "64"]) {
            assert_eq!(found, ["meet clean", "miss error barrier-deadlock"], "{target}");
        }
        // With one kernel, ptxas needs no table.
        let alone = text.lines().filter(|line| !line.contains("meet")).join("\n");
        for found in whole_and_linked(&alone, target, &["--block", "64"]) {
            assert_eq!(found, ["miss error barrier-deadlock"], "{target}");
        }
    }
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn nvcc_faults_in_one_of_several_callees_are_conditional_until_one_is_named() {
    let lonely = r#"asm volatile("bar.sync 1, 96;");"#;
    for fault in [lonely, LEAK] {
        let text = TABLE.replace("data[threadIdx.x] = 0;", fault);
        for found in whole_and_linked(&text, "sm_90", &["--block", "64"]) {
            assert_eq!(found, ["by_table warning conditional-deadlock"], "{fault}");
        }
    }
    let text = TABLE.replace("data[threadIdx.x] = 0;", LEAK);
    for (callee, verdict) in [("add", "clean"), ("cl*", "error lock-leak"), ("absent", "unknown")] {
        for found in whole_and_linked(&text, "sm_90", &["-k", "by_table", "--callee", callee]) {
            assert_eq!(found, [format!("by_table {verdict}")], "{callee}");
        }
    }
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn nvcc_tables_past_the_limit_are_followed_a_function_at_a_time() {
    // A fence is 80 bytes of SASS, so these are 4.5 MB.
    let fences = "membar.gl;".repeat(2000);
    let pad =
        format!(r#"template <int N> __device__ void pad(int *) {{ asm volatile("{fences}"); }}"#);
    let pads = (0..28).map(|index| format!("pad<{index}>")).join(", ");
    let table = TABLE
        .replace("data[threadIdx.x] = 0;", LEAK)
        .replace("clear}", &format!("clear, {pads}}}"));
    let files = Files::new();
    build(&files, &(pad + &table), "sm_90");
    let cubin = files.path("linked.cubin");

    assert_eq!(verdicts(&cubin, &[]), ["by_table sm_90 unknown"]);
    let text = stdout(check(&cubin).args(["--callee", "*"]), 1);
    for part in
        ["in `by_table → clear(int*)`", "only one of", "1 kernel on 1 target: 1 error, 29 clean"]
    {
        assert!(text.contains(part), "{part}: {text}");
    }
    let json = stdout(check(&cubin).args(["--callee", "*", "--format=json"]), 1);
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let kernels = json["kernels"].as_array().unwrap().iter().take(2);
    let found =
        kernels.map(|it| ["name", "callee", "verdict"].map(|key| it[key].as_str().unwrap()));
    assert_eq!(
        found.collect_vec(),
        [["by_table", "add(int*)", "clean"], ["by_table", "clear(int*)", "error"]]
    );
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn nvcc_pointers_whose_functions_are_not_all_at_hand_stay_unknown() {
    let files = Files::new();
    build(&files, TABLE, "sm_90");
    let listing = files.write("linked.sass", files.run("nvdisasm linked.cubin"));
    for input in [files.path("unit.cubin"), listing] {
        assert_eq!(verdicts(&input, &[]), ["by_table sm_90 unknown"]);
        check(input).assert().stdout(contains("through a pointer")).stdout(contains("--callee"));
    }
}

#[test]
fn a_trait_object_is_followed() {
    let text = r#"
        #![no_std]
        #![feature(abi_ptx)]
        use core::sync::atomic::Ordering::{Acquire, Release};
        use warplock_device::ptx::{self, Device};

        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn count(lock: *mut u32, total: *mut u32, is_shared: u32) {
            let alone = || unsafe { *total += 1 };
            let locked = || unsafe {
                while ptx::atom_cas(lock, 0, 1, Acquire, Device) != 0 {}
                *total += 1;
                ptx::atom_exch(lock, 0, Release, Device);
            };
            let add: &dyn Fn() = if is_shared != 0 { &locked } else { &alone };
            core::hint::black_box(add)();
        }
    "#;
    let files = Files::new();
    let file = files.write("count.rs", text);
    assert_eq!(
        verdicts(file, &["--target", "compute_52:sm_75", "--target", "sm_90"]),
        ["count compute_52:sm_75 warning conditional-deadlock", "count sm_90 clean"]
    );
}
