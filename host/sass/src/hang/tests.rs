//! States that are hard to catch on a GPU. The command's tests use real dumps.

use super::{Hang, LaunchState};
use crate::BlockShape;
use crate::core_dump::{Exception, Grid};
use crate::testing::kernel;

/// Takes each warp's next instruction and `R0`, in one dump or in two.
fn explain_dumps(code: &str, dumps: &[&[(u64, u32)]]) -> Hang {
    let registers = |warps: &&[(u64, u32)]| -> Vec<_> {
        warps.iter().map(|&(next, r0)| (next, r0.to_le_bytes())).collect()
    };
    let dumps: Vec<_> = dumps.iter().map(registers).collect();
    let grids: Vec<_> = (dumps.iter())
        .map(|it| Grid::of_warps(&it.iter().map(|(next, r0)| (*next, &r0[..])).collect::<Vec<_>>()))
        .collect();
    let (last, earlier) = grids.split_last().unwrap();
    kernel(90, code).explain(last, Some(earlier).filter(|it| !it.is_empty()))
}

fn explain(code: &str, warps: &[(u64, u32)]) -> Hang {
    explain_dumps(code, &[warps])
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

#[test]
fn a_spin_is_stuck_unless_the_loop_around_it_has_gone_on() {
    let code = "MOV R0, RZ; round: IADD3 R0, R0, 0x1, RZ; spin: LDG.E.STRONG.GPU R4, [R2];
        ISETP.NE.AND P0, PT, R4, R0, PT; @P0 BRA ->spin; STG.E [R6], R0; BRA ->round";
    let state = |before, now| explain_dumps(code, &[&[before], &[now]]).state;
    assert_eq!(state((2, 7), (4, 7)), LaunchState::Stuck);
    assert_eq!(state((4, 7), (4, 8)), LaunchState::Running);
}

#[test]
fn a_spin_that_counts_its_tries_is_stuck() {
    let code = "MOV R0, RZ; spin: IADD3 R0, R0, 0x1, RZ; LDG.E.STRONG.GPU R4, [R2];
        ISETP.EQ.AND P0, PT, R4, RZ, PT; @P0 BRA ->spin; STG.E [R6], R0; EXIT";
    assert_eq!(explain_dumps(code, &[&[(3, 7)], &[(3, 9000)]]).state, LaunchState::Stuck);
}

#[test]
fn a_barrier_that_waits_for_a_warp_at_work_is_slow_and_not_stuck() {
    let code = "a: IADD3 R0, R0, 0x1, RZ; ISETP.NE.AND P0, PT, R0, R1, PT; @P0 BRA ->a; BAR.SYNC 0x0; EXIT";
    let state = |r0| explain_dumps(code, &[&[(1, 5), (4, 0)], &[(1, r0), (4, 0)]]).state;
    assert_eq!((state(6), state(5)), (LaunchState::Running, LaunchState::Stuck));
    assert_eq!(explain(code, &[(1, 5), (4, 0)]).state, LaunchState::Waiting);
}

#[test]
fn a_launch_that_the_earlier_dump_lacks_is_progress() {
    let hang =
        kernel(90, "BAR.SYNC 0x1, 0x40; EXIT").explain(&Grid::of_warps(&[(1, &[])]), Some(&[]));
    assert_eq!(hang.state, LaunchState::Progressing);
}

#[test]
fn a_warp_at_a_breakpoint_has_not_trapped() {
    let state = |next| {
        let mut grid = Grid::of_warps(&[(next, &[])]);
        grid.blocks[0].warps[0].is_halted = true;
        kernel(90, "MOV R0, RZ; @P0 BPT.TRAP 0x1; EXIT").explain(&grid, None).state
    };
    assert_eq!((state(1), state(2)), (LaunchState::Running, LaunchState::Faulted));
}

#[test]
fn an_exception_is_placed_though_its_warp_has_exited() {
    let mut grid = Grid::of_warps(&[(0, &[])]);
    grid.blocks.clear();
    grid.exceptions.push((Exception::UNKNOWN, 16));
    let hang = kernel(90, "MOV R0, RZ; STG.E [R2], R0; EXIT").explain(&grid, None);
    assert_eq!((hang.state, &hang.groups[0].place[..]), (LaunchState::Faulted, &[1][..]));
}

#[test]
fn a_count_that_may_lack_earlier_arrivals_says_so() {
    let code = "S2R R1, SR_TID.X; ISETP.GE.AND P0, PT, R1, 0x20, PT; @P0 BRA ->other;
        BAR.SYNC 0x1, 0x60; EXIT; other: BAR.ARV 0x1, 0x60; EXIT";
    assert_eq!(
        messages(code, &[(4, 0)]),
        ["warp 0 waits at barrier 1, which has at least 32 of 96 threads"]
    );
}

#[test]
fn one_thread_that_polls_until_a_deadline_waits_unless_it_has_a_kernel_to_watch() {
    let code =
        "a: LDG.E.STRONG.SYS R4, [R2]; CS2R R6, SR_GLOBALTIMERLO; ISETP.EQ.AND P0, PT, R4, RZ, PT;
        ISETP.LT.AND P0, PT, R6, R8, P0; @P0 BRA ->a; EXIT";
    let state = |is_alone| {
        let mut grid = Grid::of_warps(&[(2, &[])]);
        grid.blocks[0].warps[0].lanes.truncate(1);
        (grid.block, grid.is_alone) = (BlockShape::new(1, 1, 1).unwrap(), is_alone);
        kernel(90, code).explain(&grid, None).state
    };
    assert_eq!((state(true), state(false)), (LaunchState::Waiting, LaunchState::Running));
}
