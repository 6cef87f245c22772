//! What the ending of a run says about the kernel.

use itertools::Itertools;

use super::{Search, Survey, blame};
use crate::facts::flow::BlockId;
use crate::facts::values::EventId;
use crate::limits;
use crate::machine::fault::{Misuse, Stall};
use crate::machine::input::{Input, Scenario};
use crate::machine::run::{Ending, Record};
use crate::machine::term::Taint;
use crate::machine::{Evidence, Pass, Setup, Shape};
use crate::undecided::Undecided;

/// A run that stalled.
pub(super) struct Suspect {
    stall: Stall,
    misuses: Vec<Misuse>,
    evidence: Evidence,
    /// The syncs that it ran.
    syncs: Vec<EventId>,
    /// The rounds that its loops were allowed, if it took a long one.
    most_trips: Option<u32>,
}

impl Search<'_> {
    pub(super) fn judge(&mut self, record: &Record, scenario: &Scenario) {
        let (shape, chosen) = (self.survey.shape, scenario.departures_from_seed());
        if self.setup.pass != Pass::Hangs {
            let evidence = || {
                let mut evidence = evidence(self.setup, shape, record, &chosen);
                evidence.has_given_values &= scenario.forced.is_empty();
                evidence
            };
            self.survey.sightings.add(self.setup, record, scenario, evidence);
        }
        // A loop that is left by force may leave the syncs after it out of step.
        if !scenario.forced.is_empty() {
            return;
        }
        let is_vetted =
            self.setup.pass == Pass::Races && self.setup.subject.vetted.suited == Some(shape);
        match &record.ending {
            // In any other shape, a block may stall only because that shape is wrong.
            Ending::Stalled(stall)
                if self.setup.pass != Pass::Hangs && !stall.is_between_blocks() && !is_vetted => {}
            Ending::Stalled(_) => {
                self.suspects.extend(self.suspect(record, &chosen, scenario.most_trips));
            }
            Ending::Lost(undecided) => {
                _ = self.survey.undecided.get_or_insert_with(|| undecided.clone());
            }
            Ending::Finished | Ending::Killed => {
                self.survey.may_finish = true;
                if !record.misuses.is_empty() {
                    self.note_misuses(
                        &record.misuses,
                        &evidence(self.setup, shape, record, &chosen),
                    );
                }
            }
            Ending::Cut => {
                self.survey.may_finish |= record.trace.runaway.is_none();
                // No made-up count explains its length, so it may be a hang that never repeats itself exactly.
                let is_too_long =
                    record.steps > limits::RUN_STEPS || record.terms.size > limits::TERMS;
                if record.trace.runaway.is_none() && is_too_long {
                    let reason = "a run of it did not end in the steps that it is given: give smaller arguments with --arg";
                    self.survey.undecided.get_or_insert_with(|| Undecided::everywhere(reason));
                }
            }
            // Once a run has finished in this shape, it is the made-up inputs that name a block which is not there.
            Ending::Unfit => self.survey.is_unfit |= self.finished.is_empty(),
            Ending::Void => {}
        }
        if let Some((_, empty)) = &self.survey.stall_without_work {
            self.suspects.retain(|it| !blame::is_as_empty(&it.evidence, empty));
        }
        let coverage = &self.survey.coverage;
        let surpassed =
            self.suspects.iter().position(|it| coverage.surpasses(&it.stall, &it.syncs));
        if let Some(index) = surpassed.filter(|_| self.survey.stall.is_none()) {
            let suspect = self.suspects.remove(index);
            let suspect = self.minimise(suspect);
            self.accept(suspect);
        }
        self.survey.has_unsized_copy |= record.trace.has_unsized_copy;
        self.survey.has_descending_offsets |= record.trace.has_descending_offsets;
    }

    /// A run that had branches forced, and finished.
    pub(super) fn judge_forced(&mut self, record: &Record) {
        if record.misuses.is_empty() {
            self.survey.coverage.add(record, self.setup);
            self.survey.has_forced_runs = true;
        } else if !record.trace.has_forced_part_of_block
            && self.setup.criteria.is_plain(self.setup.slice.program)
        {
            // Without roles, a branch that the whole block takes alike cannot be why its threads disagree.
            self.survey.coverage.add_roles(record);
            self.note_misuses(
                &record.misuses,
                &evidence(self.setup, self.survey.shape, record, &[]),
            );
        }
    }

    /// A loop that waits, and that no input shortens, may be the hang itself. One whose rounds get through a spin of
    /// their own is only a long pipeline.
    pub(super) fn give_up_on_endless_wait(&mut self, branch: BlockId, scenario: &Scenario) {
        let (program, criteria) = (self.setup.slice.program, &self.setup.criteria);
        let runaway = program.flow.blocks[branch].innermost_loop;
        let waits = criteria.syncs.iter().chain(&criteria.polls).map(|&id| program.event(id));
        let waits = waits.filter(|event| {
            (event.access().is_some() || event.kind.is_mbarrier_test())
                && runaway.is_some_and(|it| program.flow.is_inside(event.block, it))
        });
        let (own, inner): (Vec<_>, Vec<_>) =
            waits.partition(|event| program.flow.blocks[event.block].innermost_loop == runaway);
        if let (Some(wait), []) = (own.first(), &inner[..]) {
            let reason =
                "a loop round this sync did not end, and no argument was found that ends it";
            self.survey.undecided.get_or_insert(Undecided::at(wait.instruction, reason));
            self.survey.trouble.get_or_insert_with(|| scenario.clone());
        }
    }

    /// The same stall, with as few values as can be that differ from those of the nearest run that finished.
    fn minimise(&mut self, suspect: Suspect) -> Suspect {
        let values = &suspect.evidence.values;
        let distance = |(scenario, inputs): &&(Scenario, Vec<Input>)| {
            let differing = values.iter().filter(|&&(input, value)| scenario.value(input) != value);
            let is_beyond_fields =
                differing.clone().any(|&(input, _)| !self.setup.subject.arguments.is_field(input));
            let unused = values.iter().filter(|(input, _)| !inputs.contains(input)).count();
            (is_beyond_fields, 2 * differing.count() + unused)
        };
        let nearest = self.finished.iter().min_by_key(distance);
        let minimal = nearest.and_then(|(finished, _)| {
            blame::minimise(self.setup, self.survey.shape, values, finished, self.steps_left)
        });
        minimal.and_then(|(record, needed)| self.suspect(&record, &needed, None)).unwrap_or(suspect)
    }

    fn accept(&mut self, Suspect { stall, misuses, evidence, most_trips, .. }: Suspect) {
        if is_modelled(&evidence) {
            self.note_misuses(&misuses, &evidence);
            let mut trouble = Scenario::default().with(evidence.values.iter().copied());
            trouble.most_trips = most_trips;
            self.survey.trouble = Some(trouble);
            // The host may never launch an empty problem, so the search goes on for a stall that it does meet.
            if blame::is_empty(self.setup, &evidence) {
                self.survey.stall_without_work.get_or_insert((stall, evidence));
            } else {
                self.survey.stall = Some((stall, evidence));
            }
        } else {
            let instruction = self.setup.slice.program.event(stall.waiters[0].event).instruction;
            let reason = "whether this wait ends depends on the result of an instruction that is not modelled";
            self.survey.undecided.get_or_insert(Undecided::at(instruction, reason));
        }
    }

    fn note_misuses(&mut self, misuses: &[Misuse], evidence: &Evidence) {
        for misuse in misuses.iter().filter(|_| is_modelled(evidence)) {
            if !self.survey.misuses.iter().any(|(known, _)| known.is_like(&misuse.kind)) {
                self.survey.misuses.push((misuse.clone(), evidence.clone()));
            }
        }
    }

    fn suspect(
        &self,
        record: &Record,
        decisive: &[Input],
        most_trips: Option<u32>,
    ) -> Option<Suspect> {
        let Ending::Stalled(stall) = &record.ending else { return None };
        let syncs = self.setup.criteria.syncs.iter().filter(|&&id| record.trace.events[id] != 0);
        Some(Suspect {
            stall: stall.clone(),
            misuses: record.misuses.clone(),
            evidence: evidence(self.setup, self.survey.shape, record, decisive),
            most_trips,
            syncs: syncs.map(|&id| self.setup.first_try(id)).collect(),
        })
    }

    pub(super) fn conclude(mut self) -> Survey {
        // Nothing got past these waits. The run that got furthest tells the most.
        let furthest =
            std::mem::take(&mut self.suspects).into_iter().rev().max_by_key(|it| it.syncs.len());
        if let Some(suspect) = furthest.filter(|_| self.survey.stall.is_none()) {
            let suspect = self.minimise(suspect);
            self.accept(suspect);
        }
        let mut survey = Survey { longest_loop: self.footholds.longest_loop(), ..self.survey };
        survey.stall = survey.stall.or_else(|| survey.stall_without_work.take());
        survey.may_finish |= *self.steps_left == 0;
        survey.has_dead_arms = survey.coverage.drop_dead_arms(self.setup, *self.steps_left > 0);
        if survey.stall.is_none()
            && !survey.misuses.iter().any(|(misuse, _)| misuse.kind.is_fatal())
        {
            survey.undecided = survey
                .undecided
                .or_else(|| survey.coverage.undecided(self.setup, *self.steps_left == 0));
        }
        survey
    }
}

