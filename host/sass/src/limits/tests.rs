//! What the verdict is at a limit, and just past it.

use itertools::Itertools;

use super::*;
use crate::testing::kernel;
use crate::{Launch, Options, Verdict};

const START: &str = "LDC.64 R2, c[0x0][0x210]; MOV R5, 0x1; S2R R9, SR_TID.X";
const TRY: &str = "ATOMG.E.CAS.STRONG.GPU PT, R0, [R2], RZ, R5";
const SPIN: &str = "ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA ->a";
const FREE: &str = "ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R2], RZ";

fn repeat(count: usize, line: impl FnMut(usize) -> String) -> String {
    (0..count).map(line).join("; ")
}

/// Asserts that the kernel of size `limit` has `verdict`, and that one of size `past` is unknown for `reason`.
#[track_caller]
fn assert_edge(
    [limit, past]: [usize; 2],
    verdict: Verdict,
    reason: &str,
    code: impl Fn(usize) -> String,
) {
    let analyse =
        |size| kernel(90, &format!("{START}; {}", code(size))).analyse(&Options::default());
    let (within, beyond) = (analyse(limit), analyse(past));
    assert_eq!((within.verdict(), within.unknown_reason()), (verdict, None));
    assert!(beyond.unknown_reason().is_some_and(|it| it.contains(reason)), "{beyond:?}");
    assert!(beyond.unknown_place().is_some());
}

#[test]
fn loops_within_loops() {
    assert_edge([LOOP_DEPTH, LOOP_DEPTH + 1], Verdict::Clean, "loops nest", |depth| {
        let heads = repeat(depth, |level| format!("l{level}: IADD3 R9, R9, 0x1, RZ"));
        let tails = repeat(depth, |level| {
            format!("ISETP.NE.AND P0, PT, R9, {level:#x}, PT; @P0 BRA ->l{}", depth - 1 - level)
        });
        format!("{heads}; {tails}; EXIT")
    });
}

#[test]
fn calls_within_calls() {
    assert_edge([CALL_DEPTH + 1, CALL_DEPTH + 2], Verdict::Clean, "recursive", |depth| {
        let callees =
            repeat(depth - 1, |level| format!("f{level}: CALL.REL ->f{}; RET.REL R20", level + 1));
        format!("CALL.REL ->f0; EXIT; {callees}; f{}: {FREE}; RET.REL R20", depth - 1)
    });
}

#[test]
fn a_long_condition() {
    let depth = EXPRESSION_DEPTH as usize;
    assert_edge([depth - 2, depth - 1], Verdict::Error, "no contents of the word", |length| {
        let mixing = repeat(length, |step| ["POPC R0, R0", "BREV R0, R0"][step % 2].to_owned());
        format!("BSSY B0, ->b; a: {TRY}; {mixing}; {SPIN}; BSYNC B0; b: {FREE}; EXIT")
    });
}

#[test]
fn a_word_that_is_compared_with_many_values() {
    assert_edge([COMPARANDS, COMPARANDS + 1], Verdict::Clean, "too many values", |count| {
        let tests =
            repeat(count, |index| format!("ISETP.EQ.OR P0, PT, R0, {:#x}, P0", 0x100 + index));
        format!(
            "PLOP3.LUT P0, PT, PT, PT, PT, 0x0, 0x0; a: ATOMG.E.EXCH.STRONG.GPU PT, R0, [R2], R5; ISETP.EQ.AND P0, PT, R0, 0x100, PT; {tests}; @P0 BRA ->a; EXIT"
        )
    });
}

#[test]
fn a_large_loop_that_polls_with_an_add() {
    assert_edge([SMALL_LOOP / 2 - 1, SMALL_LOOP / 2], Verdict::Error, "too large", |branches| {
        let work = repeat(branches, |index| {
            format!("@P1 BRA ->w{index}; FADD R12, R12, R12; w{index}: NOP")
        });
        format!(
            "ISETP.EQ.AND P1, PT, R9, 0x7, PT; BSSY B0, ->b; a: ATOMG.E.ADD.STRONG.GPU PT, R0, [R2], R5; {work}; {SPIN};
             BSYNC B0; b: {FREE}; EXIT"
        )
    });
}

#[test]
fn a_wait_whose_end_is_kept_on_the_stack() {
    assert_edge([STACK_WORDS - 1, STACK_WORDS], Verdict::Error, "is not followed", |others| {
        let spills = repeat(others, |word| format!("STL [R1+{:#x}], R9", 4 + 4 * word));
        format!(
            "LDC R1, c[0x0][0x28]; {spills}; BSSY B0, ->b; a: {TRY}; STL [R1], R0; LDL R0, [R1]; {SPIN}; BSYNC B0; b: {FREE}; EXIT"
        )
    });
}

#[test]
fn locks_within_a_lock() {
    let take = |index: usize| {
        let offset = 8 * index;
        format!(
            "t{index}: ATOMG.E.CAS.STRONG.GPU PT, R0, [R2+{offset:#x}], RZ, R5; ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA ->t{index}"
        )
    };
    let free = |index: usize| format!("ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R2+{:#x}], RZ", 8 * index);
    let most = (1..).find(|locks| locks * (locks + 1) / 2 > LOCK_NESTINGS).unwrap();
    assert_edge([most, most + 1], Verdict::Clean, "pairs of locks", |locks| {
        format!(
            "ISETP.NE.AND P6, PT, R9, RZ, PT; @P6 EXIT; {}; {}; EXIT",
            repeat(locks, take),
            repeat(locks, free)
        )
    });
}

#[test]
fn a_barrier_behind_a_long_loop_of_made_up_length() {
    let trips = MADE_UP_TRIPS as usize;
    assert_edge([trips, trips + 3], Verdict::Clean, "this sync", |least| {
        format!(
            "LDC R6, c[0x0][0x218]; ISETP.LT.U32.AND P0, PT, R6, {least:#x}, PT; @P0 EXIT; MOV R7, RZ;
             a: BAR.SYNC 0x1, 0x20; IADD3 R7, R7, 0x1, RZ; ISETP.NE.AND P0, PT, R7, R6, PT; @P0 BRA ->a; EXIT"
        )
    });
}

#[test]
fn the_blocks_of_a_cluster() {
    let kernel = kernel(90, "UCGABAR_ARV; UCGABAR_WAIT; EXIT");
    let verdict = |blocks| {
        let launch = Launch { cluster: Some([blocks, 1, 1]), ..Launch::default() };
        kernel.analyse(&Options { launch: Some(&launch), ..Options::default() }).verdict()
    };
    assert_eq!(
        [CLUSTER_BLOCKS, CLUSTER_BLOCKS + 1].map(verdict),
        [Verdict::Clean, Verdict::Unknown]
    );
}

#[test]
fn the_token_stack() {
    let verdict = |depth: usize| {
        let regions = repeat(depth - 1, |_| "SSY ->b".to_owned());
        kernel(61, &format!("PBK ->b; {regions}; BRK; b: EXIT"))
            .analyse(&Options::default())
            .verdict()
    };
    assert_eq!([TOKEN_DEPTH, TOKEN_DEPTH + 1].map(verdict), [Verdict::Clean, Verdict::Unknown]);
}
