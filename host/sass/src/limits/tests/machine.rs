//! The limits of the machine and of its search.

use super::*;
use crate::testing::was_forced;
use crate::{Attributes, Launch};

const DECIDED: [Verdict; 2] = [Verdict::Clean, Verdict::Unknown];
/// It has a count, so the kernel must be run.
const BARRIER: &str = "BAR.SYNC 0x1, 0x20";
/// About how many steps one round of [`rounds`] takes.
const ROUND: u64 = 10;
const SIZE: &str = "LDC R6, c[0x0][0x218]";

fn in_one_warp(code: &str, launch: &Launch) -> Analysis {
    let options = Options { block: "32".parse().ok(), launch: Some(launch), ..Options::default() };
    kernel(90, &format!("S2R R9, SR_TID.X; {code}")).analyse(&options)
}

/// Whether the search finds inputs for which `test` sets `P0`, and need not force its way to the barrier behind that.
fn is_solved(test: &str) -> bool {
    is_solved_with(test, &Launch::default())
}

fn is_solved_with(test: &str, launch: &Launch) -> bool {
    let analysis = in_one_warp(&format!("{test}; @!P0 EXIT; {BARRIER}; EXIT"), launch);
    assert_eq!(analysis.verdict(), Verdict::Clean);
    !was_forced(&analysis)
}

/// Loads as many words of the arguments, and folds each into `R6` with `step`, which finds it in `R7`.
fn fold_arguments(count: usize, step: &str) -> String {
    repeat(count, |index| format!("LDC R7, c[0x0][{:#x}]; {step}", 0x220 + 4 * index))
}

/// Counts `R7` up to `end`.
fn rounds(body: &str, end: &str) -> String {
    format!(
        "MOV R7, RZ; a: {body}; IADD3 R7, R7, 0x1, RZ; ISETP.LT.U32.AND P0, PT, R7, {end}, PT; @P0 BRA ->a"
    )
}

#[test]
fn the_blocks_of_a_cluster() {
    assert_step(CLUSTER_BLOCKS as usize, DECIDED, |blocks| {
        let launch = Launch { cluster: Some([blocks as u32, 1, 1]), ..Launch::default() };
        in_one_warp("UCGABAR_ARV; UCGABAR_WAIT; EXIT", &launch).verdict()
    });
}

#[test]
fn a_loop_of_made_up_length() {
    assert_step(MADE_UP_TRIPS as usize + 1, DECIDED, |least| {
        let test = format!("{SIZE}; ISETP.LT.U32.AND P0, PT, R6, {least:#x}, PT; @P0 EXIT");
        in_one_warp(&format!("{test}; {}; EXIT", rounds(BARRIER, "R6")), &Launch::default())
            .verdict()
    });
}

#[test]
fn a_large_size_and_a_late_block() {
    for (limit, source) in [(MADE_UP_SIZE, SIZE), (MADE_UP_INDEX, "S2R R6, SR_CTAID.X")] {
        assert_step(limit as usize, [true, false], |least| {
            is_solved(&format!("{source}; ISETP.GE.U32.AND P0, PT, R6, {least:#x}, PT"))
        });
    }
}

#[test]
fn a_condition_on_many_arguments() {
    assert_step(INPUTS_TRIED - 1, [true, false], |others| {
        let signs = fold_arguments(others, "SHF.R.U32.HI R7, RZ, 0x1f, R7; IADD3 R6, R6, R7, RZ");
        is_solved(&format!("{SIZE}; {signs}; ISETP.EQ.AND P0, PT, R6, 0x8, PT"))
    });
}

#[test]
fn a_condition_with_many_constants() {
    assert_step(CONSTANTS_TRIED - 1, [true, false], |others| {
        let never = repeat(others, |index| {
            format!("ISETP.EQ.AND P1, PT, R7, {:#x}, PT; @P1 MOV R8, R7", 0x101 + 16 * index)
        });
        // Beside a structure, the conditions of selects are not tried one by one.
        let launch = Launch { arguments: vec![vec![0; 24].into()], ..Launch::default() };
        let test = format!(
            "LDC R6, c[0x0][0x228]; IADD3 R7, R6, R6, RZ; MOV R8, R6; {never}; ISETP.EQ.AND P0, PT, R8, 0x1234, PT"
        );
        is_solved_with(&test, &launch)
    });
}

