//! Runs a block or a cluster, to see whether its threads wait for each other in vain.
//!
//! [`gate`] says whether a kernel needs that, [`mod@slice`] keeps what matters of it, [`run`] runs it once, and
//! [`search`] chooses the arguments and data to run it on. `docs/checker.md` says what is approximated.

mod fault;
mod gate;
mod input;
mod launch;
mod remainder;
mod rules;
mod run;
mod search;
mod slice;
mod switch;
mod tables;
mod term;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use fault::{Awaited, Misuse, MisuseKind, Phase, Stall, Waiters};
use gate::Criteria;
use input::Input;
use launch::{Arguments, Shape};
use search::Survey;
use slice::Slice;

use crate::attributes::KernelAttributes;
use crate::facts::flow::BlockId;
use crate::facts::lanes::Lanes;
use crate::facts::program::Program;
use crate::facts::values::{EventId, EventKind, Sources};
use crate::facts::waits::Wait;
use crate::undecided::Undecided;
use crate::{BlockShape, Launch, limits};

/// A thread is given registers in multiples of this.
const REGISTER_UNIT: u32 = 8;

/// What the machine found.
#[derive(Debug, Default)]
pub(crate) struct Outcome<'a> {
    deadlock: Option<Deadlock>,
    misuses: Vec<(Misuse, Evidence)>,
    pub undecided: Option<Undecided>,
    /// What it took to be so without knowing.
    pub assumptions: Vec<String>,
    /// The warps of a block, as bits, that ran each sync.
    pub roles: Vec<(EventId, u32)>,
    arguments: Option<Arguments<'a>>,
}

#[derive(Debug)]
pub(crate) struct Deadlock {
    pub stall: Stall,
    pub evidence: Evidence,
    /// Whether it needs nothing that was made up.
    pub is_certain: bool,
}

/// The launch in which a fault showed.
#[derive(Clone, Debug)]
pub(crate) struct Evidence {
    pub shape: Shape,
    /// The made-up inputs that played a part.
    pub values: Vec<(Input, u32)>,
    /// How many of those, from the first, set it apart from a run without the fault.
    pub decisive: usize,
}

/// What is the same for every run of a kernel.
#[derive(Debug)]
struct Setup<'a> {
    slice: Slice<'a>,
    criteria: Criteria,
    tables: tables::Tables,
    /// The words of constant bank 2, where the compiler keeps numbers of its own.
    literals: &'a [u32],
    retries: FxHashMap<EventId, EventId>,
    timers: FxHashSet<EventId>,
    remainders: FxHashMap<BlockId, remainder::Test>,
    switches: FxHashMap<BlockId, EventId>,
    arguments: &'a Arguments<'a>,
    grid: Option<[u32; 3]>,
    registers: Option<u32>,
    /// Whether the search is kept short. Most kernels are [plain](Criteria::is_plain), and seldom hang.
    is_brief: bool,
}

impl Setup<'_> {
    /// The event that stands for `event` in what has been covered.
    fn first_try(&self, event: EventId) -> EventId {
        let earlier = |later: &EventId| self.retries.get(later).copied();
        std::iter::successors(Some(event), earlier).last().unwrap_or(event)
    }
}

pub(crate) fn examine<'a>(
    program: &Program<'_>,
    lanes: &Lanes<'_>,
    waits: &[Wait],
    block: Option<BlockShape>,
    launch: &'a Launch,
    attributes: Option<&'a KernelAttributes>,
) -> Outcome<'a> {
    let has_syncs = program.events().any(|(_, event)| gate::is_sync(&event.kind));
    if !has_syncs && waits.is_empty() {
        return Outcome::default();
    }
    let dependence = slice::dependence(program);
    // Like the runs, this takes a row of a block to be whole warps unless it is told otherwise.
    let in_rows = (!lanes.shape.is_given && lanes.shape.sizes[1] > 1)
        .then(|| Lanes::new(program, lanes.shape.in_rows()));
    let lanes = in_rows.as_ref().unwrap_or(lanes);
    let Some(criteria) = gate::criteria(program, lanes, waits, &dependence) else {
        return Outcome::default();
    };
    let none = KernelAttributes::default();
    let shapes = Shape::candidates(
        program,
        block,
        launch,
        attributes.unwrap_or(&none),
        !criteria.remote.is_empty(),
    );
    let (shapes, arguments) = match (shapes, Arguments::new(program, launch, attributes)) {
        (Ok(shapes), Ok(arguments)) => (shapes, arguments),
        (Err(undecided), _) | (_, Err(undecided)) => {
            return Outcome { undecided: Some(undecided), ..Outcome::default() };
        }
    };
    let events = [&criteria.syncs, &criteria.polls, &criteria.remote]
        .into_iter()
        .flatten()
        .copied()
        .collect_vec();
    let slice = Slice::new(program, &dependence, &events, &criteria.branches);
    let literals = attributes.map_or(&[][..], |attributes| &attributes.literals);
    let setup = Setup {
        tables: tables::tables(program, literals),
        literals,
        retries: slice.retries(),
        timers: slice.timers(),
        remainders: remainder::tests(&slice),
        switches: switch::candidates(&slice),
        is_brief: criteria.is_plain(program) && !arguments.are_all_given,
        slice,
        criteria,
        arguments: &arguments,
        grid: launch.grid,
        registers: attributes.and_then(|it| Some(it.registers?.next_multiple_of(REGISTER_UNIT))),
    };
    let outcome = conclude(&setup, &shapes);
    Outcome { arguments: Some(arguments), ..outcome }
}

