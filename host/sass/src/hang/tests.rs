//! Instants that are hard to catch on a GPU. The command's tests have real dumps.

use super::Hang;
use crate::core_dump::Grid;
use crate::testing::kernel;

/// Takes each warp's next instruction and `R0`.
fn explain(code: &str, warps: &[(u64, u32)]) -> Hang {
    let registers: Vec<_> = warps.iter().map(|(_, r0)| r0.to_le_bytes()).collect();
    let warps: Vec<_> =
        warps.iter().zip(&registers).map(|((next, _), r0)| (*next, &r0[..])).collect();
    kernel(90, code).explain(&Grid::of_warps(&warps))
}

fn messages(code: &str, warps: &[(u64, u32)]) -> Vec<String> {
    explain(code, warps).groups.into_iter().map(|group| group.message).collect()
}

#[test]
fn a_barrier_that_everyone_has_come_to_holds_nobody() {
    assert_eq!(
        messages("BAR.SYNC 0x0; MOV R1, R0; EXIT", &[(1, 0), (2, 0)]),
        ["warps 0 and 1 are running"]
    );
}

#[test]
fn a_warp_in_a_loop_right_behind_a_barrier_is_through_it_once_it_has_gone_round() {
    let code = "MOV R0, RZ; BAR.SYNC 0x1, 0x40; a: IADD3 R0, R0, 0x1, RZ; ISETP.NE.AND P0, PT, R0, R1, PT; @P0 BRA ->a; EXIT";
    assert_eq!(
        messages(code, &[(3, 1)]),
        ["warp 0 waits at barrier 1, which has 32 of 64 threads"]
    );
    assert_eq!(messages(code, &[(3, 9)]), ["warp 0 is running"]);
}

#[test]
fn such_a_warp_is_behind_those_at_the_next_barrier() {
    let code = "BAR.SYNC 0x0; a: CS2R R2, SR_CLOCKLO; ISETP.NE.AND P0, PT, R2, RZ, PT; @P0 BRA ->a; BAR.SYNC 0x0; EXIT";
    assert_eq!(
        messages(code, &[(2, 0), (5, 0)]),
        ["warp 1 waits at barrier 0, which has 32 of 64 threads", "warp 0 is running"]
    );
}

#[test]
fn a_barrier_on_the_arm_for_a_converged_warp_is_seen() {
    let code = "BRA.DIV ->apart; BAR.SYNC 0x1, 0x40; end: EXIT; apart: WARPSYNC.ALL; BAR.SYNC 0x1, 0x40; BRA ->end";
    assert_eq!(
        messages(code, &[(2, 0)]),
        ["warp 0 waits at barrier 1, which has 32 of 64 threads"]
    );
}

#[test]
fn a_lock_free_retry_and_a_search_with_a_stop_flag_are_no_waits() {
    let retry =
        "LDG.E R4, [R2]; a: IADD3 R5, R4, 0x1, RZ; ATOMG.E.CAS.STRONG.GPU PT, R6, [R2], R4, R5;
        ISETP.NE.AND P0, PT, R6, R4, PT; MOV R4, R6; @P0 BRA ->a; EXIT";
    let search = "MOV R6, RZ; a: IADD3 R6, R6, 0x4, RZ; LDG.E R4, [R6]; LDG.E.STRONG.GPU R5, [R2];
        ISETP.EQ.AND P0, PT, R4, R5, PT; @P0 BRA ->a; EXIT";
    for code in [retry, search] {
        assert_eq!(messages(code, &[(3, 0)]), ["warp 0 is running"], "{code}");
    }
}

#[test]
fn threads_that_each_wait_for_the_next_are_a_cycle_only_if_the_last_waits_for_the_first() {
    let causes = |mask| {
        let code = format!(
            "S2R R1, SR_TID.X; IMAD.SHL.U32 R2, R1, 0x4, RZ; IADD3 R3, R2, 0x4, RZ; LOP3.LUT R3, R3, {mask}, RZ, 0xc0, !PT;
            a: LDS R4, [R3]; ISETP.EQ.AND P0, PT, R4, RZ, PT; @P0 BRA ->a; MOV R5, 0x1; STS [R2], R5; EXIT"
        );
        explain(&code, &[(5, 0)]).causes.concat()
    };
    assert!(causes("0x7f").contains("wait for each other"), "{}", causes("0x7f"));
    assert!(causes("0xff").contains("expects more than the threads give"), "{}", causes("0xff"));
}
