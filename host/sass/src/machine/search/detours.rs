//! The runs that are made once reversing decisions yields no more: long loops, forced branches, and variations of a run.

use std::cmp::Reverse;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Parent, Search};
use crate::facts::flow::{BlockId, Flow, LoopId};
use crate::limits;
use crate::machine::input::{Input, Scenario};
use crate::machine::launch::volume;
use crate::machine::run::{Ending, Goal, Record};
use crate::machine::{Pass, late};
use crate::undecided::Undecided;

/// A run's [contention](crate::machine::run::Trace::contention), and its steps.
type Rank = (u32, Reverse<u64>);

/// What the runs so far offer to start from.
#[derive(Default)]
pub(super) struct Footholds {
    /// For each branch, the steps and the scenario of the cheapest run that came to it and finished.
    branches: FxHashMap<BlockId, (u64, Scenario)>,
    /// For each loop whose count is made up, its rounds in the run where it had the most, and the decision that ended it.
    loops: FxHashMap<LoopId, (u32, Rc<Parent>, usize)>,
    /// The cheapest of the runs that finished with the most contention.
    busiest: Option<(Rank, Rc<Parent>)>,
}

impl Footholds {
    /// Notes a run that finished.
    pub(super) fn add_branches(&mut self, record: &Record, scenario: &Scenario) {
        for &(from, _) in record.trace.edges.keys() {
            if self.branches.get(&from).is_none_or(|&(steps, _)| record.steps < steps) {
                self.branches.insert(from, (record.steps, scenario.clone()));
            }
        }
    }

    /// Likewise.
    pub(super) fn add_loops(&mut self, flow: &Flow, parent: &Rc<Parent>) {
        for (position, decision) in parent.decisions.iter().enumerate() {
            if let Goal::Branch { block, trips, .. } = decision.goal
                && let Some(around) =
                    flow.blocks[block].innermost_loop.filter(|&it| flow.leaves(block, it))
                && self.loops.get(&around).is_none_or(|&(rounds, ..)| trips >= rounds)
            {
                self.loops.insert(around, (trips + 1, Rc::clone(parent), position));
            }
        }
    }

    /// Likewise.
    pub(super) fn add_contention(&mut self, contention: u32, steps: u64, parent: &Rc<Parent>) {
        let rank = (contention, Reverse(steps));
        if self.busiest.as_ref().is_none_or(|&(best, _)| rank > best) {
            self.busiest = Some((rank, Rc::clone(parent)));
        }
    }

    /// The most rounds of any loop whose count is made up.
    pub(super) fn longest_loop(&self) -> Option<u32> {
        self.loops.values().map(|&(rounds, ..)| rounds).max()
    }
}