/// Where the shape is guessed, the kernel is given the benefit of the doubt: one shape that suits it is enough.
fn conclude(setup: &Setup<'_>, shapes: &[Shape]) -> Outcome<'static> {
    let is_plain = setup.criteria.is_plain(setup.slice.program);
    let mut steps_left = if setup.is_brief { limits::RUN_STEPS } else { limits::MACHINE_STEPS };
    let mut surveys: Vec<Survey> = Vec::new();
    let is_faulty = |survey: &Survey| survey.stall.is_some() || !survey.misuses.is_empty();
    let has_roles = |survey: &Survey, index, others: &[Survey]| {
        others.iter().all(|other| survey.coverage.has_roles_of(&other.coverage, index, setup))
    };
    for &shape in shapes {
        // A wrong guess must leave enough for the others.
        let share = if shapes.len() == 1 { steps_left } else { steps_left.div_ceil(2) };
        let mut unused = share;
        let trouble = surveys.iter().find_map(|survey| survey.trouble.clone());
        let survey = search::survey(setup, shape, trouble, &mut unused);
        steps_left -= share - unused;
        if survey.is_unfit {
            continue;
        }
        let index = Sources::THREAD.and(Sources::CLUSTER_RANK);
        if !is_faulty(&survey) && survey.undecided.is_none() && has_roles(&survey, index, &surveys)
        {
            return Outcome {
                assumptions: assumptions(setup, &survey, shape != shapes[0]),
                roles: survey.coverage.roles(setup),
                ..Outcome::default()
            };
        }
        let was_cut = survey.coverage.has_cut_run;
        surveys.push(survey);
        // With no roles, it is the data that keeps threads from a sync, and fewer of them only run quicker.
        if is_plain && !was_cut && !surveys.iter().any(is_faulty) {
            break;
        }
    }

    let may_finish = surveys.iter().any(|survey| survey.may_finish);
    // The shape that the kernel comes nearest to working in is the likeliest to be meant.
    let distance = |survey: &Survey| {
        (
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
        return Outcome { undecided: Some(Undecided::everywhere(reason)), ..Outcome::default() };
    };
    let deadlock = survey.stall.clone().map(|(stall, evidence)| {
        let is_given =
            |&(input, _): &(Input, u32)| matches!(input, Input::Cluster(_)) && setup.grid.is_some();
        let is_of_launch = shapes.len() == 1 && evidence.values.iter().all(is_given);
        Deadlock { stall, evidence, is_certain: is_of_launch || !may_finish }
    });
    Outcome {
        deadlock,
        misuses: survey.misuses.clone(),
        undecided: survey.undecided.clone(),
        assumptions: assumptions(setup, survey, false),
        roles: survey.coverage.roles(setup),
        arguments: None,
    }
}

fn assumptions(setup: &Setup<'_>, survey: &Survey, is_shape_chosen: bool) -> Vec<String> {
    let mut assumptions = Vec::new();
    if setup.slice.program.events().any(|(_, event)| event.kind.is_tensor_copy()) {
        assumptions.push("tensor copies bring the bytes that their mbarriers expect: the sizes are not in the code".to_owned());
    }
    if survey.coverage.has_made_up_counts {
        assumptions.push("the counts that it takes from its arguments or from memory fit the threads that arrive".to_owned());
    }
    if survey.needs_fitting_fields {
        assumptions.push("the fields of the structure that it is given fit each other: it hangs for some made-up ones".to_owned());
    }
    if setup.slice.program.events().any(|(_, event)| matches!(event.kind, EventKind::TensorMemory))
    {
        assumptions.push("the tensor memory that it asks for is free".to_owned());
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
    assumptions
}

#[cfg(test)]
mod tests;
