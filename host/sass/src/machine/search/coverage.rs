//! Whether the runs have shown enough. A kernel is decided once each of its syncs has been passed in a run
//! that finished, or is out of reach in this launch.

use fixedbitset::FixedBitSet;
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::BlockId;
use crate::machine::run::{Ending, Goal, Record};
use crate::machine::slice::End;
use crate::machine::switch::SharedUse;
use crate::machine::{Awaited, Misuse, Setup, Stall, Waiters};
use crate::undecided::Undecided;
use crate::values::{EventId, EventKind, Sources};

#[derive(Debug)]
pub(crate) struct Coverage {
    /// Whether a run depended on no input, so that there is no other.
    pub has_run_without_inputs: bool,
    /// Whether an input played a part in the count of a barrier or an mbarrier.
    pub has_made_up_counts: bool,
    /// Whether a run was stopped at a limit.
    pub has_cut_run: bool,
    has_finished: bool,
    /// The events of the runs that finished, and the warp syncs of those that were stopped.
    passed: FixedBitSet,
    /// For the mbarriers at each offset, the most phases that a wait of those runs saw to be over.
    phases: FxHashMap<u32, u32>,
    /// The edges that any run took.
    edges: FxHashSet<(BlockId, BlockId)>,
    /// The branches in which an input played a part.
    steered: FxHashSet<BlockId>,
    /// The warps, as bits, that ran each event in any run.
    warps: IndexVec<EventId, u32>,
    /// In the runs that finished, the counters whose remainder has decided each branch.
    remainders: FxHashSet<(BlockId, u32)>,
    shared: SharedUse,
    /// The branches on a remainder or a switch that will go no way that they have not.
    exhausted: FxHashSet<BlockId>,
}

impl Coverage {
    pub(super) fn new(setup: &Setup<'_>) -> Self {
        let passed = FixedBitSet::with_capacity(setup.slice.program.values.events.len());
        let (has_run_without_inputs, has_made_up_counts, has_finished, phases, edges, steered) =
            Default::default();
        Self {
            has_run_without_inputs,
            has_made_up_counts,
            has_cut_run: false,
            has_finished,
            passed,
            phases,
            edges,
            steered,
            remainders: FxHashSet::default(),
            shared: SharedUse::default(),
            exhausted: FxHashSet::default(),
            warps: index_vec![0; setup.slice.program.values.events.len()],
        }
    }

    pub(super) fn add(
        &mut self,
        Record { ending, awaited, trace, .. }: &Record,
        setup: &Setup<'_>,
    ) {
        self.has_run_without_inputs |= trace.influences.is_empty();
        self.has_made_up_counts |=
            trace.goals.iter().any(|goal| matches!(goal, Goal::Count { .. }));
        self.has_cut_run |= matches!(ending, Ending::Cut);
        self.edges.extend(&trace.edges);
        self.shared.add(&trace.shared);
        self.warps.iter_mut().zip(&trace.events).for_each(|(all, warps)| *all |= warps);
        self.steered.extend(trace.goals.iter().filter_map(|goal| match *goal {
            Goal::Branch { block, .. } | Goal::Entry { block, .. } => Some(block),
            Goal::Count { .. } => None,
        }));
        if matches!(ending, Ending::Finished) {
            self.has_finished = true;
            for (&offset, &phases) in &trace.phases {
                self.phases
                    .entry(offset)
                    .and_modify(|most| *most = phases.max(*most))
                    .or_insert(phases);
            }
            self.remainders.extend(&trace.remainders);
        }
        let is_passed = |&id: &EventId| match ending {
            Ending::Finished => true,
            // A warp sync leaves nothing behind that a later one could trip over.
            Ending::Cut | Ending::Void => {
                matches!(setup.slice.program.event(id).kind, EventKind::WarpSync { .. })
                    && !awaited.contains(&id)
            }
            _ => false,
        };
        let events = trace.events.indices().filter(|&id| trace.events[id] != 0);
        self.passed.extend(events.filter(is_passed).map(EventId::index));
    }

    /// Whether the runs that finished have done all that a stalled one did, and what it waited for. Its
    /// protocol then works, for values that suit it. Phases repeat after the first few.
    pub(super) fn surpasses(&self, stall: &Stall, syncs: &[EventId]) -> bool {
        let has_seen_end = |waiters: &Waiters| match &waiters.awaited {
            Awaited::Mbarrier(phase) => {
                self.phases.get(&phase.offset).is_some_and(|&most| most > phase.number.min(1))
            }
            _ => true,
        };
        self.has_finished
            && stall.waiters.iter().all(has_seen_end)
            && syncs.iter().all(|id| self.passed.contains(id.index()))
    }

    /// Whether the runs that finished have done as much as it takes to show a misuse.
    pub(super) fn has_passed(&self, misuse: &Misuse, setup: &Setup<'_>) -> bool {
        let mut events = misuse.other.map(|(_, event)| event).into_iter().chain([misuse.event]);
        events.all(|event| self.passed.contains(setup.first_try(event).index()))
            && misuse
                .kind
                .phases_of()
                .is_none_or(|offset| self.phases.get(&offset).is_some_and(|&most| most > 1))
    }

    pub(crate) fn roles(&self, setup: &Setup<'_>) -> Vec<(EventId, u32)> {
        let syncs = setup.criteria.syncs.iter().map(|&id| (id, self.warps[id]));
        syncs.filter(|&(_, warps)| warps != 0).collect()
    }

