use super::*;
use crate::testing::{kernel, program};

/// Describes the waits in `code`, which has its word's address in `R2` and 1 in `R5`.
fn waits(code: &str) -> Vec<&'static str> {
    let kernel = kernel(75, &format!("MOV R2, c[0x0][0x160]; MOV R5, 0x1; {code}; EXIT"));
    let program = program(&kernel);
    let describe = |wait: &Wait| match (&wait.claim, wait.turn) {
        (Some(_), _) if wait.is_exclusive => "lock",
        (Some(_), _) => "semaphore",
        (_, Some(_)) => "turn",
        _ => "flag",
    };
    Waits::new(&program).waits.iter().map(describe).collect()
}

const UNTIL_ZERO: &str = "ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA ->a";

#[test]
fn any_atomic_can_be_a_lock() {
    for atomic in [
        "CAS PT, R0, [R2], RZ, R5",
        "EXCH PT, R0, [R2], R5",
        "OR PT, R0, [R2], R5",
        "ADD PT, R0, [R2], R5",
    ] {
        assert_eq!(waits(&format!("a: ATOMG.E.{atomic}; {UNTIL_ZERO}")), ["lock"], "{atomic}");
    }
}

#[test]
fn a_test_before_the_atomic_is_part_of_the_lock() {
    let code = format!(
        "a: NOP; b: LDG.E.STRONG.GPU R0, [R2]; ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA ->b; ATOMG.E.EXCH PT, R0, [R2], R5; {UNTIL_ZERO}"
    );
    assert_eq!(waits(&code), ["lock"]);
}

#[test]
fn tells_flags_tickets_and_semaphores_apart() {
    assert_eq!(waits(&format!("a: LDG.E.STRONG.GPU R0, [R2]; {UNTIL_ZERO}")), ["flag"]);
    let ticket = "ATOMG.E.ADD PT, R4, [R2+0x4], R5; a: LDG.E.STRONG.GPU R0, [R2]; ISETP.NE.AND P0, PT, R0, R4, PT; @P0 BRA ->a";
    assert_eq!(waits(ticket), ["turn"]);
    let semaphore = "a: LDG.E.STRONG.GPU R0, [R2]; ISETP.EQ.AND P0, PT, R0, RZ, PT; @P0 BRA ->a; IADD3 R4, R0, -0x1, RZ;
                     ATOMG.E.CAS PT, R4, [R2], R0, R4; ISETP.NE.AND P0, PT, R0, R4, PT; @P0 BRA ->a";
    assert_eq!(waits(semaphore), ["semaphore"]);
}

#[test]
fn loops_that_end_by_themselves_are_not_waits() {
    for code in [
        "LDG.E R4, [R2]; a: FADD R5, R4, 1; ATOMG.E.CAS PT, R0, [R2], R4, R5; ISETP.NE.AND P0, PT, R0, R4, PT; MOV R4, R0; @P0 BRA ->a",
        "a: ATOMG.E.EXCH PT, R0, [R2], R5; IADD3 R7, R7, 0x1, RZ; ISETP.LT.AND P1, PT, R7, 0x64, PT; ISETP.NE.AND P0, PT, R0, RZ, P1; @P0 BRA ->a",
        "a: ATOMG.E.ADD PT, R0, [R2], R5; ISETP.LT.AND P0, PT, R0, c[0x0][0x168], PT; @P0 BRA ->a",
        "a: ATOMG.E.CAS PT, R0, [R2], RZ, R5; IADD3 R2, R2, 0x4, RZ; ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA ->a",
        "a: LDG.E.STRONG.GPU R2, [R2]; ISETP.NE.AND P0, PT, R2, RZ, PT; @P0 BRA ->a",
    ] {
        assert_eq!(waits(code), [""; 0], "{code}");
    }
}

#[test]
fn a_loser_may_change_the_word_often_if_it_puts_it_back() {
    let adds = ["@P0 RED.E.ADD.STRONG.GPU [R2], R5"; 9].join("; ");
    let code = format!(
        "a: ATOMG.E.CAS PT, R0, [R2], RZ, R5; ISETP.NE.AND P0, PT, R0, RZ, PT; {adds};
         MOV R6, -0x9; @P0 RED.E.ADD.STRONG.GPU [R2], R6; @P0 BRA ->a"
    );
    assert_eq!(waits(&code), ["lock"]);
}

#[test]
fn a_ticket_is_found_behind_any_number_of_sums() {
    let sums = ["IADD3 R4, R4, R7, RZ"; 100].join("; ");
    let code = format!(
        "ATOMG.E.ADD PT, R4, [R2+0x4], R5; MOV R7, c[0x0][0x168]; {sums};
         a: LDG.E.STRONG.GPU R0, [R2]; ISETP.NE.AND P0, PT, R0, R4, PT; @P0 BRA ->a"
    );
    assert_eq!(waits(&code), ["turn"]);
}

#[test]
fn a_wide_word_can_be_waited_on_until_it_changes() {
    let code = "LDG.E.64.STRONG.GPU R6, [R2]; a: LDG.E.64.STRONG.GPU R0, [R2];
                ISETP.EQ.U32.AND P0, PT, R0, R6, PT; ISETP.EQ.AND.EX P0, PT, R1, R7, PT, P0; @P0 BRA ->a";
    assert_eq!(waits(code), ["flag"]);
}
