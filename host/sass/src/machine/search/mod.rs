//! Chooses the scenarios to run in one shape.
//!
//! This is generational search (Godefroid, Levin and Molnar, NDSS 2008): each run yields a scenario for each
//! of its decisions whose other outcome has not been seen. So every branch is tried both ways, and every loop
//! for 0, 1 and more rounds, up to twice the stages of the kernel's pipeline.

mod blame;
mod coverage;
mod judge;
mod reach;
mod solve;

use std::collections::VecDeque;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use coverage::Coverage;
use judge::Suspect;
use solve::{Solution, Solver};

use super::fault::{Misuse, Stall};
use super::input::{Input, Scenario};
use super::launch::Shape;
use super::run::{self, Decision, Ending, Goal, Record};
use super::{Evidence, Setup};
use crate::facts::flow::BlockId;
use crate::limits;
use crate::undecided::Undecided;

/// What the runs in one shape showed.
#[derive(Debug)]
pub(super) struct Survey {
    pub shape: Shape,
    pub stall: Option<(Stall, Evidence)>,
    pub misuses: Vec<(Misuse, Evidence)>,
    /// Whether some run neither stalled nor was void.
    pub may_finish: bool,
    /// Whether the cluster is too small for the kernel.
    pub is_unfit: bool,
    /// Whether a stall was put down to fields of a structure that do not fit each other.
    pub needs_fitting_fields: bool,
    /// Whether a sync was left out as it lies in a [dead arm](Coverage::drop_dead_arms).
    pub has_dead_arms: bool,
    pub coverage: Coverage,
    pub undecided: Option<Undecided>,
    /// The scenario of the stall, or else of a run that may have been one.
    pub trouble: Option<Scenario>,
}

/// A run that has been made, for as long as scenarios are still to be made from it.
struct Parent {
    scenario: Scenario,
    solver: Solver,
    decisions: Vec<Decision>,
}

struct Search<'a> {
    setup: &'a Setup<'a>,
    steps_left: &'a mut u64,
    survey: Survey,
    /// By the runs that finished.
    met: FxHashSet<Goal>,
    attempts: FxHashMap<(Goal, bool), u32>,
    tried: FxHashSet<Scenario>,
    /// Decisions to reverse. Those of runs that finished come first, and of those the ones that lead
    /// somewhere new before the ones that only change a loop's count.
    queues: [VecDeque<(Rc<Parent>, usize)>; 3],
    /// Those that make a loop longer still, or that no single input reverses. They are kept for what the others leave unexplained.
    reserve: VecDeque<(Rc<Parent>, usize)>,
    /// Whether those are being tried, and with them changes to several inputs at once.
    is_thorough: bool,
    stages: u32,
    /// Of the runs that finished with no misuse.
    flawless: Coverage,
    /// The stalls that the runs which finished have not [surpassed](Coverage::surpasses).
    suspects: Vec<Suspect>,
    /// The runs that finished, each with the inputs that played a part in it.
    finished: Vec<(Scenario, Vec<Input>)>,
}

/// `trouble` is that of another shape. It is run first, so that this one does not seem better for want of steps.
pub(super) fn survey(
    setup: &Setup<'_>,
    shape: Shape,
    trouble: Option<Scenario>,
    steps_left: &mut u64,
) -> Survey {
    let (stall, misuses, may_finish, is_unfit, needs_fitting_fields, undecided) =
        Default::default();
    let survey = Survey {
        shape,
        stall,
        misuses,
        may_finish,
        is_unfit,
        needs_fitting_fields,
        has_dead_arms: false,
        coverage: Coverage::new(setup, shape),
        undecided,
        trouble: None,
    };
    let (met, attempts, tried, queues, reserve, is_thorough, stages, suspects, finished) =
        Default::default();
    let mut search = Search {
        setup,
        steps_left,
        survey,
        flawless: Coverage::new(setup, shape),
        met,
        attempts,
        tried,
        queues,
        reserve,
        is_thorough,
        stages,
        suspects,
        finished,
    };
    for seed in trouble.into_iter().chain(Scenario::seeds(setup.arguments)) {
        if !search.is_settled() {
            search.try_scenario(seed);
        }
    }
    if setup.is_brief {
        search.try_while_open(Scenario::sparse_seeds());
    }
    search.reverse_decisions();
    search.try_while_open(Scenario::full_seeds(shape));
    search.reverse_decisions();
    search.conclude()
}