fn is_modelled(evidence: &Evidence) -> bool {
    !evidence.values.iter().any(|(input, _)| matches!(input, Input::Unmodelled(_)))
}

fn evidence(setup: &Setup<'_>, shape: Shape, record: &Record, decisive: &[Input]) -> Evidence {
    let inputs = record.terms.inputs(record.trace.influences.iter().copied()).collect_vec();
    let mut values = inputs.iter().map(|&(input, word)| (input, word.number)).collect_vec();
    values.sort_by_key(|(input, _)| !decisive.contains(input));
    let decisive = values.iter().filter(|(input, _)| decisive.contains(input)).count();
    let (launch, arguments) = (setup.subject.launch, &setup.subject.arguments);
    let is_given = |input| matches!(input, Input::Cluster(_)) && launch.grid.is_some();
    // With a whole launch, bulk data may be whatever it is, as long as no value of it was picked for the fault.
    let is_of_launch = match arguments.are_all_given {
        true => {
            inputs.iter().all(|&(input, word)| word.taint == Taint::Data || is_given(input))
                && values[..decisive].iter().all(|&(input, _)| is_given(input))
        }
        false => values.iter().all(|&(input, _)| is_given(input)),
    };
    let (schedule, has_unsized_copy) = (record.schedule, record.trace.has_unsized_copy);
    Evidence { shape, schedule, values, decisive, has_given_values: is_of_launch, has_unsized_copy }
}
