//! Whether the runs have shown enough. A kernel is decided once each of its syncs has been passed in a run
//! that finished, or is out of reach in this launch.

use std::cell::LazyCell;

use fixedbitset::FixedBitSet;
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::reach::Reach;
use crate::facts::flow::BlockId;
use crate::facts::values::{EventId, EventKind, Node, Op, Sources};
use crate::limits;
use crate::machine::run::{Ending, Record};
use crate::machine::switch::SharedUse;
use crate::machine::{Pass, Setup, Shape, Stall, Waiters};
use crate::stall::Awaited;
use crate::undecided::Undecided;

#[derive(Debug)]
pub(crate) struct Coverage {
    /// Whether a run depended on no input, so that there is no other.
    pub has_only_run: bool,
    /// Whether a run was stopped at a limit.
    pub has_cut_run: bool,
    pub has_finished: bool,
    /// The events of the runs that finished, and the warp syncs of those that were stopped.
    passed: FixedBitSet,
    /// For the mbarriers at each offset, the most phases that a wait of those runs saw to be over.
    phases: FxHashMap<u32, u32>,
    reach: Reach,
    /// The warps, as bits, that ran each event in any run.
    warps: IndexVec<EventId, u32>,
    /// The most [contention](crate::machine::run::Trace::contention) that each kind of access has had.
    contention: Vec<u32>,
    /// The most rounds that each watched event has had, up to a few.
    rounds: IndexVec<EventId, u32>,
    /// In the runs that finished, the counters whose remainder has decided each branch.
    remainders: FxHashSet<(BlockId, u32)>,
    shared: SharedUse,
    /// The branches that more than the block's place in a whole launch has steered.
    made_up_branches: FxHashSet<BlockId>,
}

impl Coverage {
    pub(super) fn new(setup: &Setup<'_>, shape: Shape) -> Self {
        let events = setup.slice.program.values.events.len();
        Self {
            has_only_run: false,
            made_up_branches: FxHashSet::default(),
            has_cut_run: false,
            has_finished: false,
            passed: FixedBitSet::with_capacity(events),
            phases: FxHashMap::default(),
            reach: Reach::new(shape),
            remainders: FxHashSet::default(),
            shared: SharedUse::default(),
            warps: index_vec![0; events],
            contention: vec![0; setup.kinds.len()],
            rounds: index_vec![0; events],
        }
    }