impl Search<'_> {
    /// Whether more runs could not change the verdict.
    fn is_settled(&self) -> bool {
        *self.steps_left == 0
            || self.survey.is_unfit
            || self.survey.stall.is_some()
            || self.survey.coverage.has_only_run
            || self.suspects.len() >= limits::STALLS
    }

    fn try_while_open(&mut self, seeds: impl Iterator<Item = Scenario>) {
        for seed in seeds {
            if !self.is_settled() && self.survey.coverage.open_sync(self.setup).is_some() {
                self.try_scenario(seed);
            }
        }
    }

    fn reverse_decisions(&mut self) {
        while !self.is_settled()
            && let Some((parent, position)) = self.next_decision()
        {
            self.reverse(&parent, position);
        }
    }

    fn next_decision(&mut self) -> Option<(Rc<Parent>, usize)> {
        self.is_thorough = false;
        self.queues.iter_mut().find_map(VecDeque::pop_front).or_else(|| {
            let is_open =
                !self.suspects.is_empty() || self.survey.coverage.open_sync(self.setup).is_some();
            self.is_thorough = true;
            self.reserve.pop_front().filter(|_| is_open)
        })
    }

    fn reverse(&mut self, parent: &Rc<Parent>, position: usize) {
        let goal = parent.decisions[position].goal.opposite();
        let attempts = self.attempts.entry((goal, self.is_thorough)).or_default();
        if self.met.contains(&goal) || *attempts >= limits::ATTEMPTS {
            return;
        }
        *attempts += 1;
        let is_first = *attempts == 1;
        let solution = self.flip(parent, position);
        if !self.is_thorough && solution.as_ref().is_none_or(|solution| !solution.is_sure) {
            self.reserve.push_back((Rc::clone(parent), position));
        }
        // A change that undoes an earlier decision is worth one run, and most such goals cannot be met.
        if let Some(solution) = solution.filter(|solution| solution.is_sure || is_first) {
            self.try_scenario(parent.scenario.with(solution.changes));
        }
    }

    fn flip(&mut self, parent: &Parent, position: usize) -> Option<Solution> {
        let earlier = parent.decisions[..position]
            .iter()
            .positions(|it| matches!(it.goal, Goal::Branch { .. }));
        let solution = parent.solver.flip(position, &earlier.collect_vec(), self.is_thorough);
        *self.steps_left = self.steps_left.saturating_sub(parent.solver.work.take());
        solution
    }

    fn try_scenario(&mut self, scenario: Scenario) {
        if !self.tried.insert(scenario.clone()) {
            return;
        }
        let most_steps =
            if self.setup.arguments.are_all_given { u64::MAX } else { limits::RUN_STEPS };
        let record =
            run::run(self.setup, self.survey.shape, &scenario, most_steps.min(*self.steps_left));
        *self.steps_left = self.steps_left.saturating_sub(record.steps);
        self.survey.coverage.add(&record, self.setup);
        if self.setup.is_brief && matches!(record.ending, Ending::Finished) {
            let is_open = self.survey.coverage.open_sync(self.setup).is_some();
            let most = if is_open { limits::PLAIN_STEPS.1 } else { limits::PLAIN_STEPS.0 };
            *self.steps_left = most.min(*self.steps_left);
        }
        self.judge(&record, &scenario);

        let Record { trace, terms, ending, .. } = record;
        let has_finished = matches!(ending, Ending::Finished);
        self.met.extend(trace.goals.into_iter().filter(|_| has_finished));
        self.stages = self.stages.max(trace.stages);
        let solver =
            Solver::new(&terms, &trace.decisions.iter().map(|it| it.condition).collect_vec());
        let parent = Rc::new(Parent { scenario, solver, decisions: trace.decisions });
        if let Some(shorter) = trace.runaway.and_then(|branch| self.shorten(&parent, branch)) {
            return self.try_scenario(shorter);
        }
        for (position, decision) in parent.decisions.iter().enumerate() {
            let queue = match decision.goal {
                _ if self.met.contains(&decision.goal.opposite()) => continue,
                Goal::Branch { trips: 0, .. } => 0,
                Goal::Branch { trips, .. } if trips <= (2 * self.stages).max(2) => 1,
                Goal::Branch { .. } => {
                    self.reserve.push_back((Rc::clone(&parent), position));
                    continue;
                }
                Goal::Count { truth: false, .. } | Goal::Entry { truth: false, .. } => 0,
                _ => continue,
            };
            self.queues[if has_finished { queue } else { 2 }]
                .push_back((Rc::clone(&parent), position));
        }
    }

    /// A scenario in which the loop that `branch` leaves ends after a round or two.
    fn shorten(&mut self, parent: &Parent, branch: BlockId) -> Option<Scenario> {
        let is_early_test = |it: &Decision| matches!(it.goal, Goal::Branch { block, trips: 0..=1, .. } if block == branch);
        let positions = parent.decisions.iter().positions(is_early_test);
        let solutions: Vec<_> =
            positions.filter_map(|position| self.flip(parent, position)).collect();
        let best = solutions.into_iter().max_by_key(|solution| solution.is_sure);
        // A shorter run stands for this one only if it goes the same way.
        self.survey.may_finish |= best.as_ref().is_none_or(|best| !best.is_sure);
        let Some(best) = best else {
            self.give_up_on_endless_wait(branch, &parent.scenario);
            return None;
        };
        // Inputs that only trade one long loop for another are given up.
        let goal =
            Goal::Branch { block: branch, trips: u32::MAX, is_last_lane: false, truth: false };
        let attempts = self.attempts.entry((goal, false)).or_default();
        *attempts += 1;
        (*attempts <= limits::ATTEMPTS * limits::ATTEMPTS)
            .then(|| parent.scenario.with(best.changes))
    }
}
