//! The hardware's barriers, which count warps.

use core::cell::Cell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::vec::Vec;

use super::thread::{Thread, stop_if_failed, with_thread};
use super::{DEADLOCK, NAP, lockstep};
use crate::lanes::Lanes;
use crate::ptx::{self, WARP_SIZE};

pub(super) struct Barrier {
    state: Mutex<State>,
    opened: Condvar,
}

struct State {
    /// For each warp, the lanes that have not exited, and those that have arrived.
    warps: Vec<(u32, u32)>,
    /// How many threads this round waits for, if not all.
    threads: Option<u32>,
    /// How many threads have voted yes in each round, of which the last is under way.
    votes: Vec<u32>,
}

impl Barrier {
    /// For warps of these sizes.
    pub(super) fn new(lanes: &[u32]) -> Self {
        let warps = lanes.iter().map(|&lanes| (Lanes::lowest(lanes).mask(), 0)).collect();
        let state = State { warps, threads: None, votes: std::vec![0] };
        Self { state: Mutex::new(state), opened: Condvar::new() }
    }

    /// Returns the round that the thread has arrived in.
    fn arrive(&self, warp: usize, threads: Option<u32>, vote: bool) -> usize {
        let mut state = self.state();
        let is_first = state.warps.iter().all(|&(_, arrived)| arrived == 0);
        assert!(is_first || state.threads == threads, "threads disagree on a barrier's count");
        let round = state.votes.len() - 1;
        state.threads = threads;
        state.warps[warp].1 |= ptx::lanemask_eq();
        state.votes[round] += u32::from(vote);
        self.open_if_full(&mut state);
        round
    }

    /// Returns the votes of that round, when it is over.
    fn wait(&self, round: usize) -> u32 {
        lockstep::give_way(|| {
            let (since, mut state) = (Instant::now(), self.state());
            while round + 1 == state.votes.len() {
                stop_if_failed();
                let rank = ptx::thread_rank();
                assert!(since.elapsed() < DEADLOCK, "thread {rank} waits in vain at a barrier");
                state =
                    self.opened.wait_timeout(state, NAP).unwrap_or_else(PoisonError::into_inner).0;
            }
            state.votes[round]
        })
    }

    pub(super) fn leave(&self, warp: usize) {
        let mut state = self.state();
        state.warps[warp].0 &= !ptx::lanemask_eq();
        self.open_if_full(&mut state);
    }

    fn open_if_full(&self, state: &mut State) {
        let has_come = |&(live, arrived): &(u32, u32)| arrived != 0 && live & !arrived == 0;
        let come = state.warps.iter().filter(|warp| has_come(warp)).count() as u32;
        let is_full = match state.threads {
            Some(threads) => come * WARP_SIZE >= threads,
            None => state.warps.iter().all(|warp| warp.0 == 0 || has_come(warp)),
        };
        if come > 0 && is_full {
            state.warps.iter_mut().for_each(|(_, arrived)| *arrived = 0);
            state.votes.push(0);
            self.opened.notify_all();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits at one of the block's barriers, and returns how many threads voted yes.
pub(in crate::ptx) fn sync(id: u32, threads: Option<u32>, vote: bool) -> u32 {
    with_thread(|thread| {
        let barrier = &thread.block().barriers[id as usize];
        barrier.wait(barrier.arrive(Thread::warp_in_block(), threads, vote))
    })
}

pub(in crate::ptx) fn arrive(id: u32, threads: u32) {
    with_thread(|thread| {
        thread.block().barriers[id as usize].arrive(Thread::warp_in_block(), Some(threads), false)
    });
    // Or a lane could arrive again before its warp has once.
    super::warp::exchange("barrier.arrive", u32::MAX, ());
}

std::thread_local! {
    static CLUSTER_ROUND: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(in crate::ptx) fn arrive_in_cluster() {
    let round =
        with_thread(|thread| thread.cluster.barrier.arrive(thread.warp_in_cluster(), None, false));
    let earlier = CLUSTER_ROUND.replace(Some(round));
    assert!(earlier.is_none(), "a thread arrived twice at the cluster's barrier, with no wait");
}

pub(in crate::ptx) fn wait_in_cluster() {
    let round = CLUSTER_ROUND.take().expect("a thread arrives before it waits for its cluster");
    with_thread(|thread| thread.cluster.barrier.wait(round));
}
