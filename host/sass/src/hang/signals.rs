//! Finds the instructions that could end a wait, and the threads that can still reach them. These are the edges
//! of the wait-for graph.

use std::ptr;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::awaited::{Blockage, ThreadState};
use super::groups::BlockedGroup;
use super::thread::{RANK_SHIFT, Thread, ThreadEvaluator, Time, shared_offset};
use crate::facts::program::Program;
use crate::facts::values::{Access, Blocks, EventId, EventKind, Sources};
use crate::facts::words::{Overlap, Word};
use crate::stall::{Awaited, Place};

/// What a wait depends on.
#[derive(Debug, Default)]
pub(super) struct Dependencies {
    /// Each group that could end it, with the instruction by which it would. There may be none, if it is enough
    /// that the group arrives or exits.
    pub groups: Vec<(usize, Option<EventId>)>,
    /// If there is no such group, the instructions that would end the wait, and that no thread can reach any
    /// more.
    pub unreached: Vec<EventId>,
    /// Whether the wait is a spin on an atomic that can change its word.
    pub poll_writes: bool,
}

impl Dependencies {
    /// The indices of the groups that could end the wait.
    pub(super) fn providers(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().map(|&(group, _)| group)
    }
}

/// The needs of the group with this index.
pub(super) fn needs<'a>(
    program: &'a Program<'a>,
    groups: &[BlockedGroup<'a>],
    index: usize,
) -> Dependencies {
    let members = &groups[index].members;
    let first = needs_of(program, groups, members[0]);
    // If each thread of a group waits for the next, only the last shows whether they form a chain or a cycle.
    match (&first.groups[..], members.last()) {
        (&[(only, _)], Some(last)) if only == index => needs_of(program, groups, last),
        _ => first,
    }
}

fn needs_of<'a>(
    program: &'a Program<'a>,
    groups: &[BlockedGroup<'a>],
    waiter: &'a ThreadState<'a>,
) -> Dependencies {
    let Some(wait) = waiter.wait else { return Dependencies::default() };
    let matcher = SignalMatcher::new(program, waiter.thread, wait);
    let mut own = waiter.thread.values(program, Time::Later);
    let signals = wait.awaited.signals(program, wait.event);
    let mut ahead = FxHashMap::default();
    let mut signal_of = |other: &ThreadState<'a>| {
        let position = other.thread.position?;
        let ahead = ahead.entry(ptr::from_ref(position)).or_insert_with(|| {
            let ahead = signals.iter().copied().filter(|&id| position.leads_to(program, id));
            // The nearest comes first. Those that only a back edge leads to come last.
            ahead.sorted_by_key(|&id| program.block_of(id) < position.block).collect_vec()
        });
        let mut later = other.thread.values(program, Time::Later);
        ahead.iter().copied().find(|&id| {
            matcher.is_ended_by(id, other.thread, &mut later)
                && matcher.reaches_block(id, other.thread, &mut later)
                && later.allow(program.block_of(id))
        })
    };
    let groups = groups.iter().enumerate().filter_map(|(index, group)| {
        let mut others = group.members.iter().filter(|it| matcher.may_depend_on(it)).peekable();
        let first = others.peek().copied()?;
        // A thread that is outside the kernel's code could still do anything.
        let is_enough = matcher.needs_all() || first.thread.position.is_none();
        let signal = others.find_map(|other| signal_of(other));
        (is_enough || signal.is_some()).then_some((index, signal))
    });
    let groups = groups.collect_vec();
    let unreached =
        signals.iter().copied().filter(|&id| groups.is_empty() && Some(id) != wait.event);
    let unreached = unreached.filter(|&id| {
        matcher.is_ended_by(id, waiter.thread, &mut own) || matcher.may_come_from_neighbour(id)
    });
    let poll = wait.event.and_then(|id| program.event(id).access());
    Dependencies {
        poll_writes: poll.is_some_and(Access::writes),
        unreached: unreached.unique_by(|&id| program.event(id).instruction).collect(),
        groups,
    }
}

struct SignalMatcher<'a> {
    program: &'a Program<'a>,
    waiter: Thread<'a>,
    wait: Blockage,
    /// The offset of the array that the awaited mbarrier is in. A signal whose index changes in a loop is
    /// matched by its array.
    array: Option<u32>,
}

impl<'a> SignalMatcher<'a> {
    fn new(program: &'a Program<'a>, waiter: Thread<'a>, wait: Blockage) -> Self {
        let (mut later, mut first) =
            [Time::Later, Time::FirstRound].map(|it| waiter.values(program, it)).into();
        let starts = program.events().filter_map(|(_, event)| match event.kind {
            EventKind::Mbarrier(it) if later.of(it.address).is_none() => first.of(it.address),
            _ => None,
        });
        let array = match wait.awaited {
            Awaited::Mbarrier { offset: Some(offset), .. } | Awaited::Uninitialised { offset } => {
                starts.map(shared_offset).filter(|&start| start <= offset).max()
            }
            _ => None,
        };
        Self { program, waiter, wait, array }
    }

    /// Whether the wait needs every thread in its scope to arrive or exit.
    fn needs_all(&self) -> bool {
        matches!(
            self.wait.awaited,
            Awaited::Barrier { is_counted: false, .. }
                | Awaited::Lanes(_)
                | Awaited::Reconvergence
                | Awaited::Warpgroup
        )
    }

