//! Which events of a kernel the machine has to run, if any.
//!
//! Barriers for the whole block and warp syncs cannot wait in vain if the threads that they are for all
//! take the same way to them. Most kernels have no others, and are never run.

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Subject;
use crate::facts::flow::{BlockId, Dependence};
use crate::facts::lanes::{Lanes, Uniformity};
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, Barrier, EventId, EventKind, Op, Space, Value};
use crate::facts::waits::Wait;

/// What to slice a kernel on.
#[derive(Debug, Default)]
pub(super) struct Criteria {
    /// Each of these must be run for the kernel to count as decided.
    pub syncs: Vec<EventId>,
    /// The reads of shared memory that threads spin on.
    pub polls: Vec<EventId>,
    /// The branches that leave those spins.
    pub branches: Vec<BlockId>,
    /// Accesses that may be to another block's shared memory.
    pub remote: Vec<EventId>,
    /// The events whose use of memory is checked for races. If there are any, they are what must be run.
    pub watched: Vec<EventId>,
    /// Whatever else is needed, such as fences.
    pub others: Vec<EventId>,
}

impl Criteria {
    /// To watch some events, with everything that can order them.
    pub(super) fn watching(subject: &Subject<'_>, watched: Vec<EventId>) -> Self {
        let program = subject.program;
        let events = |is_picked: fn(&EventKind) -> bool| {
            program.events().filter(|(_, it)| is_picked(&it.kind)).map(|(id, _)| id).collect_vec()
        };
        let mut others = events(|kind| {
            matches!(kind, EventKind::Fence(_) | EventKind::Invalidate | EventKind::Ordering { .. })
        });
        others.extend(subject.signals.reads());
        let waits = subject.waits.iter().collect_vec();
        Self {
            syncs: events(is_sync),
            polls: waits.iter().map(|wait| wait.poll.event).collect(),
            branches: exits(&waits, &subject.dependence),
            remote: remote_accesses(program),
            watched,
            others,
        }
    }

    /// Those that are run with their operands and results.
    pub(super) fn events(&self) -> impl Iterator<Item = EventId> {
        [&self.syncs, &self.polls, &self.remote, &self.others].into_iter().flatten().copied()
    }

    /// Whether there are only warp syncs, flags and barriers for the whole block, and so no roles.
    pub(super) fn is_plain(&self, program: &Program<'_>) -> bool {
        let is_plain = |&id: &EventId| {
            matches!(
                program.event(id).kind,
                EventKind::WarpSync { .. } | EventKind::Barrier(Barrier { count: None, .. })
            )
        };
        self.remote.is_empty() && self.syncs.iter().all(is_plain)
    }

    /// Whether any thread can wait in vain. If all wait at one barrier for the whole block and nowhere else, each
    /// comes to it or exits, and the runs only look for misuse.
    pub(super) fn can_hang(&self, program: &Program<'_>) -> bool {
        let mut ids = self.syncs.iter().map(|&id| match program.event(id).kind {
            EventKind::Barrier(Barrier { id, count: None, waits: true, .. }) => {
                program.graph().as_const(id)
            }
            _ => None,
        });
        !self.polls.is_empty() || !matches!(ids.all_equal_value(), Ok(Some(_)))
    }
}

/// The sync that a thread comes to next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    None,
    One(EventId),
    Several,
}

pub(super) fn criteria(
    program: &Program<'_>,
    lanes: &Lanes<'_>,
    waits: &[Wait],
    dependence: &Dependence,
) -> Option<Criteria> {
    let spins = waits.iter().filter(|wait| wait.poll.word.space == Space::Shared).collect_vec();
    let polls = spins.iter().map(|wait| wait.poll.event).collect_vec();

    let control = control_uniformity(program, lanes, dependence);
    let mut is_in_doubt = !polls.is_empty();
    let syncs = program.events().filter(|(_, event)| {
        let (is_run, is_doubtful) = match event.kind {
            EventKind::WarpSync { mask, .. } if is_own_lane(program, mask) => (false, false),
            EventKind::WarpSync { .. } => [control(event.block) == Uniformity::Divergent; 2].into(),
            EventKind::Barrier(Barrier { id, count: None, .. }) => {
                let is_fixed = program.graph().as_const(id).is_some();
                (true, !is_fixed || control(event.block) > Uniformity::Block)
            }
            ref kind => [is_sync(kind); 2].into(),
        };
        is_in_doubt |= is_doubtful;
        is_run
    });
    let syncs = syncs.map(|(id, _)| id).collect_vec();

    let remote = remote_accesses(program);
    (is_in_doubt || !remote.is_empty()).then(|| Criteria {
        syncs,
        polls,
        branches: exits(&spins, dependence),
        remote,
        ..Criteria::default()
    })
}

/// A sync with this mask waits for nobody. It only keeps the assembler from moving code.
fn is_own_lane(program: &Program<'_>, mask: Value) -> bool {
    let graph = program.graph();
    let [bit, shift, _] = graph[mask].args;
    graph[mask].op == Op::ShiftLeft && graph.as_const(bit) == Some(1) && graph[shift].op == Op::Lane
}

