//! What the machine need not run, what a run that was stopped shows, and instructions that only libraries have.

use crate::testing::{kernel, was_forced};
use crate::{Analysis, Finding, Kernel, Launch, Options, Rule, Verdict};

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

/// The rules that a block of two warps breaks. `UR4` has the start of shared memory.
fn rules_of_two_warps(code: &str, launch: &Launch) -> Vec<Rule> {
    let options = Options { block: "64".parse().ok(), launch: Some(launch), ..Options::default() };
    let analysis = kernel(90, &format!("{START}; UMOV UR4, 0x400; {code}")).analyse(&options);
    assert_eq!(analysis.unknown_reason(), None);
    analysis.findings().iter().map(Finding::rule).collect()
}

/// Makes an mbarrier for one arrival at `UR4`.
fn init(high_word: &str) -> String {
    format!(
        "ISETP.NE.AND P0, PT, R9, RZ, PT; @P0 BRA ->made; UMOV UR6, 0x1ffffe; UMOV UR7, {high_word};
         SYNCS.EXCH.64 URZ, [UR4], UR6; made: BAR.SYNC 0x0"
    )
}

const WAIT: &str = "w: SYNCS.PHASECHK.TRANS64.TRYWAIT P2, [UR4], RZ; @!P2 BRA ->w";

#[test]
fn an_mbarrier_can_start_with_a_phase_behind_it() {
    let rules =
        |word| rules_of_two_warps(&format!("{}; {WAIT}; EXIT", init(word)), &Launch::default());
    assert_eq!(["0xfffff800", "0x7ffff800"].map(rules), [vec![], vec![Rule::BarrierDeadlock]]);
}

#[test]
fn a_reader_gets_the_value_of_an_asynchronous_store() {
    // The warps meet only if the value is 7.
    let rules = |value: &str| {
        let code = format!(
            "{}; @P0 BRA ->w; MOV R4, 0x410; MOV R5, 0x400; MOV R7, {value}; STAS [R4.64], R7; MOV R7, 0x4;
             SYNCS.ARRIVE.TRANS64 RZ, [UR4], R7; {WAIT}; LDS R8, [UR4+0x10]; ISETP.NE.AND P2, PT, R8, 0x7, PT;
             ISETP.GE.AND P2, PT, R9, 0x20, P2; @P2 EXIT; BAR.SYNC 0x1, 0x40; EXIT",
            init("0x7ffff800")
        );
        rules_of_two_warps(&code, &Launch::default())
    };
    assert_eq!(["0x7", "0x8"].map(rules), [vec![], vec![Rule::BarrierDeadlock]]);
}

#[test]
fn one_lane_can_give_its_warp_what_it_has_read() {
    let mut launch = Launch { grid: Some([1; 3]), ..Launch::default() };
    launch.pass_buffer(7_u32.to_le_bytes().into(), 1);
    let code = "LOP3.LUT P0, RZ, R9, 0x1f, RZ, 0xc0, !PT; UMOV UR5, 0x1; @!P0 LDG.E R7, [R2.64]; @!P0 R2UR UR5, R7;
                MOV R8, UR5; ISETP.NE.AND P2, PT, R8, 0x7, PT; ISETP.GE.AND P2, PT, R9, 0x21, P2; @P2 BRA ->spin; EXIT;
                spin: BAR.SYNC 0x1, 0x60; EXIT";
    assert_eq!(rules_of_two_warps(code, &launch), []);
}

#[test]
fn warps_may_store_one_fragment_of_a_matrix_alike() {
    let rules = |second: &str| {
        let code = format!(
            "LOP3.LUT R8, R9, 0x1f, RZ, 0xc0, !PT; SHF.L.U32 R8, R8, 0x4, RZ; STSM.16.M88.4 [R8+UR4], R12; {second}; EXIT"
        );
        rules_of_two_warps(&code, &Launch::default())
    };
    assert_eq!(["NOP", "STSM.16.M88.4 [R8+UR4], R16"].map(rules), [vec![], vec![Rule::DataRace]]);
}

#[test]
fn a_copy_that_fills_with_zeros_reads_nothing() {
    let mut launch = Launch { grid: Some([2, 1, 1]), ..Launch::default() };
    launch.pass_buffer(vec![0; 4], 1);
    let rules = |reads: &str| {
        let code = format!(
            "S2R R10, SR_CTAID.X; ISETP.NE.AND P0, PT, R10, RZ, PT; ISETP.NE.AND P2, PT, R9, RZ, PT; @P2 EXIT; @!P0 STG.E [R2.64], R9;
             ISETP.{reads}.AND P3, PT, R10, 0x1, PT; @P0 LDGSTS.E [UR4], [R2.64], P3; EXIT"
        );
        rules_of_two_warps(&code, &launch)
    };
    assert_eq!(["NE", "EQ"].map(rules), [vec![], vec![Rule::DataRace]]);
}

