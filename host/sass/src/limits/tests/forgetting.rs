//! The limits past which something is forgotten, or is not recognised.

use super::*;
use crate::PtxModule;
use crate::facts::paths::{Facts, KnownBits};
use crate::facts::values::Op;
use crate::testing::program;

const LOCK: &str = "BSSY B0, ->b; a: ATOMG.E.CAS.STRONG.GPU PT, R0, [R2], RZ, R5; ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA ->a; BSYNC B0; b: NOP";

#[test]
fn a_merge_of_many_blocks() {
    assert_step(SELECT_SPAN / 2 - 1, [true, false], |branches| {
        let work = repeat(branches, |index| format!("@P1 BRA ->w{index}; NOP; w{index}: NOP"));
        let kernel = kernel(
            90,
            &format!(
                "{START}; ISETP.EQ.AND P0, PT, R9, RZ, PT; ISETP.EQ.AND P1, PT, R2, RZ, PT; @P0 BRA ->b; MOV R5, RZ; {work}; b: STG.E [R2], R5; EXIT"
            ),
        );
        program(&kernel).graph().phis.is_empty()
    });
}

/// Whether, of `count` results of `instruction` that are pinned in turn, all are still known.
fn remembers(
    count: usize,
    instruction: impl Fn(usize) -> String,
    is_result: fn(Op) -> bool,
) -> bool {
    let kernel = kernel(
        90,
        &format!("{START}; ISETP.EQ.AND P0, PT, R9, RZ, PT; {}; EXIT", repeat(count, instruction)),
    );
    let program = program(&kernel);
    let results =
        program.graph().values().filter(|&it| is_result(program.graph()[it].op)).collect_vec();
    let mut facts = Facts::default();
    results.iter().for_each(|&result| facts.pin(&program, result, KnownBits::trial(1)));
    results.len() == count && results.iter().all(|&it| facts.truth(&program, it) == Some(true))
}

#[test]
fn the_facts_of_a_path() {
    assert_step(FACTS, [true, false], |count| {
        remembers(count, |_| "VOTE.ANY P1, P0".to_owned(), |op| matches!(op, Op::Vote { .. }))
    });
    assert_step(REMEMBERED_READS, [true, false], |count| {
        remembers(
            count,
            |index| format!("LDG.E R0, [R2+{:#x}]", 4 * index),
            |op| matches!(op, Op::Read { .. }),
        )
    });
}

#[test]
fn the_facts_of_one_branch() {
    assert_step(FACTS_PER_BRANCH / 2, [true, false], |count| {
        let tests = repeat(count, |index| {
            format!("LDC R7, c[0x0][{:#x}]; ISETP.EQ.AND P0, PT, R7, 0x7, P0", 0x220 + 4 * index)
        });
        let kernel = kernel(
            90,
            &format!(
                "PLOP3.LUT P0, PT, PT, PT, PT, 0xff, 0x0; {tests}; @P0 BRA ->b; EXIT; b: STG.E [R2], RZ; EXIT"
            ),
        );
        let program = program(&kernel);
        let block = program.block_of(program.accesses().last().unwrap().0);
        let facts = Facts::at(&program, block);
        let mut tests = program.graph().values().filter(|&it| program.graph()[it].op == Op::Equal);
        tests.all(|test| facts.truth(&program, test) == Some(true))
    });
}

#[test]
fn an_election_deep_in_a_condition() {
    assert_step(GUARD_DEPTH as usize - 1, [Verdict::Clean, Verdict::Error], |others| {
        let tests =
            repeat(others, |index| format!("ISETP.NE.AND P1, PT, R2, {:#x}, P1", 0x100 + index));
        verdict(&format!(
            "ISETP.EQ.AND P1, PT, R9, RZ, PT; {tests}; @!P1 EXIT; {LOCK}; {FREE}; EXIT"
        ))
    });
}

#[test]
fn locks_that_only_a_late_block_takes_the_other_way_round() {
    let take = |label, word| {
        format!(
            "{label}: ATOMG.E.CAS.STRONG.GPU PT, R0, [{word}], RZ, R5; ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA ->{label}"
        )
    };
    assert_step(SAMPLE_BLOCKS as usize - 1, [true, false], |block| {
        let analysis = analyse(&format!(
            "ISETP.NE.AND P6, PT, R9, RZ, PT; @P6 EXIT; S2R R8, SR_CTAID.X; ISETP.EQ.AND P1, PT, R8, {block:#x}, PT;
             IADD3 R4, R2, 0x8, RZ; SEL R10, R2, R4, P1; SEL R12, R4, R2, P1; {}; {};
             ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R12], RZ; ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R10], RZ; EXIT",
            take("a", "R10"),
            take("b", "R12")
        ));
        analysis.findings().iter().any(|finding| finding.rule() == crate::Rule::LockOrder)
    });
}

#[test]
fn the_words_that_a_thread_tells_its_block() {
    assert_step(RELAYS, [true, false], |words| {
        let relays = repeat(words, |word| {
            format!(
                "STS [{0:#x}], R0; LDS R7, [{0:#x}]; ISETP.EQ.AND P0, PT, R7, RZ, PT; @P0 EXIT",
                4 * word
            )
        });
        let kernel = kernel(90, &format!("{START}; {TRY}; {relays}; STG.E [R2], RZ; EXIT"));
        let program = program(&kernel);
        program.graph().values().filter_map(|it| program.graph().told(it)).count() == words
    });
}

#[test]
fn two_flags_after_many_volatile_stores() {
    assert_step(FLAGS - 4, [Verdict::Warning, Verdict::Clean], |others| {
        let stores = repeat(others, |word| format!("STG.E.STRONG.GPU [R6+{:#x}], R5", 4 * word));
        verdict(&format!(
            "ISETP.NE.AND P6, PT, R9, RZ, PT; @P6 EXIT; LDC.64 R6, c[0x0][0x218]; S2R R8, SR_CTAID.X; {stores};
             ISETP.NE.AND P1, PT, R8, RZ, PT; @P1 BRA ->a; STG.E.STRONG.GPU [R2], R5; LDG.E.STRONG.GPU R0, [R2+0x4]; STG.E [R2+0x40], R0; EXIT;
             a: STG.E.STRONG.GPU [R2+0x4], R5; LDG.E.STRONG.GPU R0, [R2]; STG.E [R2+0x44], R0; EXIT"
        ))
    });
}

#[test]
fn a_long_wait_that_only_the_ptx_has() {
    assert_step(PTX_LOOP, [Verdict::Error, Verdict::Clean], |statements| {
        let work = "mov.u32 %r9, 0;".repeat(statements.saturating_sub(3));
        let ptx = PtxModule::parse(&format!(
            ".entry test() {{ L: ld.global.u32 %r1, [%rd1]; {work} setp.eq.s32 %p1, %r1, 0; @%p1 bra L; ret; }}"
        ));
        kernel(90, "STG.E [R6], R5; EXIT")
            .analyse(&Options { ptx: Some(&ptx), ..Options::default() })
            .verdict()
    });
}
