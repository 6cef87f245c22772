//! The search for a launch in which the threads of a block or a cluster wait for each other in vain.

use itertools::Itertools;

use crate::facts::lanes::Lanes;
use crate::facts::values::{EventKind, Sources, TensorMemory};
use crate::machine::input::Scenario;
use crate::machine::search::{self, Survey};
use crate::machine::{Deadlock, Outcome, Pass, Setup, Shape, Subject, Vetted, gate};
use crate::undecided::Undecided;
use crate::{Finding, limits};

/// A launch in which the kernel's syncs work, for the later passes to start from.
#[derive(Debug)]
pub(crate) struct Working {
    pub shape: Shape,
    /// Inputs that between them take it through all that the search reached, the longest run first.
    pub scenarios: Vec<Scenario>,
}

/// There is a [`Working`] launch only if the kernel has roles, which not every shape suits.
pub(crate) fn examine(subject: &Subject<'_>) -> (Outcome, Option<Working>) {
    let Some(setup) = setup(subject) else { return (Outcome::default(), None) };
    let steps = if setup.is_brief { limits::RUN_STEPS } else { limits::MACHINE_STEPS };
    match subject.shapes() {
        Ok(shapes) => conclude(&setup, &shapes, steps),
        Err(undecided) => (Outcome::undecided(undecided), None),
    }
}

/// The faults of other values for the numbers that the subject varies. What it leaves open is not the launch's to answer for.
pub(crate) fn examine_neighbours(subject: &Subject<'_>) -> Vec<Finding> {
    let setup = (!subject.arguments.varied.is_empty()).then(|| setup(subject)).flatten();
    let search =
        |setup| Some(conclude(&setup, &subject.shapes().ok()?, limits::NEIGHBOUR_STEPS).0.findings);
    setup.and_then(search).unwrap_or_default()
}

/// `None` if nothing in the kernel can hang.
fn setup<'a>(subject: &'a Subject<'a>) -> Option<Setup<'a>> {
    let (program, lanes) = (subject.program, subject.lanes);
    // Like the runs, this takes a row of a block to be whole warps unless it is told otherwise.
    let in_rows = (!lanes.shape.is_given && lanes.shape.sizes[1] > 1)
        .then(|| Lanes::new(program, lanes.shape.in_rows()));
    let lanes = in_rows.as_ref().unwrap_or(lanes);
    let criteria = gate::criteria(program, lanes, subject.waits, &subject.dependence)?;
    Some(Setup::new(subject, Pass::Hangs, criteria))
}

