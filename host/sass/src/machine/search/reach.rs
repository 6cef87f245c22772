//! The blocks that other inputs might bring a thread to, by the ways that the runs have gone.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::facts::flow::BlockId;
use crate::facts::values::Sources;
use crate::machine::run::{Goal, Threads, Trace};
use crate::machine::slice::End;
use crate::machine::{Setup, Shape};

/// What tells the threads of a cluster apart.
const PLACE: Sources = Sources::THREAD.and(Sources::CLUSTER_RANK).and(Sources::BLOCK_INDEX);

#[derive(Debug)]
pub(super) struct Reach {
    shape: Shape,
    /// The threads that took each edge in any run.
    edges: FxHashMap<(BlockId, BlockId), Threads>,
    /// The branches in which an input played a part.
    pub steered: FxHashSet<BlockId>,
    /// The branches on a remainder or a switch that will go no way that they have not.
    pub exhausted: FxHashSet<BlockId>,
}

impl Reach {
    pub(super) fn new(shape: Shape) -> Self {
        let (edges, steered, exhausted) = Default::default();
        Self { shape, edges, steered, exhausted }
    }

    pub(super) fn add(&mut self, trace: &Trace) {
        for (&edge, threads) in &trace.edges {
            self.edges.entry(edge).or_default().union_with(threads);
        }
        self.steered.extend(trace.goals.iter().filter_map(|goal| match *goal {
            Goal::Branch { block, .. } | Goal::Entry { block, .. } => Some(block),
            Goal::Sequel { .. } | Goal::Split { .. } | Goal::Choice { .. } | Goal::Count { .. } => {
                None
            }
        }));
    }

    pub(super) fn has_taken(&self, edge: (BlockId, BlockId)) -> bool {
        self.edges.contains_key(&edge)
    }

    /// The blocks that a run has branched from or to.
    pub(super) fn entered(&self) -> FxHashSet<BlockId> {
        self.edges.keys().flat_map(|&(from, to)| [from, to]).collect()
    }

    /// Whether other inputs, or another round, might send a thread another way at a branch.
    pub(super) fn is_open(&self, setup: &Setup<'_>, branch: BlockId) -> bool {
        self.fixed_sources(setup, branch).is_none()
    }

    /// Whether these runs took every way that a test of an `index` sent those of `other`.
    pub(super) fn has_roles_of(&self, other: &Self, index: Sources, setup: &Setup<'_>) -> bool {
        let is_role = |&&(from, _): &&(BlockId, BlockId)| {
            other.fixed_sources(setup, from).is_some_and(|it| it.has(index))
        };
        other.edges.keys().filter(is_role).all(|edge| self.edges.contains_key(edge))
    }

    /// What a branch depends on, if it sends each thread the same way in every run of one shape.
    fn fixed_sources(&self, setup: &Setup<'_>, branch: BlockId) -> Option<Sources> {
        let (End::Branch(choice) | End::Table(Some(choice))) = setup.slice.blocks[branch].end
        else {
            return None;
        };
        let sources = setup.slice.program.summaries.sources(choice);
        (!self.steered.contains(&branch) && !sources.has(Sources::PHI.and(Sources::MEMORY)))
            .then_some(sources)
    }

    pub(super) fn blocks(&self, setup: &Setup<'_>) -> FixedBitSet {
        let successors = &setup.slice.dependence.successors;
        let mut reached: IndexVec<BlockId, _> = index_vec![Threads::new(); successors.len()];
        reached[BlockId::ENTRY] = self.every_thread();
        let mut pending = BTreeSet::from([BlockId::ENTRY]);
        while let Some(from) = pending.pop_first() {
            for &to in &successors[from] {
                let mut going = reached[from].clone();
                going.difference_with(&self.turned_away(setup, from, to));
                if !going.is_clear() && !going.is_subset(&reached[to]) {
                    reached[to].union_with(&going);
                    pending.insert(to);
                }
            }
        }
        reached.iter().enumerate().filter(|(_, it)| !it.is_clear()).map(|(at, _)| at).collect()
    }

    /// The threads that are known never to take an edge.
    fn turned_away(&self, setup: &Setup<'_>, from: BlockId, to: BlockId) -> Threads {
        let sources = match self.fixed_sources(setup, from) {
            _ if self.exhausted.contains(&from) => Sources::default(),
            Some(sources) => sources,
            None => return Threads::new(),
        };
        let went = |to| self.edges.get(&(from, to)).map(|threads| self.alike(threads, sources));
        let mut others = Threads::new();
        let arms = setup.slice.dependence.successors[from].iter().filter(|&&arm| arm != to);
        arms.filter_map(|&arm| went(arm)).for_each(|threads| others.union_with(&threads));
        others.difference_with(&went(to).unwrap_or_default());
        others
    }

    /// The threads that go the same ways as these at a test of `sources`. A test of a thread's place says nothing
    /// of those that no run has brought to it.
    fn alike(&self, threads: &Threads, sources: Sources) -> Threads {
        match (sources.has(PLACE), sources.has(Sources::VOTE)) {
            (false, _) => self.every_thread(),
            (true, true) => {
                let warps = threads.ones().map(|thread| thread / 32).dedup();
                warps.flat_map(|warp| warp * 32..(warp + 1) * 32).collect()
            }
            (true, false) => threads.clone(),
        }
    }

    fn every_thread(&self) -> Threads {
        let (threads, places) = (self.shape.threads() as usize, self.shape.warps() * 32);
        let mut all = Threads::with_capacity(self.shape.blocks() * places);
        (0..all.len()).step_by(places).for_each(|first| all.insert_range(first..first + threads));
        all
    }
}
