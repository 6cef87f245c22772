//! The limits past which one thread's path is not followed, and the kernel is `unknown`.

use super::*;
use crate::testing::{flow, program};

/// Asserts that the kernel of size `limit` has `verdict`, and that one of size `past` is unknown for `reason`.
#[track_caller]
fn assert_edge(
    [limit, past]: [usize; 2],
    verdict: Verdict,
    reason: &str,
    code: impl Fn(usize) -> String,
) {
    let (within, beyond) = (analyse(&code(limit)), analyse(&code(past)));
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
fn the_token_stack() {
    let verdict = |depth: usize| {
        let regions = repeat(depth - 1, |_| "SSY ->b".to_owned());
        kernel(61, &format!("PBK ->b; {regions}; BRK; b: EXIT"))
            .analyse(&Options::default())
            .verdict()
    };
    assert_eq!([TOKEN_DEPTH, TOKEN_DEPTH + 1].map(verdict), [Verdict::Clean, Verdict::Unknown]);
}

#[test]
fn calls_that_expand_to_too_much() {
    const CALLEE: usize = 10_000;
    let is_followed = |calls| {
        let (calls, work) =
            (repeat(calls, |_| "CALL.REL ->f".into()), repeat(CALLEE - 3, |_| "NOP".into()));
        flow(&kernel(90, &format!("{calls}; EXIT; f: {work}; {FREE}; RET.REL R20")))
            .undecided
            .is_none()
    };
    assert_step(INSTRUCTIONS / CALLEE - 1, [true, false], is_followed);
}

#[test]
fn a_change_that_moves_one_register_on_in_each_round() {
    assert_step(VALUE_PASSES - 2, [Verdict::Clean, Verdict::Unknown], |length| {
        let zeros = repeat(length + 1, |index| format!("MOV R{}, RZ", 10 + index));
        let moves = repeat(length, |index| {
            format!("MOV R{}, R{}", 10 + length - index, 9 + length - index)
        });
        verdict(&format!(
            "{zeros}; a: {moves}; IADD3 R10, R10, 0x1, RZ; ISETP.NE.AND P0, PT, R10, R9, PT; @P0 BRA ->a; EXIT"
        ))
    });
}

#[test]
fn the_steps_along_paths() {
    let kernel = kernel(90, "NOP; EXIT");
    let allowance = PATH_STEPS.0 + 2 * PATH_STEPS.1;
    assert_step(allowance - 1, [true, false], |steps| program(&kernel).spend(steps));
}

#[test]
fn a_wait_whose_first_round_has_other_reads_of_its_word() {
    assert_step(POLLS_PER_WORD - 1, [Verdict::Error, Verdict::Unknown], |reads| {
        let peeks = repeat(reads, |index| {
            format!(
                "LDG.E.STRONG.GPU R0, [R2]; ISETP.EQ.AND P1, PT, R0, 0x7, PT; @P1 BRA ->p{index}; STG.E [R6], R5; p{index}: NOP"
            )
        });
        verdict(&format!(
            "BSSY B0, ->b; MOV R12, RZ; a: ISETP.NE.AND P2, PT, R12, RZ, PT; @P2 BRA ->c; {peeks};
             c: MOV R12, 0x1; {TRY}; {SPIN}; BSYNC B0; b: {FREE}; EXIT"
        ))
    });
}

#[test]
fn a_wait_round_bounded_spins() {
    assert_step(POLL_LEVELS - 1, [Verdict::Error, Verdict::Unknown], |depth| {
        let heads = repeat(depth, |level| format!("MOV R{}, RZ; l{level}: NOP", 10 + level));
        let tails = repeat(depth, |inner| {
            let (level, counter) = (depth - 1 - inner, 9 + depth - inner);
            format!(
                "IADD3 R{counter}, R{counter}, 0x1, RZ; ISETP.LT.AND P1, PT, R{counter}, 0x4, PT; @P1 BRA ->l{level}"
            )
        });
        verdict(&format!(
            "BSSY B0, ->b; a: {heads}; {TRY}; ISETP.EQ.AND P0, PT, R0, RZ, PT; @P0 BRA ->c; {tails}; BRA ->a;
             c: BSYNC B0; b: {FREE}; EXIT"
        ))
    });
}
