//! What the machine need not run, and what a run that was stopped shows.

use crate::testing::{kernel, was_forced};
use crate::{Analysis, Options, Verdict};

const START: &str = "S2R R9, SR_TID.X; LDC R6, c[0x0][0x218]; LDC.64 R2, c[0x0][0x210];
                     ISETP.GE.AND P1, PT, R9, 0x10, PT";

fn analyse(code: &str) -> Analysis {
    let options = Options { block: "32".parse().ok(), ..Options::default() };
    kernel(90, &format!("{START}; {code}")).analyse(&options)
}

/// Whether the gate lets through a kernel with a sync that no made-up size reaches.
fn is_run(code: &str) -> bool {
    let analysis = analyse(code);
    assert_eq!(analysis.verdict(), Verdict::Clean);
    was_forced(&analysis)
}

#[test]
fn lanes_that_parted_and_met_again_still_agree() {
    let work = (0..20).map(|index| format!("@P1 BRA ->w{index}; STG.E [R2], RZ; w{index}: NOP"));
    let work = work.collect::<Vec<_>>().join("; ");
    let is_run = |outer: &str| {
        is_run(&format!(
            "ISETP.EQ.AND P0, PT, R6, 0x5, PT; MOV R8, R6; @{outer} BRA ->a; {work}; IADD3 R8, R6, 0x1, RZ;
             a: ISETP.LT.U32.AND P2, PT, R8, 0x40000000, PT; @P2 BRA ->b; WARPSYNC 0xffffffff; STG.E [R2], RZ;
             b: WARPSYNC 0xffffffff; EXIT"
        ))
    };
    assert_eq!(["P0", "P1"].map(is_run), [false, true]);
}

/// Likewise for a warp sync that is made only if the low byte of `R8` is set.
fn is_run_for_flag(code: &str) -> bool {
    is_run(&format!(
        "{code}; LOP3.LUT P0, RZ, R8, 0xff, RZ, 0xc0, !PT; ISETP.GE.U32.AND P2, PT, R6, 0x40000000, P0;
         @!P2 BRA ->z; WARPSYNC 0xffffffff; STG.E [R2], RZ; z: WARPSYNC 0xffffffff; EXIT"
    ))
}

#[test]
fn what_is_left_in_the_rest_of_a_flags_register_does_not_part_the_lanes() {
    let is_run = |selector| {
        is_run_for_flag(&format!(
            "LDG.E R7, [R9]; PRMT R8, R6, {selector}, R7; IADD3 R8, R8, 0x1, RZ"
        ))
    };
    assert_eq!(["0x7610", "0x3254"].map(is_run), [false, true]);
}

#[test]
fn lanes_that_meet_with_the_same_flag_agree_whichever_way_they_came() {
    let is_run = |after_loop| {
        is_run_for_flag(&format!(
            "MOV R8, R6; ISETP.EQ.AND P0, PT, R6, 0x5, PT; @P0 BRA ->b; MOV R8, 0x1; @P1 BRA ->b;
             a: LDG.E R7, [R9]; IADD3 R9, R9, 0x20, RZ; ISETP.LT.U32.AND P0, PT, R9, 0x80, PT; @P0 BRA ->a;
             MOV R8, {after_loop}; PRMT R8, R8, 0x7610, R7; b: NOP"
        ))
    };
    assert_eq!(["0x1", "RZ"].map(is_run), [false, true]);
}

#[test]
fn a_warp_sync_counts_before_a_loop_that_was_not_followed_to_its_end() {
    let verdict = |mask: &str| {
        analyse(&format!(
            "ISETP.EQ.AND P0, PT, R6, RZ, PT; @P0 BRA ->b; @P1 BRA ->c; WARPSYNC {mask}; BRA ->b;
             c: MOV R7, RZ; LOP3.LUT R8, R6, 0x10000, RZ, 0xfc, !PT;
             a: IADD3 R7, R7, 0x1, RZ; ISETP.LT.U32.AND P0, PT, R7, R8, PT; VOTE.ANY R4, PT, PT; WARPSYNC R4; @P0 BRA ->a;
             b: WARPSYNC 0xffffffff; EXIT"
        ))
        .verdict()
    };
    assert_eq!(["0xffff", "0xffffffff"].map(verdict), [Verdict::Clean, Verdict::Unknown]);
}