#[test]
fn the_least_of_many_sizes() {
    assert_step(INPUTS_TRIED, [true, false], |sizes| {
        let least = fold_arguments(sizes, "VIMNMX.U32 R6, R6, R7, PT");
        is_solved(&format!("MOV R6, 0x100; {least}; ISETP.GT.U32.AND P0, PT, R6, 0x40, PT"))
    });
}

#[test]
fn runs_from_which_a_branch_cannot_be_reversed_use_up_no_attempts() {
    let is_solved = |case: usize| {
        let cases = repeat(case, |index| {
            format!(
                "ISETP.NE.AND P1, PT, R6, {:#x}, PT; @P1 BRA ->c{index}; MOV R8, {index:#x}; BAR.SYNC 0x2, 0x20; c{index}: NOP",
                2 * index + 2
            )
        });
        is_solved(&format!(
            "{SIZE}; MOV R8, 0x63; {cases}; LDC R7, c[0x0][0x21c]; ISETP.EQ.AND P1, PT, R8, {:#x}, PT; ISETP.EQ.AND P0, PT, R7, 0x8, P1",
            case - 1
        ))
    };
    assert!(is_solved(2 * WANTED_ATTEMPTS as usize));
}

#[test]
fn a_kernel_that_finishes_only_after_many_stalls() {
    let verdict = |branches: usize| {
        let stall = "ISETP.NE.AND P0, PT, R7, 0xc, PT; SEL R8, 0x40, 0x20, P0; BAR.SYNC 0x2, R8";
        // Each of these branches takes a run, which stalls.
        let others = repeat(branches, |index| {
            format!(
                "LDC R8, c[0x0][{:#x}]; ISETP.NE.AND P1, PT, R8, 0x8, PT; @P1 BRA ->c{index}; {BARRIER}; c{index}: NOP",
                0x220 + 4 * index
            )
        });
        let code = format!("{SIZE}; {others}; {}; {stall}; EXIT", rounds(BARRIER, "R6"));
        in_one_warp(&code, &Launch::default()).verdict()
    };
    assert_eq!([1, STALLS].map(verdict), [Verdict::Warning, Verdict::Error]);
}

#[test]
fn an_arm_that_no_count_leads_to() {
    let after_even_rounds = |period: u32, remainder: u32| {
        let count = rounds(&format!("{BARRIER}; IADD3 R8, R8, 0x2, RZ"), "R6");
        let test = format!(
            "LOP3.LUT R8, R8, {:#x}, RZ, 0xc0, !PT; ISETP.NE.AND P0, PT, R8, {remainder:#x}, PT",
            period - 1
        );
        let code =
            format!("{SIZE}; MOV R8, RZ; {count}; {test}; @P0 EXIT; BAR.SYNC 0x2, 0x40; EXIT");
        let analysis = in_one_warp(&code, &Launch::default());
        (analysis.verdict(), analysis.assumptions().iter().any(|it| it.contains("remainder")))
    };
    assert_eq!(after_even_rounds(PERIOD, 1), (Verdict::Clean, true));
    assert_eq!(after_even_rounds(2 * PERIOD, 1), (Verdict::Unknown, false));
    assert_eq!(after_even_rounds(PERIOD, 0), (Verdict::Warning, false));
}

/// A run's length cannot be set to the step, so this and the last test keep a factor of two from their limits.
#[test]
fn long_runs() {
    let code = |steps: u64| {
        let count = rounds(BARRIER, &format!("{:#x}", steps / ROUND));
        format!("S2R R6, SR_CTAID.X; ISETP.EQ.AND P0, PT, R6, 0x63, PT; @P0 EXIT; {count}; EXIT")
    };
    let made_up = |steps| in_one_warp(&code(steps), &Launch::default()).verdict();
    assert_eq!([RUN_STEPS / 2, RUN_STEPS * 2].map(made_up), DECIDED);

    let attributes = Attributes::of_listing(
        ".section\t.nv.info.test,\n//----- nvinfo\n/*0*/ .byte\t0x04, 0x10, 0xc, 0\n/*4*/ .word\t0x20, 1, 1",
    );
    let options = Options { attributes: Some(&attributes), ..Options::default() };
    let given = |steps| kernel(90, &code(steps)).analyse(&options).verdict();
    assert_eq!([RUN_STEPS * 2, MACHINE_STEPS * 2].map(given), DECIDED);
}

