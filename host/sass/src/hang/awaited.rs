//! Finds what each thread is blocked on.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::barriers::stop_at_barriers;
use super::mbarrier;
use super::position::{Position, Positions};
use super::thread::{Thread, Time, shared_offset};
use crate::core_dump::Grid;
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, EventKind, Mbarrier, Operation};
use crate::facts::waits::LoopKind;
use crate::stall::{Arrivals, Awaited, PolledValue};

#[derive(Clone, Copy, Debug)]
pub(super) struct ThreadState<'a> {
    pub thread: Thread<'a>,
    /// `None` while it runs.
    pub wait: Option<Blockage>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Blockage {
    pub awaited: Awaited,
    pub event: Option<EventId>,
}

/// Every resident thread, block by block and warp by warp.
pub(super) fn thread_states<'a>(
    program: &'a Program<'a>,
    grid: &'a Grid<'a>,
    positions: &'a Positions<'a>,
) -> Vec<ThreadState<'a>> {
    let threads = Thread::all(grid).map(|it| Thread { position: positions.of(it.lane), ..it });
    let mut all =
        threads.map(|thread| ThreadState { thread, wait: own_wait(program, thread) }).collect_vec();
    all.chunk_by_mut(|a, b| std::ptr::eq(a.thread.block, b.thread.block))
        .for_each(|block| stop_at_barriers(program, block));
    count_clusters(&mut all);
    all.chunk_by_mut(|a, b| a.thread.shares_warpgroup(b.thread)).for_each(hold_warpgroup);
    all.chunk_by_mut(|a, b| std::ptr::eq(a.thread.warp, b.thread.warp))
        .for_each(|warp| park_lanes(program, warp));
    // A kernel of one thread that polls until a deadline, beside another kernel, is that one's watchdog.
    if let [only] = &mut all[..]
        && !grid.is_alone
        && grid.size == [1; 3]
        && grid.block.threads() == 1
    {
        only.wait.take_if(|it| matches!(it.awaited, Awaited::Word { is_bounded: true, .. }));
    }
    all
}

/// The wait that a thread's own position shows. Named barriers need the whole block, and are found afterwards.
fn own_wait<'a>(program: &'a Program<'a>, thread: Thread<'a>) -> Option<Blockage> {
    let Position { event, poll, .. } = *thread.position?;
    let awaited = event.and_then(|event| match program.event(event).kind {
        EventKind::ClusterWait => Some(Awaited::Cluster(None)),
        EventKind::WarpSync { mask, .. } => {
            let named = thread.values(program, Time::Now).of(mask)?;
            let elsewhere =
                thread.warp.lanes.iter().filter(|it| it.stack[0] != thread.lane.stack[0]);
            let missing = elsewhere.fold(0, |lanes, it| lanes | 1 << it.number) & named;
            (missing != 0).then_some(Awaited::Lanes(missing))
        }
        _ => None,
    });
    match (awaited, poll) {
        (Some(awaited), _) => Some(Blockage { awaited, event }),
        (_, Some(LoopKind::Idle)) => Some(Blockage { awaited: Awaited::Nothing, event: None }),
        (_, Some(poll @ (LoopKind::Spin(event) | LoopKind::Bounded(event)))) => {
            let awaited = polled(program, thread, event, matches!(poll, LoopKind::Bounded(_)))?;
            Some(Blockage { awaited, event: Some(event) })
        }
        (None, None) => None,
    }
}

