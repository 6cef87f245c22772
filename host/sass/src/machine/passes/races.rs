//! The search for races within a block or a cluster, and for uses of global memory before `griddepcontrol.wait`.

use itertools::Itertools;

use super::hangs::Working;
use super::shapes::{ShapeSearch, likeliest_first};
use crate::facts::values::{EventId, EventKind, Mbarrier, Space};
use crate::limits;
use crate::machine::gate::Criteria;
use crate::machine::race::Lack;
use crate::machine::search::{Sightings, Survey};
use crate::machine::{Deadlock, Outcome, Pass, Setup, Shape, Subject};
use crate::undecided::Undecided;
use crate::wording::counted;

pub(crate) fn examine(subject: &Subject<'_>, working: Option<&Working>) -> Outcome {
    let watched = watched(subject);
    if watched.is_empty() {
        return Outcome::default();
    }
    let mut shapes = match working.map_or_else(|| subject.shapes(), |it| Ok(vec![it.shape])) {
        Ok(shapes) => shapes,
        Err(undecided) => return Outcome::undecided(undecided),
    };
    // Where a row is the likeliest block and its syncs work, the size of the arrays is no reason to try rows and columns.
    let is_row = |shape: &Shape| shape.block[0] == shape.threads();
    if is_row(&shapes[0]) {
        shapes.retain(is_row);
    }
    let setup = Setup::new(subject, Pass::Races, Criteria::watching(subject, watched.clone()));
    let mut search = ShapeSearch { setup: &setup, steps_left: limits::RACE_STEPS };
    let hints = working.map_or(&[][..], |it| &it.scenarios);
    let mut survey = search.survey_best(&shapes, likeliest_first(shapes.iter().copied())[0], hints);
    // The syncs may work in a block that is too large for the shared variables.
    let [_, overflowing] = &survey.sightings.fullest;
    if overflowing.is_some()
        && survey.sightings.races.is_empty()
        && working.is_some_and(|it| it.shape.is_block_guessed)
    {
        shapes = subject.shapes().unwrap_or(shapes);
        shapes.retain(|it| it.cluster == survey.shape.cluster);
        survey = search.survey_best(&shapes, survey.shape, hints);
    }

    if !survey.sightings.overwrites.is_empty() {
        // Few stores meet, so only now are their values worth computing.
        let mut criteria = Criteria::watching(subject, watched);
        criteria.others.extend(&survey.sightings.overwrites);
        let setup = Setup::new(subject, Pass::Races, criteria);
        let mut search = ShapeSearch { setup: &setup, steps_left: search.steps_left };
        let hints = &survey.sightings.overwriting;
        if hints.iter().any(|scenario| search.has_race(survey.shape, scenario)) {
            let confirmed = search.survey_best(&shapes, survey.shape, hints).sightings.races;
            survey.sightings.races.extend(confirmed);
        }
    }
    let mut outcome = report(&setup, &survey);
    // This search takes other ways than the first pass did, and may come upon a stall that that one missed.
    let stall = survey.stall.clone().filter(|_| outcome.findings.is_empty());
    let deadlock = stall.map(|(stall, evidence)| Deadlock { stall, evidence, is_certain: false });
    outcome.findings.extend(deadlock.and_then(|it| subject.reporter().deadlock(&it)));
    // The first pass stops early where nothing can hang, so this one may get further.
    let misuses =
        survey.misuses.iter().filter(|_| working.is_none() && !survey.shape.is_block_guessed);
    outcome
        .findings
        .extend(misuses.map(|(misuse, evidence)| subject.reporter().misuse(misuse, evidence)));
    outcome
}

/// The events that use shared or tensor memory, if any writes there, and those that may come before a dependency's wait.
fn watched(subject: &Subject<'_>) -> Vec<EventId> {
    let program = subject.program;
    let waits = program.dependency_waits().map(|(id, _)| id).collect_vec();
    let has_writes = program.events().any(|(_, it)| {
        it.kind.memory_use().is_some_and(|(space, writes)| writes && space != Space::Global)
    });
    let may_be_early = |id: EventId| {
        let is_behind = |&wait: &EventId| {
            wait < id && program.flow.dominates(program.block_of(wait), program.block_of(id))
        };
        subject.launch.dependent.unwrap_or(!waits.is_empty()) && !waits.iter().any(is_behind)
    };
    let watched = program.events().filter(|&(id, event)| match event.kind.memory_use() {
        Some((Space::Global, _)) => may_be_early(id),
        Some((Space::Shared | Space::Tensor, _)) => has_writes,
        _ => matches!(event.kind, EventKind::Mbarrier(Mbarrier { tracks: Some(_), .. })),
    });
    watched.map(|(id, _)| id).collect()
}

fn report(setup: &Setup<'_>, survey: &Survey) -> Outcome {
    let (reporter, program) = (setup.subject.reporter(), setup.subject.program);
    let Sightings { races, unjudged, untimely_uses, has_sound_run, .. } = &survey.sightings;
    // An unrolled loop repeats one fault many times, so each kind is reported for a few lines only.
    let lines = |events: [EventId; 2]| {
        let line = |id| program.kernel.instructions[program.event(id).instruction].source.clone();
        events.into_iter().sorted().map(line).collect_vec()
    };
    let has_warps_racing = races.iter().any(|it| it.race.lack == Lack::Sync);
    let races = races.iter().filter(|it| it.race.lack != Lack::LaneSync || !has_warps_racing);
    let races =
        races.unique_by(|it| (it.race.lack, lines(it.race.events()))).take(limits::RACES_SHOWN);
    let races = races.map(|it| reporter.race(it));
    let races = races.chain(reporter.abandoned_store(untimely_uses));
    let mut outcome = Outcome {
        findings: races.chain(reporter.early_uses(untimely_uses)).collect(),
        ..Outcome::default()
    };

    if !has_sound_run {
        let reason = "no launch was found in which its use of shared memory can be checked for races: give one with --block and --arg";
        outcome.undecided = Some(Undecided::everywhere(reason));
    } else if let Some(assumption) = unreached(setup, survey, "") {
        outcome.assumptions.push(assumption);
    } else if survey.shape.is_block_guessed {
        outcome.assumptions.push(format!(
            "it is launched with {}, the shape that was checked for races",
            survey.shape
        ));
    }
    if !unjudged.is_empty() {
        let count = counted(instructions(setup, unjudged.iter().copied()), "instruction");
        outcome.assumptions.push(format!(
            "its arguments and data keep threads apart in shared memory: races could not be judged at {count}"
        ));
    }
    outcome
}

/// The assumption on the watched accesses that no run made, if there are any. `kind` follows the word "accesses".
pub(super) fn unreached(setup: &Setup<'_>, survey: &Survey, kind: &str) -> Option<String> {
    let unreached = instructions(setup, survey.coverage.unwatched(setup));
    let (all, shape) = (instructions(setup, setup.criteria.watched.iter().copied()), survey.shape);
    (unreached > 0).then(|| format!(
        "no race involves the {unreached} of its {all} accesses{kind} that no run with {shape} came to: give --arg to check them"
    ))
}

fn instructions(setup: &Setup<'_>, events: impl Iterator<Item = EventId>) -> u64 {
    events.map(|id| setup.subject.program.event(id).instruction).unique().count() as u64
}