/// Where the shape is guessed, the kernel is given the benefit of the doubt: one shape that suits it is enough.
fn conclude(
    setup: &Setup<'_>,
    shapes: &[Shape],
    mut steps_left: u64,
) -> (Outcome, Option<Working>) {
    let is_plain = setup.criteria.is_plain(setup.slice.program);
    let mut surveys: Vec<Survey> = Vec::new();
    let is_faulty = |survey: &Survey| survey.stall.is_some() || !survey.misuses.is_empty();
    let has_roles = |survey: &Survey, index, others: &[Survey]| {
        others.iter().all(|other| survey.coverage.has_roles_of(&other.coverage, index, setup))
    };
    let working = |survey: &Survey| {
        (!is_plain).then(|| Working { shape: survey.shape, scenarios: survey.tours.scenarios() })
    };
    for &shape in shapes {
        // A wrong guess must leave enough for the others.
        let share = if shapes.len() == 1 { steps_left } else { steps_left.div_ceil(2) };
        let mut unused = share;
        let trouble = surveys.iter().find_map(|survey| survey.trouble.clone());
        let survey = search::survey(setup, shape, trouble.as_slice(), &mut unused);
        steps_left -= share.saturating_sub(unused);
        if survey.is_unfit {
            continue;
        }
        let index = Sources::THREAD.and(Sources::CLUSTER_RANK);
        // One warp that comes to its waits only by force has no other to wait for, and so clears nothing.
        let is_alone =
            shape.warps() == 1 && survey.has_forced_runs && surveys.iter().any(is_faulty);
        if !is_alone
            && !is_faulty(&survey)
            && survey.undecided.is_none()
            && has_roles(&survey, index, &surveys)
        {
            let outcome = Outcome {
                assumptions: assumptions(setup, &survey, shape != shapes[0]),
                roles: survey.coverage.roles(setup),
                shapes: Vetted {
                    suited: Some(shape),
                    unsuited: surveys
                        .iter()
                        .filter(|it| is_faulty(it))
                        .map(|it| it.shape)
                        .collect(),
                },
                ..Outcome::default()
            };
            return (outcome, working(&survey));
        }
        let was_cut = survey.coverage.has_cut_run;
        surveys.push(survey);
        // Without warp specialisation a smaller block reaches no new barrier, so no other shape is tried.
        if is_plain && !was_cut && !surveys.iter().any(is_faulty) {
            break;
        }
    }

    let may_finish = surveys.iter().any(|survey| survey.may_finish);
    // The shape that the kernel comes nearest to working in is the likeliest to be meant.
    let distance = |survey: &Survey| {
        (
            // One that ran out of steps has shown nothing.
            survey.undecided.is_some() && !survey.coverage.has_finished && !is_faulty(survey),
            survey.shape.is_cluster_guessed
                && survey.misuses.iter().any(|(it, _)| !it.kind.is_lap()),
            !has_roles(survey, Sources::THREAD, &surveys),
            !survey.may_finish,
            survey.stall.is_some(),
            survey.undecided.is_some(),
        )
    };
    let is_telling = |survey: &&Survey| is_faulty(survey) || survey.undecided.is_some();
    let Some(survey) = surveys.iter().filter(is_telling).min_by_key(|survey| distance(survey))
    else {
        let reason =
            "none of the shapes that were tried suits it: give its own with --block and --cluster";
        return (Outcome::undecided(Undecided::everywhere(reason)), None);
    };
    let stalls = survey.stall.iter().chain(&survey.stall_without_work).cloned();
    let deadlocks = stalls.map(|(stall, evidence)| {
        let is_of_launch = shapes.len() == 1 && evidence.has_given_values;
        // The search cannot be trusted to have found the fields, or the cluster, that a kernel is meant for.
        let is_inevitable = !may_finish
            && !evidence.has_fields(setup)
            && !evidence.shape.is_cluster_guessed
            && setup.subject.arguments.varied.is_empty();
        Deadlock { stall, evidence, is_certain: is_of_launch || is_inevitable }
    });
    let reporter = setup.subject.reporter();
    let misuses = survey.misuses.iter().map(|(misuse, evidence)| reporter.misuse(misuse, evidence));
    let outcome = Outcome {
        findings: deadlocks.filter_map(|it| reporter.deadlock(&it)).chain(misuses).collect_vec(),
        undecided: survey.undecided.clone(),
        assumptions: assumptions(setup, survey, false),
        roles: survey.coverage.roles(setup),
        ..Outcome::default()
    };
    (outcome, working(survey))
}

fn assumptions(setup: &Setup<'_>, survey: &Survey, is_shape_chosen: bool) -> Vec<String> {
    let mut assumptions = Vec::new();
    if survey.has_unsized_copy {
        assumptions.push("tensor copies bring the bytes that their mbarriers expect: the sizes are not in the code".to_owned());
    }
    if let Some(count) = survey.sampled_clusters.filter(|_| survey.stall.is_none()) {
        assumptions.push(format!("its other blocks, which look up other entries of its tables, do as the {count} that were run"));
    }
    if survey.undecided.is_none() && survey.coverage.leaves_syncs_to_other_launches(setup) {
        assumptions.push(
            "no block of its launch comes to the syncs that no block was found to come to"
                .to_owned(),
        );
    }
    if survey.has_descending_offsets {
        assumptions
            .push("the offsets that it loads ascend, so that no length is negative".to_owned());
    }
    if survey.has_forced_runs {
        assumptions.push("its syncs work for any inputs that lead to them: no such inputs were found for some, which were reached by forcing a branch".to_owned());
    }
    let is_for_pair = |kind: &_| {
        matches!(kind, EventKind::TensorMemory(TensorMemory::Allocate { is_for_pair: true, .. }))
    };
    if setup.slice.program.events().any(|(_, event)| is_for_pair(&event.kind)) {
        assumptions.push("the tensor memory that a pair of blocks asks for is free".to_owned());
    }
    if survey.undecided.is_none() && survey.coverage.misses_voted_sync(setup) {
        assumptions.push("lanes that a vote has put in a mask come to the warp syncs with that mask: some were not run".to_owned());
    }
    if survey.undecided.is_none() && survey.has_dead_arms {
        assumptions.push("a branch on the remainder of a loop's count, or on a constant in shared memory, goes only the ways that it was seen to".to_owned());
    }
    if is_shape_chosen {
        assumptions
            .push(format!("it is launched with {}, as other shapes do not suit it", survey.shape));
    }
    if let Some(rounds) = survey.longest_loop.filter(|_| survey.undecided.is_none()) {
        assumptions.push(format!(
            "longer loops do as those that were run, with {} and for up to {rounds} rounds",
            survey.shape
        ));
    }
    assumptions
}
