//! Whether a finding can be acted on: the names in it, the values that it gives, and its remedy.

use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use crate::{check::report, files::Files};

/// A module whose kernel `k` has its thread's index in `%t`, and is on line 2 of `k.cu`.
pub(crate) fn module(before: &str, signature: &str, body: &str) -> String {
    format!(
        ".version 8.0
        .target sm_90
        .address_size 64
        .file 1 \"k.cu\"
        {before}
        .visible .entry k{signature} {{
            .reg .pred %p, %q;
            .reg .b32 %t, %a, %b, %n, %i, %j;
            .loc 1 2 0
            mov.u32 %t, %tid.x;
            {body}
            ret;
        }}"
    )
}

/// Hangs if the first parameter, which has no name, is 7.
pub(crate) fn hang_for_seven() -> String {
    module(
        "",
        "(.param .u32 k_param_0, .param .u64 k_param_1) .reqntid 32",
        "ld.param.u32 %n, [k_param_0]; setp.eq.u32 %p, %n, 7; @%p bar.sync 1, 64;",
    )
}

fn findings(input: &Path, flags: &[&str]) -> Vec<Value> {
    let report = report(input, "json", &[&["--target", "sm_90"], flags].concat());
    report["kernels"][0]["findings"].as_array().unwrap_or_else(|| panic!("{report:#}")).clone()
}

fn findings_of(ptx: &str, flags: &[&str]) -> Vec<Value> {
    findings(&Files::new().write("k.ptx", ptx), flags)
}

#[track_caller]
fn assert_has(text: &Value, part: &str) {
    assert!(text.as_str().unwrap().contains(part), "{text}");
}

/// Each warp writes and reads byte 8 of `variable`, which is one of four that ptxas orders by their scopes.
fn race_on(variable: &str) -> String {
    let touch = |name| format!("st.volatile.shared.u32 [{name}], 0;");
    module(
        ".shared .align 4 .b8 of_module[20];
        .visible .shared .align 8 .b8 of_program[24];
        .shared .align 4 .b8 unused[400];
        .extern .shared .align 16 .b8 dynamic[];",
        "() .reqntid 64",
        &format!(
            ".shared .align 4 .b8 _ZZ1kvE5first[12];
            .shared .align 128 .b32 second[3][2];
            {} bar.sync 0;
            st.volatile.shared.u32 [{variable}+8], %t; ld.volatile.shared.u32 %a, [{variable}+8];
            st.shared.u32 [second+16], %a;",
            ["of_module", "of_program", "dynamic", "second", "_ZZ1kvE5first"].map(touch).join(" ")
        ),
    )
}

#[test]
fn a_shared_variable_is_named_from_the_ptx() {
    for symbol in ["of_module", "of_program", "_ZZ1kvE5first", "second", "dynamic"] {
        let all = findings_of(&race_on(symbol), &[]);
        let name = symbol.trim_start_matches("_ZZ1kvE5");
        assert_has(&all[0]["message"], &format!("byte 8 of `{name}`"));
    }
}

#[test]
fn a_cubin_names_a_shared_variable_if_it_has_its_symbols_or_its_ptx() {
    let files = Files::new();
    let with_lines = race_on("_ZZ1kvE5first");
    let bare =
        with_lines.lines().filter(|it| !it.contains(".loc") && !it.contains(".file")).join("\n");
    for (ptx, flag, place) in [
        (&with_lines, "-lineinfo", "byte 8 of `first`"),
        (&bare, "-g", "byte 8 of `first`"),
        (&bare, "-O3", "shared memory at 0x420"),
    ] {
        files.write("k.ptx", ptx);
        files.run(&format!("ptxas {flag} -arch sm_90 k.ptx -o k.cubin"));
        assert_has(&findings(&files.path("k.cubin"), &[])[0]["message"], place);
    }
}

#[test]
fn a_parameter_has_the_name_that_its_source_now_gives_it() {
    let files = Files::new();
    let ptx = files
        .write("k.ptx", hang_for_seven().replace("k.cu", files.path("k.cu").to_str().unwrap()));
    for (source, name) in [
        ("\n__global__ void k(int rows, float *out) {}", "`rows`"),
        ("void k(int other, int *overload) {}\n__global__ void k(int n,\n float *out) {}", "`n`"),
        ("\n__global__ void k(PARAMETERS) {}", "argument 1"),
    ] {
        files.write("k.cu", source);
        assert_has(&findings(&ptx, &[])[0]["message"], &format!("if {name} is 7: "));
    }
}

