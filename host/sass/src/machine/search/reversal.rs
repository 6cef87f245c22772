//! Which decision of the runs so far to reverse next, and the scenario that does so.

use std::collections::VecDeque;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::solve::Solution;
use super::{Parent, Search};
use crate::facts::flow::BlockId;
use crate::limits;
use crate::machine::Pass;
use crate::machine::input::{Input, Scenario};
use crate::machine::run::{Decision, Goal};

impl Search<'_> {
    /// Queues the decisions of a run whose other outcomes have not been seen.
    pub(super) fn queue_decisions(&mut self, parent: &Rc<Parent>, has_finished: bool) {
        for (position, decision) in parent.decisions.iter().enumerate() {
            let queue = match decision.goal {
                _ if self.met.contains(&decision.goal.opposite()) => continue,
                Goal::Branch { trips: 0, .. } => 0,
                Goal::Sequel { .. } => 1,
                Goal::Branch { trips, .. } if trips <= (2 * self.stages).max(2) => 1,
                Goal::Branch { .. } => {
                    self.reserve.push_back((Rc::clone(parent), position));
                    continue;
                }
                Goal::Choice { .. }
                | Goal::Split { truth: false, .. }
                | Goal::Count { truth: false, .. }
                | Goal::Entry { truth: false, .. } => 0,
                _ => continue,
            };
            self.queues[if has_finished { queue } else { 2 }]
                .push_back((Rc::clone(parent), position));
        }
    }

    pub(super) fn reverse_decisions(&mut self) {
        while !self.is_settled()
            && !self.is_stale()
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
            // Lengthening a loop yields another such decision every time, so those come last.
            let is_wanted = |(parent, position): &(Rc<Parent>, usize)| {
                self.is_wanted(parent.decisions[*position].goal)
            };
            let index = self.reserve.iter().position(is_wanted).unwrap_or_default();
            self.reserve.remove(index).filter(|_| is_open)
        })
    }

    /// Whether the opposite of a goal may lead to an open sync.
    fn is_wanted(&self, goal: Goal) -> bool {
        matches!(goal, Goal::Branch { block, trips: 0..=2, .. } if self.wanted.contains(&block))
    }

    fn reverse(&mut self, parent: &Rc<Parent>, position: usize) {
        let goal = parent.decisions[position].goal.opposite();
        let is_wanted = self.is_wanted(goal);
        let most =
            if is_wanted && self.is_thorough { limits::WANTED_ATTEMPTS } else { limits::ATTEMPTS };
        let attempts = self.attempts.entry((goal, self.is_thorough)).or_default();
        if self.met.contains(&goal) || !is_wanted && !self.setup.can_change_order(goal) {
            return;
        }
        if *attempts >= most {
            self.reserve
                .extend((is_wanted && !self.is_thorough).then(|| (Rc::clone(parent), position)));
            return;
        }
        let is_first = *attempts == 0;
        let solution = self.flip(parent, position);
        let is_spent = solution.is_some() || self.is_thorough || !self.setup.is_about_order(goal);
        *self.attempts.entry((goal, self.is_thorough)).or_default() += u32::from(is_spent);
        if !self.is_thorough && solution.as_ref().is_none_or(|solution| !solution.is_sure) {
            self.reserve.push_back((Rc::clone(parent), position));
        }
        // A change that undoes an earlier decision is worth one run, and most such goals cannot be met.
        let Some(solution) = solution.filter(|solution| solution.is_sure || is_first) else {
            return;
        };
        if is_wanted && !solution.is_sure {
            self.repair(parent, position, solution.changes);
        } else {
            self.try_scenario(parent.scenario.with(solution.changes));
        }
    }

    /// Tries `changes` that reverse a decision and undo an earlier one, and then puts that one right by other inputs. A second
    /// block, for example, has work only if a size grows too.
    fn repair(&mut self, parent: &Parent, position: usize, mut changes: Vec<(Input, u32)>) {
        let path: FxHashSet<_> = parent.decisions[..position].iter().map(|it| it.goal).collect();
        let strays = |it: &Decision| {
            matches!(it.goal, Goal::Branch { .. })
                && !path.contains(&it.goal)
                && path.contains(&it.goal.opposite())
        };
        for repairs in 0.. {
            let Some(run) = self.explore(parent.scenario.with(changes.iter().copied())) else {
                return;
            };
            let is_over = repairs == limits::REPAIRS
                || self.met.contains(&parent.decisions[position].goal.opposite())
                || self.is_settled();
            let stray = run.decisions.iter().position(strays).filter(|_| !is_over);
            let Some(solution) = stray.and_then(|it| self.flip_without(&run, it, &changes)) else {
                return;
            };
            changes.extend(solution.changes);
        }
    }

    pub(super) fn flip(&mut self, parent: &Parent, position: usize) -> Option<Solution> {
        self.flip_without(parent, position, &[])
    }

    fn flip_without(
        &mut self,
        parent: &Parent,
        position: usize,
        fixed: &[(Input, u32)],
    ) -> Option<Solution> {
        let earlier = parent.decisions[..position]
            .iter()
            .positions(|it| matches!(it.goal, Goal::Branch { .. }));
        let arguments = &self.setup.subject.arguments;
        let is_high_word = |input| match input {
            Input::Argument(offset) => arguments.high_words.contains(&offset),
            _ => matches!(input, Input::HighWord(_)),
        };
        let most_work = *self.steps_left / limits::ATTEMPT_SHARE;
        let solution = parent.solver.flip(
            position,
            &earlier.collect_vec(),
            self.is_thorough,
            most_work,
            is_high_word,
            fixed,
        );
        self.spend(parent.solver.work.take());
        solution
    }

    /// A scenario in which the loop that `branch` leaves ends as early as can be.
    pub(super) fn shorten(&mut self, parent: &Parent, branch: BlockId) -> Option<Scenario> {
        let is_test =
            |it: &Decision| matches!(it.goal, Goal::Branch { block, .. } if block == branch);
        let positions = parent.decisions.iter().positions(is_test).collect_vec();
        // It leaves most of the steps to the other seeds, which may not enter the loop at all.
        let reserve = *self.steps_left - *self.steps_left / 4;
        let best = positions.chunks(2).find_map(|pair| {
            (*self.steps_left >= reserve).then_some(())?;
            let solutions = pair.iter().filter_map(|&position| self.flip(parent, position));
            solutions.max_by_key(|solution| solution.is_sure)
        });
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
        let most = limits::ATTEMPTS.pow(if self.setup.pass == Pass::Hangs { 2 } else { 1 });
        (*attempts <= most).then(|| parent.scenario.with(best.changes))
    }
}
