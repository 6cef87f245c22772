//! Where a run went, and what made it go there.

use fixedbitset::FixedBitSet;
use index_vec::{IndexVec, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::facts::flow::BlockId;
use crate::facts::values::EventId;
use crate::machine::slice::Slice;
use crate::machine::switch::SharedUse;
use crate::machine::term::{Concolic, Terms};
use crate::machine::vector::LaneMask;

/// A set of a cluster's threads. Each warp has 32 places, however many lanes it has.
pub(crate) type Threads = FixedBitSet;

#[derive(Debug, Default)]
pub(crate) struct Trace {
    /// The warps of a block, as bits, that ran each event.
    pub events: IndexVec<EventId, u32>,
    /// The lanes that ran each, in any warp.
    pub lanes: IndexVec<EventId, LaneMask>,
    /// The blocks of the run, as bits, that ran each.
    pub blocks: IndexVec<EventId, u32>,
    /// How often each was run, by all warps together.
    pub executions: IndexVec<EventId, u32>,
    /// The threads that took each edge at a choice.
    pub edges: FxHashMap<(BlockId, BlockId), Threads>,
    pub goals: FxHashSet<Goal>,
    /// The first choice that met each goal, if inputs played a part in it. In order.
    pub decisions: Vec<Decision>,
    /// The last such choice, at a branch that decides about a sync. It may be reversible where the first is not.
    pub latest: FxHashMap<Goal, Concolic>,
    /// A word of each other branch and operand in which they did.
    pub influences: Vec<Concolic>,
    /// The most mbarriers that one wait went through: the stages of its pipeline.
    pub stages: u32,
    /// For the mbarriers at each offset, the most phases that a wait has seen to be over.
    pub phases: FxHashMap<u32, u32>,
    /// The branch that would have left a loop which went round too often.
    pub runaway: Option<BlockId>,
    /// The counters whose [remainder](crate::machine::remainder) has decided each branch.
    pub remainders: FxHashSet<(BlockId, u32)>,
    pub shared: SharedUse,
    /// The branches at which data sent some threads their own way.
    pub data_branches: FxHashSet<BlockId>,
    /// Those in which any input but the place of the block has played a part.
    pub made_up_branches: FxHashSet<BlockId>,
    /// The uses of memory that may not be the block's at the time: global memory before `griddepcontrol.wait`, and
    /// shared memory after its exit.
    pub untimely_uses: FxHashSet<EventId>,
    /// The polls whose waits were ended for a writer outside the run.
    pub foreign_waits: Vec<EventId>,
    /// Whether one block has read a flag in global memory, and another has written it.
    pub has_blocks_met: bool,
    /// Whether a branch was forced that may send only some of the block's threads its way.
    pub has_forced_part_of_block: bool,
    /// Whether it stalled on offsets that no list of lengths gives.
    pub has_descending_offsets: bool,
    /// Whether a tensor copy was taken to bring what its mbarrier was owed.
    pub has_unsized_copy: bool,
    /// Whether the block looked up its own entry of a table that was given.
    pub has_block_picks: bool,
    /// The size of each set of threads.
    threads: usize,
}

/// A way for a run to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Goal {
    /// The first or the last lane of a group that an input steers finds a branch's condition to be `truth`, after `trips` rounds
    /// of the loop that the branch can leave.
    Branch { block: BlockId, trips: u32, is_last_lane: bool, truth: bool },
    /// After a branch on data has gone one way, the same branch in the next round, or the test of its loop, finds `truth`.
    Sequel { after: (BlockId, bool), block: BlockId, truth: bool },
    /// Two threads, each with data of its own, go different ways at a branch that decides about a sync.
    Split { block: BlockId, truth: bool },
    /// A jump takes this entry of its table.
    Entry { block: BlockId, entry: u32, truth: bool },
    /// A [condition in a sync's operand](super::choices) is `truth`.
    Choice { identity: u32, truth: bool },
    /// An event's count is the one with this position among those that are likely to be right.
    Count { event: EventId, guess: u8, truth: bool },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Decision {
    pub goal: Goal,
    pub condition: Concolic,
}

impl Goal {
    pub(crate) fn opposite(mut self) -> Self {
        let (Self::Branch { truth, .. }
        | Self::Sequel { truth, .. }
        | Self::Split { truth, .. }
        | Self::Entry { truth, .. }
        | Self::Choice { truth, .. }
        | Self::Count { truth, .. }) = &mut self;
        *truth = !*truth;
        self
    }
}

impl Trace {
    pub(super) fn new(slice: &Slice<'_>, warps: usize) -> Self {
        let events = index_vec![0; slice.program.values.events.len()];
        let [lanes, blocks, executions] = [(); 3].map(|()| events.clone());
        Self { events, lanes, blocks, executions, threads: 32 * warps, ..Self::default() }
    }

    /// How often each of the warps that ran an event did so, on average.
    pub(crate) fn rounds(&self, event: EventId) -> u32 {
        self.executions[event].div_ceil(self.events[event].count_ones().max(1))
    }

    /// A score for a kind of access, which grows if more than one warp or block made it, or one made it again.
    pub(crate) fn contention(&self, kind: &[EventId]) -> u32 {
        let makers = |bits: &IndexVec<EventId, u32>| {
            kind.iter().fold(0, |all, &id| all | bits[id]).count_ones()
        };
        let rounds = kind.iter().map(|&id| self.rounds(id) / self.blocks[id].count_ones().max(1));
        let counts = [makers(&self.events), makers(&self.blocks), rounds.max().unwrap_or_default()];
        counts.into_iter().map(|count| count.min(2)).sum()
    }

    pub(super) fn take(&mut self, edge: (BlockId, BlockId), warp: usize, lanes: LaneMask) {
        const BITS: usize = usize::BITS as usize;
        let threads =
            self.edges.entry(edge).or_insert_with(|| Threads::with_capacity(self.threads));
        let first = warp * 32;
        threads.as_mut_slice()[first / BITS] |= (lanes as usize) << (first % BITS);
    }

    pub(super) fn decide(&mut self, goal: Goal, condition: Concolic) {
        if condition.term.is_none() {
            return;
        }
        if self.goals.insert(goal) {
            self.decisions.push(Decision { goal, condition });
        }
        self.note(condition);
    }

    /// Makes decisions of the latest choices, at the branches that went only one way.
    pub(super) fn decide_latest(&mut self, terms: &Terms) {
        let later = self.decisions.iter().filter_map(|&Decision { goal, condition: first }| {
            let condition = self.latest.remove(&goal)?;
            (!self.goals.contains(&goal.opposite())
                && terms.identity(condition) != terms.identity(first))
            .then_some(Decision { goal, condition })
        });
        let later = later.collect::<Vec<_>>();
        self.decisions.extend(later);
    }

    /// Notes that the run depends on a word.
    pub(super) fn note(&mut self, word: Concolic) {
        if word.term.is_some() && self.influences.last() != Some(&word) {
            self.influences.push(word);
        }
    }
}
