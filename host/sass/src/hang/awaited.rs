//! Finds what each thread is blocked on.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::barriers::stop_at_barriers;
use super::mbarrier::MbarrierState;
use super::position::{Position, Positions};
use super::thread::{Place, Thread, Time, shared_offset};
use crate::core_dump::Grid;
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, EventKind, Mbarrier, Operation};
use crate::facts::waits::LoopKind;

#[derive(Clone, Copy, Debug)]
pub(super) struct ThreadState<'a> {
    pub thread: Thread<'a>,
    /// `None` while it runs.
    pub wait: Option<Blockage>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Blockage {
    pub awaited: Blocker,
    pub event: Option<EventId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Blocker {
    /// A named barrier. `is_counted` if the instruction gives a thread count, and does not wait for the whole
    /// block.
    Barrier {
        id: Option<u32>,
        is_counted: bool,
        arrivals: Option<Arrivals>,
    },
    Mbarrier {
        offset: Option<u32>,
        state: Option<MbarrierState>,
    },
    Cluster(Option<Arrivals>),
    /// A warp sync, vote or shuffle, with the mask of the lanes that have not come to it.
    Lanes(u32),
    /// The warp's other lanes, which are blocked themselves.
    Reconvergence,
    /// The other warps of a `wgmma`, which are blocked themselves.
    Warpgroup,
    /// A `setmaxnreg` that needs more registers. Both counts are per thread.
    Registers {
        wanted: Option<u32>,
        owned: Option<u32>,
    },
    TensorMemory,
    /// A spin on a word of memory. `is_bounded` if it gives up after a count or a time.
    Word {
        location: Option<Place>,
        contents: Option<PolledValue>,
        is_bounded: bool,
    },
    /// A loop that reads nothing, so that nothing can end it.
    Nothing,
}

/// A barrier's progress, counted in threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Arrivals {
    pub arrived: u32,
    pub expected: u32,
    /// Whether others may have arrived without waiting, which a dump does not record.
    pub is_lower_bound: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum PolledValue {
    InMemory(u64),
    /// The dump lacks that memory, so this is what the thread last read from it.
    InRegister(u64),
}

impl PolledValue {
    pub(super) fn value(self) -> u64 {
        let (Self::InMemory(value) | Self::InRegister(value)) = self;
        value
    }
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
        only.wait.take_if(|it| matches!(it.awaited, Blocker::Word { is_bounded: true, .. }));
    }
    all
}

/// The wait that a thread's own position shows. Named barriers need the whole block, and are found afterwards.
fn own_wait<'a>(program: &'a Program<'a>, thread: Thread<'a>) -> Option<Blockage> {
    let Position { event, poll, .. } = *thread.position?;
    let awaited = event.and_then(|event| match program.event(event).kind {
        EventKind::ClusterWait => Some(Blocker::Cluster(None)),
        EventKind::WarpSync { mask, .. } => {
            let named = thread.values(program, Time::Now).of(mask)?;
            let elsewhere =
                thread.warp.lanes.iter().filter(|it| it.stack[0] != thread.lane.stack[0]);
            let missing = elsewhere.fold(0, |lanes, it| lanes | 1 << it.number) & named;
            (missing != 0).then_some(Blocker::Lanes(missing))
        }
        _ => None,
    });
    match (awaited, poll) {
        (Some(awaited), _) => Some(Blockage { awaited, event }),
        (_, Some(LoopKind::Idle)) => Some(Blockage { awaited: Blocker::Nothing, event: None }),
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
) -> Option<Blocker> {
    let mut now = thread.values(program, Time::Now);
    Some(match program.event(event).kind {
        EventKind::Mbarrier(Mbarrier {
            address,
            operation: Operation::Test { parity, .. },
            ..
        }) => {
            let offset = now.of(address).map(shared_offset);
            let word = offset.and_then(|offset| thread.block.shared(offset, 8));
            let state =
                word.and_then(|word| MbarrierState::decode(word, program.kernel.architecture));
            if let Some(MbarrierState::InPhase { parity: current, .. }) = state
                && now.of(parity).is_some_and(|awaited| awaited >> 31 != current)
            {
                return None;
            }
            Blocker::Mbarrier { offset, state }
        }
        EventKind::SetRegisters { count } => {
            Blocker::Registers { wanted: now.of(count), owned: thread.warp.register_count }
        }
        EventKind::Access(ref access @ Access { size, results: [low, high], action, .. }) => {
            let location = now.location(access);
            let in_memory = location.and_then(|location| thread.read(location, size));
            let gives_contents =
                !matches!(action, Action::CompareAndSwap { reports_success: true, .. });
            let last_read = now.of(low).zip(now.of(high)).filter(|_| gives_contents);
            let last_read = last_read.map(|(low, high)| u64::from(high) << 32 | u64::from(low));
            let contents =
                in_memory.map(PolledValue::InMemory).or(last_read.map(PolledValue::InRegister));
            Blocker::Word { location, contents, is_bounded }
        }
        _ => Blocker::TensorMemory,
    })
}

/// Counts the threads at each cluster barrier. Where all have arrived, none is blocked.
fn count_clusters(all: &mut [ThreadState<'_>]) {
    let is_there = |it: &ThreadState<'_>| {
        matches!(it.wait, Some(Blockage { awaited: Blocker::Cluster(_), .. }))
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
        state.wait = wait.map(|wait| Blockage { awaited: Blocker::Cluster(Some(count)), ..wait });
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
        state.wait.get_or_insert(Blockage { awaited: Blocker::Warpgroup, event: None });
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
    let is_held = awaited().any(|it| !matches!(it, Blocker::Lanes(_)));
    for state in warp.iter_mut().filter(|it| it.wait.is_none() && (is_held || join(it).is_some())) {
        state.wait = Some(Blockage { awaited: Blocker::Reconvergence, event: join(state) });
    }
}