#[test]
fn a_role_that_no_write_hands_out_is_dead() {
    let verdict = |writes: &str| {
        analyse(&format!(
            "MOV R7, 0x1; STS [RZ], R7; ISETP.GE.U32.AND P2, PT, R6, 0x40000000, PT; {writes}; BAR.SYNC 0x1, 0x20;
             ISETP.EQ.AND P3, PT, R6, 0x3, PT; @P3 EXIT;
             LDS R8, [RZ]; ISETP.NE.AND P0, PT, R8, 0x200, PT; @P0 EXIT; BAR.SYNC 0x2, 0x40; EXIT"
        ))
        .verdict()
    };
    assert_eq!(verdict("NOP"), Verdict::Clean);
    // A write that no run makes, and a count that none takes far enough.
    assert_eq!(verdict("MOV R7, 0x200; @P2 STS [RZ], R7"), Verdict::Unknown);
    let counts =
        "a: IADD3 R7, R7, 0x1, RZ; STS [RZ], R7; ISETP.LT.U32.AND P0, PT, R7, R6, PT; @P0 BRA ->a";
    assert_eq!(verdict(counts), Verdict::Unknown);
}

#[test]
fn a_hang_after_a_loop_of_any_length_is_certain() {
    let analysis = analyse(
        "MOV R7, RZ; a: BAR.SYNC 0x1, 0x20; IADD3 R7, R7, 0x8, RZ; ISETP.LT.U32.AND P0, PT, R7, R6, PT; @P0 BRA ->a;
         BAR.SYNC 0x2, 0x40; EXIT",
    );
    assert_eq!(analysis.verdict(), Verdict::Error);
}

/// A barrier for more threads than come to it.
const HANG: &str = "BAR.SYNC 0x1, 0x800";

#[test]
fn an_input_that_only_a_lane_in_the_middle_tests_steers_its_branch() {
    let analysis = analyse(&format!(
        "ISETP.EQ.AND P0, PT, R6, 0x4d, PT; ISETP.EQ.AND P0, PT, R9, 0x5, P0; @!P0 EXIT; {HANG}; EXIT"
    ));
    assert_eq!(analysis.verdict(), Verdict::Warning);
}

#[test]
fn a_role_is_not_dead_for_want_of_a_size_that_lets_its_threads_in() {
    let verdict = |block: &str, first: u32| {
        let code = format!(
            "{START}; ISETP.GE.U32.AND P0, PT, R9, R6, PT; @P0 EXIT; STG.E [R2], RZ;
             ISETP.GE.U32.AND P0, PT, R9, {first:#x}, PT; @!P0 EXIT; {HANG}; EXIT"
        );
        let options = Options { block: block.parse().ok(), ..Options::default() };
        kernel(90, &code).analyse(&options).verdict()
    };
    assert_eq!([verdict("256", 100), verdict("64", 100)], [Verdict::Warning, Verdict::Clean]);
}

#[test]
fn a_run_that_was_stopped_before_its_first_input_does_not_stand_for_all() {
    // The steps run out in the third run's loop, and no made-up size reaches the sync.
    let analysis = analyse(
        "MOV R7, RZ; a: IADD3 R7, R7, 0x1, RZ; ISETP.LT.U32.AND P0, PT, R7, 0x18000, PT; @P0 BRA ->a;
         IADD3 R7, R7, 0x40000000, RZ; ISETP.GE.U32.AND P0, PT, R6, R7, PT; @!P0 EXIT;
         @P1 BRA ->b; WARPSYNC 0xffffffff; STG.E [R2], RZ; b: WARPSYNC 0xffffffff; EXIT",
    );
    assert_eq!(analysis.verdict(), Verdict::Unknown);
}

#[test]
fn a_stalled_wait_whose_address_is_on_the_stack_is_undecided() {
    let analysis = analyse(
        "LDC R1, c[0x0][0x28]; LEA R4, R9, R1, 0x2; STL [R4], RZ; STS [RZ], RZ; BAR.SYNC 0x0;
         a: LDL R8, [R4]; LDS R7, [R8]; ISETP.EQ.AND P0, PT, R7, RZ, PT; YIELD; @P0 BRA ->a; STS [0x4], R7; BAR.SYNC 0x1, 0x20; EXIT",
    );
    assert_eq!(analysis.verdict(), Verdict::Unknown);
}
