//! A legacy warp, whose lanes are promised no progress while another of them polls.
//!
//! Outside a legacy launch none of this does anything.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::thread::{is_legacy, stop_if_failed, with_thread};
use crate::lanes::Lanes;
use crate::ptx::{self, WARP_SIZE};

/// How long a lane polls, while nothing else happens in the grid, before its warp is taken to be deadlocked.
const STANDSTILL: Duration = Duration::from_secs(3);

pub(super) struct Lockstep {
    turns: Mutex<Turns>,
    /// One for each lane.
    called: [Condvar; WARP_SIZE as usize],
}

struct Turns {
    running: Option<u32>,
    ready: u32,
}

impl Lockstep {
    pub(super) fn new(lanes: u32) -> Self {
        let turns = Turns { running: Some(0), ready: Lanes::lowest(lanes).mask() & !1 };
        Self { turns: Mutex::new(turns), called: [const { Condvar::new() }; _] }
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits for this lane's turn to run.
pub(super) fn enter() {
    if !is_legacy() {
        return;
    }
    with_thread(|thread| {
        let (lockstep, lane) = (&thread.warp().lockstep, ptx::lane_id());
        let mut turns = lockstep.turns();
        while *turns.running.get_or_insert(lane) != lane {
            turns.ready |= 1 << lane;
            turns =
                lockstep.called[lane as usize].wait(turns).unwrap_or_else(PoisonError::into_inner);
        }
    });
}

/// Ends this lane's turn, if it has it.
pub(super) fn exit() {
    if !is_legacy() {
        return;
    }
    with_thread(|thread| {
        let lockstep = &thread.warp().lockstep;
        let mut turns = lockstep.turns();
        if turns.running != Some(ptx::lane_id()) {
            return;
        }
        // In a scrambled order, so that the order of tickets is not the order of turns.
        let step = thread.cluster.grid.steps.fetch_add(1, Relaxed) as u32;
        let start = step.wrapping_mul(0x9e37_79b1) >> 27;
        let next = (start + turns.ready.rotate_right(start).trailing_zeros()) % WARP_SIZE;
        turns.running = (turns.ready != 0).then_some(next);
        turns.ready &= !(1 << next);
        lockstep.called[next as usize].notify_one();
    });
}

/// Lets the other lanes run, at least during `wait`.
pub(super) fn give_way<R>(wait: impl FnOnce() -> R) -> R {
    exit();
    let result = wait();
    enter();
    result
}

std::thread_local! {
    /// The grid's step when this lane last polled, and since when it has seen no other.
    static SEEN: Cell<Option<(u64, Instant)>> = const { Cell::new(None) };
}

/// Follows an atomic access.
pub(super) fn accessed(has_written: bool) {
    if !is_legacy() {
        return;
    }
    if has_written {
        return give_way(|| ());
    }
    stop_if_failed();
    let (step, starved) = with_thread(|thread| {
        (thread.cluster.grid.steps.load(Relaxed), thread.warp().lockstep.turns().ready)
    });
    let since = SEEN.get().filter(|&(seen, _)| seen == step).map_or_else(Instant::now, |it| it.1);
    SEEN.set(Some((step, since)));
    assert!(
        starved == 0 || since.elapsed() < STANDSTILL,
        "a legacy warp is deadlocked: lane {} polls, and lanes {starved:#010x} cannot run meanwhile",
        ptx::lane_id()
    );
    std::thread::yield_now();
}