    /// Returns whether the run brought more warps or blocks to a watched access, or took one of them round for longer.
    pub(super) fn add(
        &mut self,
        Record { ending, awaited, trace, .. }: &Record,
        setup: &Setup<'_>,
    ) -> bool {
        let mut has_advanced = false;
        if setup.pass == Pass::Grid {
            for (most, kind) in self.contention.iter_mut().zip(&setup.kinds) {
                let contention = trace.contention(kind);
                has_advanced |= contention > *most;
                *most = contention.max(*most);
            }
        } else {
            for &id in &setup.criteria.watched {
                let rounds = trace.rounds(id).min(limits::ALIBI_ROUNDS);
                has_advanced |= rounds > self.rounds[id] || trace.events[id] & !self.warps[id] != 0;
                self.rounds[id] = self.rounds[id].max(rounds);
            }
        }
        // One that has fewer steps than those before may only have been stopped short of its inputs.
        self.has_only_run |= trace.influences.is_empty() && !self.has_finished;
        self.made_up_branches.extend(&trace.made_up_branches);
        self.has_cut_run |= matches!(ending, Ending::Cut);
        self.reach.add(trace);
        self.shared.add(&trace.shared);
        self.warps.iter_mut().zip(&trace.events).for_each(|(all, warps)| *all |= warps);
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
            Ending::Cut if setup.slice.is_watched(id) => true,
            // A warp sync leaves nothing behind that a later one could trip over.
            Ending::Cut | Ending::Void => {
                matches!(setup.slice.program.event(id).kind, EventKind::WarpSync { .. })
                    && !awaited.contains(&id)
            }
            _ => false,
        };
        let events = trace.events.indices().filter(|&id| trace.events[id] != 0);
        self.passed.extend(events.filter(is_passed).map(EventId::index));
        // Between blocks, any copy of an unrolled access stands for the others.
        for kind in setup.kinds.iter().filter(|_| setup.pass == Pass::Grid) {
            if kind.iter().any(|id| self.passed.contains(id.index())) {
                self.passed.extend(kind.iter().map(|id| id.index()));
            }
        }
        has_advanced
    }

    /// Notes the ways that a run went, which do not count as passed.
    pub(super) fn add_roles(&mut self, record: &Record) {
        self.reach.add(&record.trace);
    }

    /// Whether the runs that finished have done all that a stalled one did, and what it waited for. Its
    /// protocol then works, for values that suit it. Phases repeat after the first few.
    pub(super) fn surpasses(&self, stall: &Stall, syncs: &[EventId]) -> bool {
        let has_seen_end = |waiters: &Waiters| match waiters.awaited {
            Awaited::Mbarrier { offset: Some(offset), phase: Some(phase) } => {
                self.phases.get(&offset).is_some_and(|&most| most > phase.number.min(1))
            }
            _ => true,
        };
        self.has_finished
            && stall.waiters.iter().all(has_seen_end)
            && syncs.iter().all(|id| self.passed.contains(id.index()))
    }

    pub(crate) fn roles(&self, setup: &Setup<'_>) -> Vec<(EventId, u32)> {
        let syncs = setup.criteria.syncs.iter().map(|&id| (id, self.warps[id]));
        syncs.filter(|&(_, warps)| warps != 0).collect()
    }

    /// Whether these runs took every way that a test of an `index` sent those of `other`. A launch that is
    /// too small to have all of the kernel's roles does not.
    pub(crate) fn has_roles_of(&self, other: &Self, index: Sources, setup: &Setup<'_>) -> bool {
        self.reach.has_roles_of(&other.reach, index, setup)
    }

    /// The first sync that is neither passed nor out of reach.
    pub(super) fn open_sync(&self, setup: &Setup<'_>) -> Option<EventId> {
        if setup.pass != Pass::Hangs {
            return self.unwatched(setup).next();
        }
        setup.criteria.can_hang(setup.slice.program).then_some(())?;
        self.open_syncs(setup).filter(|&id| !self.has_finished || !has_voted_mask(setup, id)).min()
    }

    /// Whether a warp sync for lanes that a vote picked is neither passed nor out of reach. Such syncs lie
    /// behind contention, which no choice of inputs brings about.
    pub(crate) fn misses_voted_sync(&self, setup: &Setup<'_>) -> bool {
        self.open_syncs(setup).any(|id| has_voted_mask(setup, id))
    }

    /// The events that it would take more runs to cover.
    fn wanted(&self, setup: &Setup<'_>) -> Vec<EventId> {
        match setup.pass {
            Pass::Hangs => self.open_syncs(setup).collect(),
            _ => self.unwatched(setup).collect(),
        }
    }

    /// The branches that those depend on, and those that may bring a second warp to a watched access. Also whether there
    /// are any such events.
    pub(super) fn wanted_branches(&self, setup: &Setup<'_>) -> (FxHashSet<BlockId>, bool) {
        let watched =
            setup.criteria.watched.iter().copied().filter(|_| setup.pass.is_for_races_in_block());
        let of_one_warp = watched.filter(|&id| self.warps[id].is_power_of_two());
        let wanted = self.wanted(setup);
        (setup.subject.controllers(wanted.iter().copied().chain(of_one_warp)), !wanted.is_empty())
    }

    /// The edges that no run has taken, and that lead from a wanted branch towards a wanted event. The earliest is first.
    pub(super) fn frontier(&self, setup: &Setup<'_>) -> Vec<(BlockId, BlockId)> {
        let (program, wanted) = (setup.slice.program, self.wanted(setup));
        let branches = setup.subject.controllers(wanted.iter().copied()).into_iter().sorted();
        let branches = branches.filter(|&from| self.reach.is_open(setup, from));
        let edges = branches.flat_map(|from| {
            setup.slice.dependence.successors[from].iter().map(move |&to| (from, to))
        });
        let leads_on =
            |to| wanted.iter().any(|&id| program.flow.can_reach(to, program.block_of(id)));
        edges.filter(|&edge| !self.reach.has_taken(edge) && leads_on(edge.1)).collect()
    }

    /// The watched events that no run has come to, though other inputs might bring a thread there.
    pub(crate) fn unwatched<'a>(
        &'a self,
        setup: &'a Setup<'_>,
    ) -> impl Iterator<Item = EventId> + 'a {
        self.open(setup, setup.criteria.watched.iter().copied())
    }

    /// The watched events that no thread of this shape can come to.
    pub(crate) fn out_of_reach(&self, setup: &Setup<'_>) -> Vec<EventId> {
        let open: FxHashSet<_> = self.unwatched(setup).collect();
        let watched = setup.criteria.watched.iter().copied();
        watched.filter(|id| self.warps[*id] == 0 && !open.contains(id)).collect()
    }

    fn open<'a>(
        &'a self,
        setup: &'a Setup<'_>,
        events: impl Iterator<Item = EventId> + 'a,
    ) -> impl Iterator<Item = EventId> + 'a {
        let has_other_runs = !(self.has_finished && self.has_only_run);
        let reachable = LazyCell::new(|| self.reach.blocks(setup));
        events.filter(move |&id| {
            has_other_runs
                && !self.passed.contains(setup.first_try(id).index())
                && reachable.contains(setup.slice.program.block_of(id).index())
        })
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
        self.open(setup, criteria.syncs.iter().chain(polls).copied())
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
        self.reach.exhausted = counts.into_keys().collect();

        let events = setup.slice.blocks.iter().flat_map(|block| &block.events);
        let unrun = events.copied().filter(|&id| self.warps[id] == 0).collect_vec();
        let switches = setup.switches.iter().filter(|&(branch, &read)| {
            !self.reach.steered.contains(branch)
                && self.shared.is_settled(setup.slice.program, read, &unrun)
        });
        self.reach.exhausted.extend(switches.map(|(branch, _)| branch));
        self.open_sync(setup) != open
    }

    /// Whether the syncs that are still open lie behind tests of a whole launch's own values, which no block was found to pass.
    pub(crate) fn leaves_syncs_to_other_launches(&self, setup: &Setup<'_>) -> bool {
        if !setup.subject.is_launch_whole() || !self.has_finished || self.open_sync(setup).is_none()
        {
            return false;
        }
        let program = setup.slice.program;
        let visited = self.reach.entered();
        // What made-up inputs might still lead to, without passing through code that has been run.
        let starts = self
            .frontier(setup)
            .into_iter()
            .filter(|(from, _)| self.made_up_branches.contains(from));
        let (mut pending, mut beyond) =
            (starts.map(|(_, to)| to).collect_vec(), FxHashSet::default());
        while let Some(block) = pending.pop() {
            if !visited.contains(&block) && beyond.insert(block) {
                pending.extend(&setup.slice.dependence.successors[block]);
            }
        }
        self.open_syncs(setup)
            .all(|id| self.warps[id] == 0 && !beyond.contains(&program.block_of(id)))
    }

    pub(super) fn undecided(&self, setup: &Setup<'_>, is_out_of_steps: bool) -> Option<Undecided> {
        let instruction = setup.slice.program.event(self.open_sync(setup)?).instruction;
        let reason = match (is_out_of_steps, self.has_finished) {
            (false, _) if self.leaves_syncs_to_other_launches(setup) => return None,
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
}

/// Whether a warp sync's mask comes from a vote, or has been found equal to one.
fn has_voted_mask(setup: &Setup<'_>, sync: EventId) -> bool {
    let (program, graph) = (setup.slice.program, setup.slice.program.graph());
    let EventKind::WarpSync { mask, .. } = program.event(sync).kind else { return false };
    let equals = program.conditions_met(program.block_of(sync)).filter_map(|(test, truth)| {
        let (test, truth) = graph.without_negation(test, truth);
        let Node { op, args: [other, known, _], .. } = graph[test];
        (truth && op == Op::Equal && known == mask).then_some(other)
    });
    equals.chain([mask]).any(|it| program.summaries.sources(it).has(Sources::VOTE))
}
