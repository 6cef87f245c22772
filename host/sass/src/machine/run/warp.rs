//! A warp, and the groups of its lanes that stand at one place.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::liveness::Visit;
use super::location::Location;
use super::order::Clock;
use super::registers::Registers;
use super::transfer::Groups;
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::values::{EventId, Queue, ReconvergencePoint};
use crate::machine::vector::{LaneMask, Vector};

#[derive(Debug)]
pub(super) struct Warp {
    pub registers: Registers,
    pub clock: Clock,
    /// The lanes that have not exited.
    pub live: LaneMask,
    /// Lanes that are in one place and state are always one group.
    pub groups: Vec<Group>,
    /// The lanes that have set out for each reconvergence point.
    pub opened: Vec<(ReconvergencePoint, LaneMask)>,
    /// Whether lanes have left a reconvergence point without others, which were waiting.
    pub has_yielded: bool,
    /// The registers that each of its threads owns.
    pub register_count: u32,
    /// The generation of the cluster's barrier that it last arrived in.
    pub cluster_arrival: Option<u32>,
    /// The lanes that have arrived there, and not yet waited.
    pub unanswered_arrivals: LaneMask,
    /// How often it has stayed in the loop at each of these branches, since it last left.
    pub trips: FxHashMap<BlockId, u32>,
    /// Likewise for the loops whose length no input plays a part in.
    pub fixed_rounds: FxHashMap<BlockId, u32>,
    /// What it last found at each branch that may [skip a round's syncs](crate::machine::Setup::skips_syncs).
    pub last_truths: FxHashMap<BlockId, bool>,
    /// The branches on data at which its way has been compared with that of other threads.
    pub compared_at: FxHashSet<BlockId>,
    /// The branches that the scenario has forced it at.
    pub forced_at: Vec<BlockId>,
    /// The rounds of loops that have begun since it last did anything that others could see.
    pub rounds: Vec<Round>,
    /// What it has read in that time.
    pub reads: Vec<Read>,
    /// When that time began, in nanoseconds.
    pub last_progress: u64,
    /// Whether an input played a part in the last branch that could have left a loop.
    pub has_steered_round: bool,
    /// For each lane, the warp's tick when that lane last took part in a sync.
    pub lanes_synced: [u32; 32],
    /// The ticks of the `cp.async` that it has waited for since its lanes last synced.
    pub unshared_copies: Range<u32>,
    pub queues: FxHashMap<Queue, Groups>,
    /// The way that it has gone, in the search for races.
    pub path: Vec<Visit>,
}

#[derive(Clone, Debug)]
pub(super) struct Group {
    pub lanes: LaneMask,
    pub block: BlockId,
    /// The position of its next event among the block's.
    pub next: usize,
    pub state: State,
    /// The lanes of the last warp sync in this block, which run the next barrier or exchange as one.
    pub together: LaneMask,
    /// A loop that it leaves at its first chance, as what it waited for is up to another block.
    pub leaves: Option<LoopId>,
}

#[derive(Clone, Debug)]
pub(super) enum State {
    Ready,
    /// It waits for the other lanes that set out for its reconvergence point.
    Reconverging,
    /// It waits at a warp sync, where each lane has named a mask.
    Syncing(Vector),
    /// It waits for the rest of [`Group::together`].
    Gathering,
    /// It waits at the named barrier with this id. So does its whole warp.
    Barrier(u32),
    Cluster,
    Warpgroup,
    /// It waits for this many registers for each thread.
    Registers(u32),
    /// It waits for this many units of tensor memory.
    TensorMemory(u32),
    /// It waits for this mbarrier to be made.
    Uninitialised(Location),
    /// It goes round a loop that changes nothing, until one of these changes.
    Spinning(Vec<Read>),
}

/// The start of a round of a loop.
#[derive(Clone, Copy, Debug)]
pub(super) struct Round {
    pub header: BlockId,
    pub lanes: LaneMask,
    pub first_read: usize,
    /// The number of changes that anybody had made by then.
    pub changes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Read {
    pub location: Location,
    pub event: EventId,
}

impl Warp {
    pub(super) fn new(registers: Registers, live: LaneMask, register_count: u32) -> Self {
        let first = Group {
            lanes: live,
            block: BlockId::ENTRY,
            next: 0,
            state: State::Ready,
            together: 0,
            leaves: None,
        };
        let (clock, opened, has_yielded, cluster_arrival, trips, rounds, reads) =
            Default::default();
        Self {
            registers,
            clock,
            live,
            groups: vec![first],
            opened,
            has_yielded,
            register_count,
            cluster_arrival,
            unanswered_arrivals: 0,
            trips,
            fixed_rounds: FxHashMap::default(),
            last_truths: FxHashMap::default(),
            compared_at: FxHashSet::default(),
            forced_at: Vec::new(),
            rounds,
            reads,
            last_progress: 0,
            has_steered_round: false,
            lanes_synced: [0; 32],
            unshared_copies: 0..0,
            queues: FxHashMap::default(),
            path: Vec::new(),
        }
    }

    pub(super) fn can_run(&self) -> bool {
        let is_stopped = |group: &Group| matches!(group.state, State::Barrier(_));
        self.groups.iter().any(Group::is_ready) && !self.groups.iter().any(is_stopped)
    }

    /// The group to run: the one that is furthest behind, so that lanes which parted catch up with each other.
    pub(super) fn next_group(&mut self) -> Option<usize> {
        if self.groups.len() > 1 {
            self.groups.sort_by_key(|group| (!group.is_ready(), group.block, group.next));
            self.groups.dedup_by(|later, kept| {
                let is_same =
                    later.is_ready() && (later.block, later.next) == (kept.block, kept.next);
                kept.lanes |= if is_same { later.lanes } else { 0 };
                is_same
            });
        }
        self.can_run().then_some(0)
    }

    /// The lanes of the groups that `is_chosen` picks.
    pub(super) fn lanes_where(&self, is_chosen: impl Fn(&Group) -> bool) -> LaneMask {
        self.groups
            .iter()
            .filter(|group| is_chosen(group))
            .fold(0, |lanes, group| lanes | group.lanes)
    }

    /// Lets the groups that `is_chosen` picks go past their events. Returns whether there were any.
    pub(super) fn release(&mut self, is_chosen: impl Fn(&Group) -> bool) -> bool {
        let chosen = self.groups.iter_mut().filter(|group| is_chosen(group));
        chosen.map(Group::pass).count() > 0
    }

    /// Notes that it did something that another round of a loop would not repeat.
    pub(super) fn progress(&mut self) {
        self.last_progress = self.clock.nanoseconds;
        self.rounds.clear();
        self.reads.clear();
    }

    pub(super) fn note_read(&mut self, read: Read) {
        let since = self.rounds.last().map(|round| &self.reads[round.first_read..]);
        if since.is_some_and(|since| since.last() != Some(&read)) {
            self.reads.push(read);
        }
    }
}

impl Group {
    pub(super) fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready)
    }

    pub(super) fn pass(&mut self) {
        self.state = State::Ready;
        self.next += 1;
    }
}