/// What a polling loop waits for. `None` if its next try will succeed.
fn polled<'a>(
    program: &'a Program<'a>,
    thread: Thread<'a>,
    event: EventId,
    is_bounded: bool,
) -> Option<Awaited> {
    let mut now = thread.values(program, Time::Now);
    Some(match program.event(event).kind {
        EventKind::Mbarrier(Mbarrier {
            address,
            operation: Operation::Test { parity, .. },
            ..
        }) => {
            let offset = now.of(address).map(shared_offset);
            let word = offset.and_then(|offset| thread.block.shared(offset, 8));
            let phase = word.and_then(|word| mbarrier::decode(word, program.kernel.architecture));
            if let (Some(offset), Some(0), Some(_)) = (offset, word, phase) {
                return Some(Awaited::Uninitialised { offset });
            }
            if phase.zip(now.of(parity)).is_some_and(|(it, awaited)| awaited >> 31 != it.number) {
                return None;
            }
            Awaited::Mbarrier { offset, phase }
        }
        EventKind::SetRegisters { count } => Awaited::Registers {
            wanted: now.of(count),
            owned: thread.warp.register_count,
            free: None,
        },
        EventKind::Access(ref access @ Access { size, results: [low, high], action, .. }) => {
            let place = now.location(access);
            let in_memory = place.and_then(|place| thread.read(place, size));
            let gives_contents =
                !matches!(action, Action::CompareAndSwap { reports_success: true, .. });
            let last_read = now.of(low).zip(now.of(high)).filter(|_| gives_contents);
            let last_read = last_read.map(|(low, high)| u64::from(high) << 32 | u64::from(low));
            let contents =
                in_memory.map(PolledValue::InMemory).or(last_read.map(PolledValue::InRegister));
            Awaited::Word { place, contents, is_bounded }
        }
        _ => Awaited::TensorMemory(None),
    })
}

/// Counts the threads at each cluster barrier. Where all have arrived, none is blocked.
fn count_clusters(all: &mut [ThreadState<'_>]) {
    let is_there = |it: &ThreadState<'_>| {
        matches!(it.wait, Some(Blockage { awaited: Awaited::Cluster(_), .. }))
    };
    let waiting: FxHashSet<_> =
        all.iter().filter(|it| is_there(it)).map(|it| it.thread.cluster()).collect();
    let mut clusters = FxHashMap::default();
    for state in all.iter().filter(|it| waiting.contains(&it.thread.cluster())) {
        let count = clusters.entry(state.thread.cluster()).or_insert(Arrivals {
            arrived: 0,
            expected: 0,
            is_lower_bound: true,
        });
        count.arrived += u32::from(is_there(state));
        count.expected += 1;
    }
    for state in all.iter_mut().filter(|it| is_there(it)) {
        let count = clusters[&state.thread.cluster()];
        let wait = state.wait.filter(|_| count.arrived < count.expected);
        state.wait = wait.map(|wait| Blockage { awaited: Awaited::Cluster(Some(count)), ..wait });
    }
}

/// Marks the warps that cannot start a `wgmma` because another warp of their warpgroup is blocked.
fn hold_warpgroup(warps: &mut [ThreadState<'_>]) {
    let waiting = warps.iter().filter(|it| it.wait.is_some()).filter_map(|it| it.thread.position);
    let blocks = waiting.map(|it| it.block).dedup().collect_vec();
    // A warp that seems blocked in the same basic block is at a barrier that has completed, and has yet to
    // move.
    let is_held =
        |it: &Position| it.needs_warpgroup && blocks.iter().any(|&block| block != it.block);
    for state in warps.iter_mut().filter(|it| it.thread.position.is_some_and(is_held)) {
        state.wait.get_or_insert(Blockage { awaited: Awaited::Warpgroup, event: None });
    }
}

/// Marks the lanes that cannot run because other lanes of their warp are blocked. Diverged lanes take turns, so
/// an inactive lane is not blocked while the active ones are running.
fn park_lanes(program: &Program<'_>, warp: &mut [ThreadState<'_>]) {
    let join = |it: &ThreadState<'_>| {
        it.thread.position?.event.filter(|&id| matches!(program.event(id).kind, EventKind::Join(_)))
    };
    let awaited = || warp.iter().filter_map(|it| Some(it.wait?.awaited));
    let runs =
        |it: &ThreadState<'_>| it.wait.is_none() && it.thread.is_active() && join(it).is_none();
    if awaited().next().is_none() || warp.iter().any(runs) {
        return;
    }
    // Lanes that wait at a warp sync yield, so they hold up only the lanes at a reconvergence point.
    let is_held = awaited().any(|it| !matches!(it, Awaited::Lanes(_)));
    for state in warp.iter_mut().filter(|it| it.wait.is_none() && (is_held || join(it).is_some())) {
        state.wait = Some(Blockage { awaited: Awaited::Reconvergence, event: join(state) });
    }
}