/// The branches that leave these waits.
fn exits(waits: &[&Wait], dependence: &Dependence) -> Vec<BlockId> {
    let of_wait = |wait: &&Wait| {
        let leaves = |&block: &BlockId| {
            dependence.successors[block].iter().any(|to| !wait.losers().contains(to))
        };
        wait.losers().iter().copied().filter(leaves).collect_vec()
    };
    waits.iter().flat_map(of_wait).collect()
}

/// The accesses that may be to another block's shared memory.
pub(super) fn remote_accesses(program: &Program<'_>) -> Vec<EventId> {
    let has_rank = program.graph().has_leaf(Op::ClusterRank);
    let is_remote = |access: &Access| {
        has_rank && access.is_generic && access.space == Space::Shared && is_mapped(program, access)
    };
    program.accesses().filter(|(_, access)| is_remote(access)).map(|(id, _)| id).collect()
}

/// Whether a thread can wait at it, or another can wait for it.
pub(super) fn is_sync(kind: &EventKind) -> bool {
    matches!(
        kind,
        EventKind::Barrier(_)
            | EventKind::Mbarrier(_)
            | EventKind::ClusterArrive
            | EventKind::ClusterWait
            | EventKind::SetRegisters { .. }
            | EventKind::TensorMemory(_)
            | EventKind::WarpSync { .. }
            | EventKind::Access(Access { action: Action::Arrive, .. })
    )
}

/// Whether a thread that comes to a block does nothing more.
pub(super) fn only_exits(program: &Program<'_>, block: BlockId) -> bool {
    let mut events = program.events_in(block).map(|(_, event)| &event.kind);
    program.flow.blocks[block].successors.is_empty()
        && events.all(|kind| {
            matches!(kind, EventKind::Join(_) | EventKind::Ordering { .. } | EventKind::Exit)
        })
}

/// `mapa` puts a rank into an address by permuting its bytes.
fn is_mapped(program: &Program<'_>, access: &Access) -> bool {
    let parts = program.slice([access.address], |value| program.reader(value).is_none());
    parts.iter().any(|&part| program.graph()[part].op == Op::Permute)
}

/// For a block with a sync, the largest group of threads that get to it alike.
fn control_uniformity<'a>(
    program: &'a Program<'_>,
    lanes: &'a Lanes<'_>,
    dependence: &'a Dependence,
) -> impl Fn(BlockId) -> Uniformity + 'a {
    let next = next_syncs(program, dependence);
    // Lanes that go round a barrier and then rejoin the others have not exited.
    let is_skipped = |branch: BlockId, event: EventId| {
        program.event(event).kind.waits_for_warps()
            && dependence.post_dominator[branch].is_some_and(|join| !only_exits(program, join))
    };
    let of_branch = |branch: BlockId| {
        // Threads that go on to no sync are not waited for, and those that go to the same one meet there.
        let arms = dependence.successors[branch].iter().map(|&arm| next[arm]);
        let arms = arms.filter(|&arm| arm != Next::None).collect_vec();
        let values = &program.values.blocks[branch];
        match (&arms[..], values.choice()) {
            ([], _) => Uniformity::Block,
            ([Next::One(event)], Some(condition)) if is_skipped(branch, *event) => {
                Some(lanes.uniformity_at(condition, branch, dependence))
                    .filter(|&it| it == Uniformity::Divergent)
                    .unwrap_or(Uniformity::Block)
            }
            ([_], _) => Uniformity::Block,
            ([Next::One(_), ..], _) if arms.iter().all_equal() => Uniformity::Block,
            (_, Some(condition)) => lanes.uniformity_at(condition, branch, dependence),
            (_, None) => Uniformity::Divergent,
        }
    };

    let mut own = FxHashMap::default();
    let mut pending =
        program.events().filter(|(_, it)| is_sync(&it.kind)).map(|(_, it)| it.block).collect_vec();
    let mut control: FxHashMap<_, _> =
        pending.iter().map(|&block| (block, Uniformity::Block)).collect();
    while let Some(block) = pending.pop() {
        for &branch in &dependence.branches[block] {
            own.entry(branch).or_insert_with(|| {
                pending.push(branch);
                control.insert(branch, Uniformity::Block);
                of_branch(branch)
            });
        }
    }
    let blocks = control.keys().copied().sorted().collect_vec();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in &blocks {
            let inherited = dependence.branches[block].iter().map(|it| own[it].max(control[it]));
            let widest = inherited.max().unwrap_or(Uniformity::Block);
            has_changed |= control.insert(block, widest) != Some(widest);
        }
    }
    move |block| control[&block]
}

fn next_syncs(program: &Program<'_>, dependence: &Dependence) -> IndexVec<BlockId, Next> {
    let mut next: IndexVec<BlockId, _> = index_vec![Next::None; dependence.successors.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (block, successors) in dependence.successors.iter_enumerated().rev() {
            let own = program.events_in(block).find(|(_, event)| is_sync(&event.kind));
            let onwards = successors.iter().map(|&to| next[to]).filter(|&it| it != Next::None);
            let onwards = onwards.reduce(|a, b| if a == b { a } else { Next::Several });
            let found = own.map(|(id, _)| Next::One(id)).or(onwards).unwrap_or(Next::None);
            has_changed |= std::mem::replace(&mut next[block], found) != found;
        }
    }
    next
}