    /// Whether these runs took every way that a test of an `index` sent those of `other`. A launch that is
    /// too small to have all of the kernel's roles does not.
    pub(crate) fn has_roles_of(&self, other: &Self, index: Sources, setup: &Setup<'_>) -> bool {
        let is_role = |&&(from, _): &&(BlockId, BlockId)| {
            other.fixed_sources(setup, from).is_some_and(|it| it.has(index))
        };
        other.edges.iter().filter(is_role).all(|edge| self.edges.contains(edge))
    }

    /// What a branch depends on, if it goes the same way in every run of one shape.
    fn fixed_sources(&self, setup: &Setup<'_>, branch: BlockId) -> Option<Sources> {
        let (End::Branch(choice) | End::Table(Some(choice))) = setup.slice.blocks[branch].end
        else {
            return None;
        };
        let sources = setup.slice.program.summaries.sources(choice);
        (!self.steered.contains(&branch) && !sources.has(Sources::PHI.and(Sources::MEMORY)))
            .then_some(sources)
    }

    /// The first sync that is neither passed nor out of reach.
    pub(super) fn open_sync(&self, setup: &Setup<'_>) -> Option<EventId> {
        setup.criteria.can_hang(setup.slice.program).then_some(())?;
        self.open_syncs(setup).filter(|&id| !self.has_finished || !has_voted_mask(setup, id)).min()
    }

    /// Whether a warp sync for lanes that a vote picked is neither passed nor out of reach. Such syncs lie
    /// behind contention, which no choice of inputs brings about.
    pub(crate) fn misses_voted_sync(&self, setup: &Setup<'_>) -> bool {
        self.open_syncs(setup).any(|id| has_voted_mask(setup, id))
    }

    fn open_syncs<'a>(&'a self, setup: &'a Setup<'_>) -> impl Iterator<Item = EventId> + 'a {
        let (program, criteria) = (setup.slice.program, &setup.criteria);
        let is_passed = |id: &EventId| self.passed.contains(setup.first_try(*id).index());
        // A wait reads its word in several places, by how long it has waited.
        let word = |&id: &EventId| program.summaries.fingerprint(program.access(id).address);
        let polled = program
            .accesses()
            .filter(|(id, access)| access.reads() && is_passed(id))
            .map(|(id, _)| word(&id))
            .collect_vec();
        let polls = criteria.polls.iter().filter(move |id| !polled.contains(&word(id)));
        let reachable = self.reachable(setup);
        criteria.syncs.iter().chain(polls).copied().filter(move |id| {
            !is_passed(id)
                && reachable.contains(program.block_of(*id).index())
                && !(self.has_finished && self.has_run_without_inputs)
        })
    }

    /// Puts the dead arms of [remainders](crate::machine::remainder) and
    /// [switches](crate::machine::switch) out of reach. Returns whether there are open syncs in them.
    pub(super) fn drop_dead_arms(
        &mut self,
        setup: &Setup<'_>,
        has_tried_every_count: bool,
    ) -> bool {
        let open = self.open_sync(setup);
        let mut counts = self.remainders.iter().counts_by(|&(branch, _)| branch);
        counts.retain(|branch, count| {
            has_tried_every_count && *count >= setup.remainders[branch].period
        });
        self.exhausted = counts.into_keys().collect();

        let events = setup.slice.blocks.iter().flat_map(|block| &block.events);
        let unrun = events.copied().filter(|&id| self.warps[id] == 0).collect_vec();
        let switches = setup.switches.iter().filter(|&(branch, &read)| {
            !self.steered.contains(branch)
                && self.shared.is_settled(setup.slice.program, read, &unrun)
        });
        self.exhausted.extend(switches.map(|(branch, _)| branch));
        self.open_sync(setup) != open
    }

    pub(super) fn undecided(&self, setup: &Setup<'_>, is_out_of_steps: bool) -> Option<Undecided> {
        let instruction = setup.slice.program.event(self.open_sync(setup)?).instruction;
        let reason = match (is_out_of_steps, self.has_finished) {
            (true, _) => {
                "the kernel takes too many steps to be run as far as this sync: give smaller arguments with --arg"
            }
            (_, true) => {
                "no arguments or data were found that bring a thread to this sync: give some with --arg"
            }
            (_, false) => {
                "no launch was found in which the kernel passes this sync and ends: give one with --block and --arg"
            }
        };
        Some(Undecided::at(instruction, reason))
    }

    /// The blocks that other inputs might bring a thread to.
    fn reachable(&self, setup: &Setup<'_>) -> FixedBitSet {
        let successors = &setup.slice.dependence.successors;
        let mut reached = FixedBitSet::with_capacity(successors.len());
        let mut pending = vec![BlockId::ENTRY];
        while let Some(from) = pending.pop() {
            if !reached.put(from.index()) {
                let taken = successors[from].iter().filter(|&&to| self.edges.contains(&(from, to)));
                let is_settled =
                    self.exhausted.contains(&from) || self.fixed_sources(setup, from).is_some();
                if is_settled && taken.clone().next().is_some() {
                    pending.extend(taken);
                } else {
                    pending.extend(&successors[from]);
                }
            }
        }
        reached
    }
}

fn has_voted_mask(setup: &Setup<'_>, sync: EventId) -> bool {
    let program = setup.slice.program;
    matches!(program.event(sync).kind, EventKind::WarpSync { mask, .. } if program.summaries.sources(mask).has(Sources::VOTE))
}