    /// Whether `other` is in the wait's scope (warp, block, cluster or grid), and is not blocked on the same
    /// thing.
    fn may_depend_on(&self, other: &ThreadState<'_>) -> bool {
        let (own, thread) = (self.waiter, other.thread);
        let (in_warp, in_block) =
            (ptr::eq(own.warp, thread.warp), ptr::eq(own.block, thread.block));
        let in_cluster = own.cluster() == thread.cluster();
        match (self.wait.awaited, other.wait.map(|it| it.awaited)) {
            (Awaited::Nothing, _)
            | (Awaited::Cluster(_), Some(Awaited::Cluster(_)))
            | (Awaited::Reconvergence, Some(Awaited::Reconvergence)) => false,
            (Awaited::Lanes(missing), _) => in_warp && missing >> thread.lane.number & 1 == 1,
            (Awaited::Reconvergence, _) => in_warp,
            (Awaited::Warpgroup, theirs) => {
                own.shares_warpgroup(thread) && theirs != Some(Awaited::Warpgroup)
            }
            (Awaited::Barrier { id, .. }, theirs) => {
                in_block
                    && !in_warp
                    && !matches!(theirs, Some(Awaited::Barrier { id: same, .. }) if same == id)
            }
            (own @ (Awaited::Mbarrier { .. } | Awaited::Uninitialised { .. }), theirs) => {
                in_cluster && !(in_block && theirs == Some(own))
            }
            (Awaited::Cluster(_), _) => in_cluster,
            (Awaited::Registers { .. } | Awaited::TensorMemory(_), _) => in_block,
            (Awaited::Word { place, .. }, theirs) => {
                let is_near = in_block || !matches!(place, Some(Place::Shared(_)));
                is_near
                    && !matches!(theirs, Some(Awaited::Word { place: same, .. }) if same == place)
            }
        }
    }

    /// Whether `thread` could end the wait by an event of the right kind.
    fn is_ended_by(
        &self,
        id: EventId,
        thread: Thread<'a>,
        later: &mut ThreadEvaluator<'_>,
    ) -> bool {
        match (self.wait.awaited, &self.program.event(id).kind) {
            (Awaited::Barrier { id: Some(awaited), .. }, EventKind::Barrier(barrier)) => {
                later.of(barrier.id).is_none_or(|id| id == awaited)
            }
            (Awaited::Registers { .. }, &EventKind::SetRegisters { count }) => later
                .of(count)
                .zip(thread.warp.register_count)
                .is_none_or(|(kept, owned)| kept < owned),
            (
                Awaited::Mbarrier { offset: Some(offset), .. } | Awaited::Uninitialised { offset },
                EventKind::Mbarrier(signal),
            ) => match later.of(signal.address) {
                Some(address) => shared_offset(address) == offset,
                None => {
                    let start = thread.values(self.program, Time::FirstRound).of(signal.address);
                    start.map(shared_offset) == self.array
                }
            },
            (Awaited::Word { place, .. }, EventKind::Access(write)) => {
                let Some(poll) = self.wait.event.map(|poll| self.program.access(poll)) else {
                    return false;
                };
                let overlap = |start: u64, other: u64| {
                    other.wrapping_sub(start) < poll.size.into()
                        || start.wrapping_sub(other) < write.size.into()
                };
                match (place, later.location(write)) {
                    (Some(Place::Global(a)), Some(Place::Global(b))) => overlap(a, b),
                    (Some(Place::Shared(a)), Some(Place::Shared(b))) => overlap(a.into(), b.into()),
                    (Some(_), Some(_)) => false,
                    _ => matches!(
                        Word::of(self.program, poll).overlap(self.program, write),
                        Overlap::Certain | Overlap::Possible
                    ),
                }
            }
            _ => true,
        }
    }

    /// Whether a signal's address is indexed by thread or block, in what may be the awaited array. A
    /// neighbouring thread may then signal the waiter's element.
    fn may_come_from_neighbour(&self, id: EventId) -> bool {
        let program = self.program;
        let is_indexed = |address| {
            program.summaries.sources(address).has(Sources::THREAD.and(Sources::BLOCK_INDEX))
        };
        match (self.wait.event.map(|poll| &program.event(poll).kind), &program.event(id).kind) {
            (_, EventKind::Mbarrier(signal)) => is_indexed(signal.address),
            (Some(EventKind::Access(poll)), EventKind::Access(write)) => {
                is_indexed(write.address)
                    && Word::of(program, poll).shares_array_with(program, write)
            }
            _ => false,
        }
    }

    /// Whether an mbarrier signal from the thread `from` can land in the waiter's block.
    fn reaches_block(
        &self,
        id: EventId,
        from: Thread<'_>,
        later: &mut ThreadEvaluator<'_>,
    ) -> bool {
        let EventKind::Mbarrier(signal) = self.program.event(id).kind else { return true };
        let rank = self.waiter.rank();
        match signal.blocks {
            Blocks::Own => ptr::eq(from.block, self.waiter.block),
            Blocks::Addressed => later.of(signal.address).is_none_or(|it| it >> RANK_SHIFT == rank),
            Blocks::Mask(mask) => later.of(mask).is_none_or(|it| it.unbounded_shr(rank) & 1 == 1),
            Blocks::Pairs(_) => true,
        }
    }
}