/// The kernel tests 40 fields, and comes to its barrier if they add up to more than nothing and `condition` holds.
fn with_fields(condition: &str) -> String {
    let add = |field| format!("ld.param.u32 %a, [fields+{}]; add.u32 %b, %b, %a;", 4 * field);
    let body = format!(
        "mov.u32 %b, 0; {} setp.eq.u32 %p, %b, 0; @%p ret; ld.param.u32 %n, [fields+160]; {condition}",
        (0..40).map(add).join(" ")
    );
    module("", "(.param .align 4 .b8 fields[164]) .reqntid 64", &body)
}

#[test]
fn only_the_values_that_decide_a_fault_are_given() {
    let hang = &findings_of(&with_fields("setp.eq.u32 %p, %n, 7; @%p bar.sync 1, 96;"), &[])[0];
    assert_eq!(
        hang["notes"][0],
        "seen with --block 64, where the word at byte 160 of `fields` is 7"
    );

    let race = ".shared .b32 x; st.volatile.shared.u32 [x], %t; ld.volatile.shared.u32 %a, [x];";
    let race = &findings_of(&with_fields(race), &[])[0];
    assert_eq!(
        race["notes"][0],
        "seen with --block 64, where the words of `fields` that it tests are 3"
    );
}

#[test]
fn a_barrier_that_parts_a_warp_is_not_blamed_on_a_mask() {
    let body = ".shared .b32 x[64];
        setp.ge.u32 %p, %t, 5; @%p bra JOIN;
        LOOP: atom.shared.add.u32 %a, [x], 1; setp.lt.u32 %q, %a, 9; @%q bra LOOP;
        bar.sync 0; red.shared.add.u32 [x+4], 1;
        JOIN: red.shared.add.u32 [x+8], 1; bar.sync 0;";
    let first = &findings_of(&module("", "() .reqntid 64", body), &[])[0];
    assert_has(&first["message"], "lanes 0 to 4 of warp 0 wait at a barrier for lanes 5 to 31");
    assert_has(&first["remedy"], "move the barrier out of the branch");
}

#[test]
fn a_stall_leads_with_the_wait_that_holds_up_the_others() {
    let body = ".shared .align 8 .b64 bars[2];
        setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [bars+8], 1;
        bar.sync 0;
        @!%p bra END;
        mbarrier.arrive.expect_tx.shared.b64 _, [bars+8], 64;
        WAIT: mbarrier.try_wait.parity.shared.b64 %q, [bars+8], 0; @!%q bra WAIT;
        END: bar.sync 0;";
    let first = &findings_of(&module("", "() .reqntid 64", body), &[])[0];
    assert_has(&first["labels"][0]["instruction"], "TRYWAIT");
    assert_has(&first["message"], "the mbarrier `bars[1]`");
    assert_has(&first["remedy"], "expect exactly the bytes");
}

#[test]
fn a_warp_that_is_counted_twice_is_not_blamed_on_the_count() {
    let body = "setp.ge.u32 %p, %t, 32; @%p bra SLOW;
        bar.arrive 1, 64; bar.arrive 1, 64; ret;
        SLOW: mov.u32 %i, 0;
        WORK: nanosleep.u32 1000; add.u32 %i, %i, 1; setp.lt.u32 %q, %i, %t; @%q bra WORK;
        bar.sync 1, 64; bar.sync 1, 64;";
    let first = &findings_of(&module("", "() .reqntid 64", body), &[])[0];
    assert_eq!(first["rule"], "barrier-deadlock");
    assert_has(&first["remedy"], "use two ids");
}

#[test]
fn a_stall_for_no_work_does_not_hide_another() {
    let body = "ld.param.u32 %n, [steps];
        setp.eq.u32 %p, %n, 0; selp.u32 %a, 64, 32, %p; bar.sync 1, %a;
        setp.eq.u32 %p, %n, 9; @%p bar.sync 2, 64;";
    let all = findings_of(&module("", "(.param .u32 steps) .reqntid 32", body), &[]);
    let conditions =
        all.iter().map(|it| it["message"].as_str().unwrap().split(':').next().unwrap());
    assert_eq!(conditions.collect_vec(), ["if `steps` is 9", "if `steps` is 0"]);
}

#[test]
fn a_guessed_block_is_within_the_launch_bound() {
    let files = Files::new();
    let bounded = files.run("cat locks.ptx").replace(")\n{", ")\n.maxntid 256\n{");
    let report = report(files.write("bounded.ptx", bounded), "json", &["--target", "sm_75"]);
    assert_has(
        &report["kernels"][0]["findings"][0]["remedy"],
        "a block of 256 threads was assumed",
    );
}