#[test]
fn a_run_whose_values_all_follow_from_an_input() {
    const MIXES: usize = 100;
    let verdict = |terms: usize| {
        let mixing = repeat(MIXES, |step| ["POPC R8, R8", "BREV R8, R8"][step % 2].to_owned());
        let count = rounds(&format!("{BARRIER}; {mixing}"), &format!("{:#x}", terms / MIXES));
        let code = format!(
            "LDC R8, c[0x0][0x218]; {count}; ISETP.EQ.AND P0, PT, R8, 0x63, PT; @P0 EXIT; {BARRIER}; EXIT"
        );
        in_one_warp(&code, &Launch::default()).verdict()
    };
    assert_eq!([TERMS - MIXES, TERMS + MIXES].map(verdict), DECIDED);
}

#[test]
fn a_warp_sync_that_takes_a_second_long_run_to_reach() {
    let verdict = |steps: u64| {
        let count = rounds("WARPSYNC 0xffff", &format!("{:#x}", steps / ROUND));
        let code = format!(
            "{SIZE}; ISETP.GE.AND P1, PT, R9, 0x10, PT; @P1 BRA ->b; ISETP.NE.AND P0, PT, R6, 0x8, PT; @P0 BRA ->b;
             {count}; WARPSYNC 0xffff; b: WARPSYNC 0xffffffff; EXIT"
        );
        in_one_warp(&code, &Launch::default()).verdict()
    };
    assert_eq!([PLAIN_STEPS.1 / 2, PLAIN_STEPS.1 * 2].map(verdict), DECIDED);
}

#[test]
fn a_warp_sync_that_takes_many_costly_rounds_to_reach() {
    let (trips, steps) = COSTLY_TRIPS;
    let verdict = |least: u32| {
        let inner = format!(
            "MOV R8, RZ; c: WARPSYNC 0xffff; IADD3 R8, R8, 0x1, RZ; ISETP.LT.U32.AND P2, PT, R8, {:#x}, PT; @P2 BRA ->c",
            steps / ROUND / u64::from(trips)
        );
        let code = format!(
            "{SIZE}; ISETP.GE.AND P1, PT, R9, 0x10, PT; ISETP.LT.U32.OR P1, PT, R6, {least:#x}, P1; @P1 BRA ->b;
             {}; WARPSYNC 0xffff; b: WARPSYNC 0xffffffff; EXIT", rounds(&inner, "R6")
        );
        in_one_warp(&code, &Launch::default()).verdict()
    };
    assert_eq!([1, 2 * trips].map(verdict), DECIDED);
}

#[test]
fn two_sizes_that_must_grow_together() {
    let is_solved = |least: u32| {
        let smaller = "LDC R7, c[0x0][0x220]; VIMNMX.U32 R8, R6, R7, PT";
        is_solved(&format!("{SIZE}; {smaller}; ISETP.GE.U32.AND P0, PT, R8, {least:#x}, PT"))
    };
    assert_eq!([MADE_UP_SIZE, 2 * MADE_UP_SIZE].map(is_solved), [true, false]);
}

#[test]
fn two_sizes_that_must_differ() {
    let is_solved = |least: u32| {
        let least_part = "LDC R7, c[0x0][0x220]; IADD3 R8, R6, -R7, RZ; VIMNMX R8, R8, R7, PT";
        is_solved(&format!("{SIZE}; {least_part}; ISETP.GE.AND P0, PT, R8, {least:#x}, PT"))
    };
    assert_eq!([RANDOM_SIZE / 8, RANDOM_SIZE].map(is_solved), [true, false]);
}

#[test]
fn a_condition_at_the_end_of_a_long_computation() {
    let is_solved = |length: usize| {
        let sum = rounds("IADD3 R6, R6, 0x3, RZ", &format!("{length:#x}"));
        is_solved(&format!("{SIZE}; {sum}; ISETP.GE.U32.AND P0, PT, R6, 0x10000, PT"))
    };
    assert_eq!([CONDITION_TERMS / 2, CONDITION_TERMS].map(is_solved), [true, false]);
}