#[test]
fn a_flag_in_a_table_of_peers_signals_the_data_in_that_table() {
    let rules = |fence: &str| {
        let code = format!(
            "S2R R10, SR_CTAID.X; SHF.L.U32 R8, R6, 0x3, RZ; LDC.64 R4, c[0x0][R8+0x220]; IMAD.WIDE R12, R9, 0x4, R4; STG.E [R12.64+0x100], R10;
             BAR.SYNC 0x0; @P1 BRA ->met; SHF.L.U32 R8, R9, 0x3, RZ; LDC.64 R4, c[0x0][R8+0x220]; {fence}; STG.E.STRONG.SYS [R4.64], R6;
             spin: LDG.E.STRONG.SYS R7, [R2.64]; CCTL.IVALL; YIELD; ISETP.NE.AND P0, PT, R7, R6, PT; @P0 BRA ->spin;
             met: WARPSYNC.ALL; BAR.SYNC 0x0; LDC.64 R4, c[0x0][R6+0x220]; IMAD.WIDE R12, R9, 0x4, R4; LDG.E R7, [R12.64+0x100];
             STS [R9.X4], R7; EXIT"
        );
        rules_of_two_warps(&code, &Launch::default())
    };
    assert_eq!(["MEMBAR.ALL.SYS", "NOP"].map(rules), [vec![], vec![Rule::MissingFence]]);
}

#[test]
fn a_block_may_exit_under_its_bulk_store_where_nvidias_gemms_do() {
    let code = "S2R R9, SR_TID.X; ISETP.NE.AND P0, PT, R9, RZ, PT; @P0 EXIT; STS [RZ+0x800], R9; FENCE.VIEW.ASYNC.S;
                UMOV UR8, 0x800; UMOV UR9, 0x1; UBLKCP.G.S [UR4], [UR8], UR9; UTMACMDFLUSH; EXIT";
    let verdict = |architecture| kernel(architecture, code).analyse(&Options::default()).verdict();
    assert_eq!([90, 100].map(verdict), [Verdict::Warning, Verdict::Clean]);

    let scheduled_by_hand = Kernel { bulk_store_waits: vec![0], ..kernel(90, code) };
    assert_eq!(scheduled_by_hand.analyse(&Options::default()).verdict(), Verdict::Clean);
}

/// cuBLAS has no `BAR` there.
#[test]
fn a_proxy_fence_and_a_wait_of_the_warpgroup_hand_a_tile_to_its_store() {
    let is_clean = |between| {
        let code = format!(
            "S2R R9, SR_TID.X; STS [R9.X4+0x800], R9; {between}; ISETP.NE.AND P0, PT, R9, RZ, PT; @P0 EXIT;
             UMOV UR8, 0x800; UMOV UR9, 0x20; UBLKCP.G.S [UR4], [UR8], UR9; UTMACMDFLUSH; DEPBAR.LE SB0, 0x0; EXIT"
        );
        let options = Options { block: "128".parse().ok(), ..Options::default() };
        kernel(90, &code).analyse(&options).verdict() == Verdict::Clean
    };
    let syncs = [
        "FENCE.VIEW.ASYNC.S; WARPGROUP.ARRIVE; WARPGROUP.WAIT",
        "FENCE.VIEW.ASYNC.S; WARPGROUP.ARRIVE",
        "WARPGROUP.ARRIVE; WARPGROUP.WAIT",
    ];
    assert_eq!(syncs.map(is_clean), [true, false, false]);
}

#[test]
fn what_the_search_in_global_memory_did_not_reach_is_said() {
    let analysis = analyse(
        "IMAD.WIDE R4, R9, 0x4, R2; STG.E [R4.64], R9; BAR.SYNC 0x0; ISETP.LT.U32.AND P2, PT, R6, 0x40000000, PT; @P2 EXIT;
         LDG.E R7, [R4.64+0x4]; STS [R9.X4], R7; EXIT",
    );
    let is_said = |it: &String| it.contains("1 of its 2 accesses to global memory");
    assert!(analysis.assumptions().iter().any(is_said), "{:?}", analysis.assumptions());
}