impl Search<'_> {
    /// No branch tells which block has an odd entry in a table of lengths, so they are run in turn, the last one first.
    pub(super) fn try_other_blocks(&mut self) {
        let Some(grid) = self.setup.subject.launch.grid.filter(|_| self.has_block_picks) else {
            return;
        };
        let [x, y, z] = [0, 1, 2].map(|axis| (grid[axis] / self.survey.shape.cluster[axis]).max(1));
        let count = volume([x, y, z]);
        let end = self.survey.steps + limits::OTHER_BLOCKS_STEPS;
        for (done, rank) in (1..).zip([count - 1].into_iter().chain(1..count - 1)) {
            if self.is_settled() || self.survey.steps > end {
                self.survey.sampled_clusters = Some(done);
                return;
            }
            let place = (0..).map(Input::Cluster).zip([rank % x, rank / x % y, rank / x / y]);
            self.try_seed(Scenario::default().with(place));
        }
    }

    /// A scenario that forces its way out of a loop which no input shortens, so that the accesses after it are watched too.
    /// Warps without roles all leave it in the same round.
    pub(super) fn leave_early(&self, scenario: &Scenario, branch: BlockId) -> Option<Scenario> {
        let program = self.setup.slice.program;
        let may_leave = self.setup.pass.is_for_races_in_block()
            && self.setup.criteria.is_plain(program)
            && scenario.forced.is_empty();
        let edge = (branch, program.flow.way_out(branch).filter(|_| may_leave)?);
        Some(scenario.forcing(edge))
    }

    /// A race may take both a size that gives several threads work, and a way round a sync. The search tries each way
    /// once, mostly with little work, so those ways are tried again from the run that had the most.
    pub(super) fn vary_busiest_run(&mut self) {
        let end = self.survey.steps + limits::BUSY_STEPS;
        let mut varied: Option<Rc<Parent>> = None;
        while let Some((_, parent)) = self.footholds.busiest.clone()
            && varied.replace(Rc::clone(&parent)).is_none_or(|it| !Rc::ptr_eq(&it, &parent))
        {
            self.try_uneven_schedules(&parent.scenario);
            let goals: FxHashSet<_> = parent.decisions.iter().map(|it| it.goal).collect();
            for (position, decision) in parent.decisions.iter().enumerate() {
                if self.is_settled()
                    || self.survey.steps > end
                    || !self.survey.sightings.races.is_empty()
                {
                    return;
                }
                if self.setup.is_about_order(decision.goal)
                    && !goals.contains(&decision.goal.opposite())
                    && let Some(solution) = self.flip(&parent, position).filter(|it| it.is_sure)
                {
                    self.try_scenario(parent.scenario.with(solution.changes));
                }
            }
        }
    }

    /// A race may only come of a size that is too large for an array. Then a run with a smaller one gives it an alibi.
    pub(super) fn seek_alibis(&mut self) {
        let sightings = self.survey.sightings.races.iter().filter(|it| it.may_come_of_sizes());
        let racy = sightings.map(|it| &it.scenario).dedup();
        for scenario in racy.flat_map(Scenario::shrunk).take(limits::ALIBI_RUNS).collect_vec() {
            if !self.survey.sightings.races.is_empty() {
                self.try_scenario(scenario);
            }
        }
    }

    /// Where blocks wait for each other, gives each the indices of the others' rows. The search seldom finds such data.
    pub(super) fn try_spread_data(&mut self) {
        let subject = self.setup.subject;
        if subject.waits_for_blocks() && !subject.arguments.are_all_given {
            *self.steps_left = limits::SPREAD_STEPS;
            if !self.is_settled() && self.survey.sightings.races.is_empty() {
                self.try_seed(Scenario::spread_seed(self.survey.shape));
            }
        }
    }

    /// Runs each loop that has a [late test](late) for as many rounds as that takes.
    pub(super) fn run_late_rounds(&mut self) {
        let program = self.setup.slice.program;
        let is_for_hangs = self.setup.pass == Pass::Hangs;
        let mut tested = late::rounds_needed(&self.setup.slice);
        let mut wanted = late::rounds_to_wrap(&self.setup.slice);
        if !is_for_hangs {
            wanted.extend(tested.drain());
            wanted.retain(|it, rounds| {
                *rounds <= limits::WATCHED_TRIPS.1 && self.setup.repeats_syncs(*it)
            });
        }
        // A sync that no run came to may lie behind a test that was not understood, such as `round % 100 == 99`.
        let open = self
            .survey
            .coverage
            .open_sync(self.setup)
            .filter(|_| is_for_hangs)
            .map(|it| program.block_of(it));
        let around = open.into_iter().flat_map(|it| program.flow.loops_around(it));
        wanted.extend(around.map(|it| (it, limits::LONG_ROUNDS)));
        for (of_loop, needed) in tested.iter().chain(&wanted).map(|(&a, &b)| (a, b)).sorted() {
            let is_short = |search: &Self| {
                search.footholds.loops.get(&of_loop).is_some_and(|it| it.0 < needed)
            };
            if self.is_settled() || !is_short(self) {
                continue;
            }
            // The first change may only fill the round that was begun, so it is the second that gives the size of a round.
            let Some(scenario) = self.lengthen(of_loop, 1) else { continue };
            self.try_scenario(scenario);
            let longer = self.lengthen(of_loop, needed + 1);
            if let Some(longer) = longer.filter(|_| needed <= limits::LATE_ROUNDS) {
                *self.steps_left = limits::LONG_RUN_STEPS.max(*self.steps_left);
                self.try_scenario(longer.for_rounds(2 * needed + limits::MADE_UP_TRIPS));
            }
            let is_required = tested.get(&of_loop) == Some(&needed);
            if is_required
                && is_short(self)
                && self.survey.stall.is_none()
                && self.suspects.is_empty()
            {
                let header = program.flow.loops[of_loop].header;
                let reason = format!(
                    "a test in this loop turns only in round {needed}, which no run got to: give a size that does with --arg"
                );
                let undecided = Undecided::at(program.flow.blocks[header].code.start, reason);
                self.survey.undecided.get_or_insert(undecided);
            }
        }
    }

    /// A scenario that gives a loop more rounds than it has had, by repeating the change that gives it one more.
    fn lengthen(&mut self, of_loop: LoopId, rounds: u32) -> Option<Scenario> {
        let (_, parent, position) = self.footholds.loops.get(&of_loop)?.clone();
        let repeated = self.flip(&parent, position)?.changes.into_iter().map(|(input, new)| {
            let old = i64::from(parent.scenario.value(input));
            Some((input, u32::try_from(old + (i64::from(new) - old) * i64::from(rounds)).ok()?))
        });
        Some(parent.scenario.with(repeated.collect::<Option<Vec<_>>>()?))
    }

    /// Takes threads to the syncs that no input was found for, by forcing one branch after another.
    ///
    /// No real launch need go that way, so a stall there proves nothing, and leaves its syncs undecided. But a sync that
    /// is passed on the way to the kernel's end has been seen to work.
    pub(super) fn force_branches(&mut self) {
        if self.survey.coverage.leaves_syncs_to_other_launches(self.setup) {
            return;
        }
        let mut tried = Vec::new();
        while *self.steps_left > 0 && self.survey.stall.is_none() && !self.survey.is_unfit {
            let edges = self.survey.coverage.frontier(self.setup).into_iter();
            let mut edges = edges.filter(|edge| !tried.contains(edge));
            let Some((edge, (_, from))) =
                edges.find_map(|edge| Some((edge, self.footholds.branches.get(&edge.0)?)))
            else {
                return;
            };
            tried.push(edge);
            let scenario = from.forcing(edge);
            let record = self.run(&scenario);
            if matches!(record.ending, Ending::Finished) {
                self.judge_forced(&record);
                self.footholds.add_branches(&record, &scenario);
            }
        }
    }
}
