//! Chooses the scenarios to run in one shape.
//!
//! This is generational search (Godefroid, Levin and Molnar, NDSS 2008): each run yields a scenario for each
//! of its decisions whose other outcome has not been seen. So every branch is tried both ways, and every loop
//! for 0, 1 and more rounds, up to twice the stages of the kernel's pipeline.

mod alibi;
mod between_blocks;
mod blame;
mod coverage;
mod detours;
mod judge;
mod plausibility;
mod reach;
mod reversal;
mod sightings;
mod solve;
mod tours;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use alibi::Alibi;
pub(super) use coverage::Coverage;
use detours::Footholds;
use judge::Suspect;
pub(super) use sightings::{Sighting, Sightings};
use solve::Solver;
use tours::Tours;

use super::fault::{Misuse, Stall};
use super::input::{Input, Scenario};
use super::launch::Shape;
use super::run::{self, Decision, Ending, Goal, Record};
use super::{Evidence, Pass, Schedule, Setup};
use crate::facts::flow::BlockId;
use crate::limits;
use crate::undecided::Undecided;

/// What the runs in one shape showed.
#[derive(Debug)]
pub(super) struct Survey {
    pub shape: Shape,
    pub stall: Option<(Stall, Evidence)>,
    /// Another, which takes a size of zero.
    pub stall_without_work: Option<(Stall, Evidence)>,
    pub misuses: Vec<(Misuse, Evidence)>,
    /// Whether some run neither stalled nor was void.
    pub may_finish: bool,
    /// Whether the cluster is too small for the kernel.
    pub is_unfit: bool,
    /// Whether a stall was put down to offsets that do not ascend.
    pub has_descending_offsets: bool,
    /// Whether a tensor copy was taken to bring what its mbarrier was owed.
    pub has_unsized_copy: bool,
    /// How many clusters were run, if each looks up its own entry of a table that was given and some were left out.
    pub sampled_clusters: Option<u32>,
    /// Whether some syncs were reached only by [forcing a branch](Search::force_branches).
    pub has_forced_runs: bool,
    /// The most rounds of a loop whose count is made up.
    pub longest_loop: Option<u32>,
    /// Whether a sync was left out as it lies in a [dead arm](Coverage::drop_dead_arms).
    pub has_dead_arms: bool,
    pub coverage: Coverage,
    pub undecided: Option<Undecided>,
    /// The scenario of the stall, or else of a run that may have been one.
    pub trouble: Option<Scenario>,
    pub sightings: Sightings,
    /// The work that the runs took.
    pub steps: u64,
    pub tours: Tours,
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
    /// The scenarios that were run, each with the inputs that its run read.
    tried: Vec<(Scenario, Vec<Input>)>,
    /// Decisions to reverse. Those of runs that finished come first, and of those the ones that lead
    /// somewhere new before the ones that only change a loop's count.
    queues: [VecDeque<(Rc<Parent>, usize)>; 3],
    /// Those that make a loop longer still, or that no single input reverses. They are kept for what the others leave unexplained.
    reserve: VecDeque<(Rc<Parent>, usize)>,
    /// Whether those are being tried, and with them changes to several inputs at once.
    is_thorough: bool,
    stages: u32,
    /// The steps of the scenarios that have been run again in the uneven schedules.
    uneven_steps: u64,
    /// The steps of the longest run that finished.
    longest_run: u64,
    /// The steps since a run last did more with the accesses that are watched.
    idle_steps: u64,
    /// What every seed has: zero in the high words of sizes, the given numbers that are varied, the driver's constants that the
    /// kernel asks for, and the sizes of stored tiles.
    presets: BTreeMap<Input, u32>,
    footholds: Footholds,
    /// Whether a block has looked up its own entry of a table that was given.
    has_block_picks: bool,
    /// The branches that an open sync depends on.
    wanted: FxHashSet<BlockId>,
    /// Whether there was an open sync or access when those were last worked out.
    has_unreached: bool,
    /// The stalls that the runs which finished have not [surpassed](Coverage::surpasses).
    suspects: Vec<Suspect>,
    /// The runs that finished, each with the inputs that played a part in it.
    finished: Vec<(Scenario, Vec<Input>)>,
}

/// `hints` are run first. They are what showed a fault in another shape, so that this one does not seem better for want
/// of steps, or what an earlier pass has found.
pub(super) fn survey(
    setup: &Setup<'_>,
    shape: Shape,
    hints: &[Scenario],
    steps_left: &mut u64,
) -> Survey {
    let set_aside = if setup.pass == Pass::Hangs { *steps_left / 4 } else { 0 };
    *steps_left -= set_aside;
    let mut search = Search::new(setup, shape, steps_left);
    search.try_first_scenarios(hints);
    search.reverse_decisions();
    // A search that has gone stale may not have come to this seed, and some code runs only for a lone element.
    if setup.pass == Pass::Races && search.has_unreached && !search.is_settled() {
        search.try_seed(Scenario::sized(1));
    }
    search.try_if_open(Scenario::full_seed(shape));
    search.reverse_decisions();

    *search.steps_left += set_aside;
    if setup.pass != Pass::Hangs {
        search.vary_busiest_run();
    }
    search.run_late_rounds();
    match setup.pass {
        Pass::Hangs => search.force_branches(),
        Pass::Races => search.seek_alibis(),
        Pass::Exchanges => {}
        Pass::Grid => search.try_spread_data(),
    }
    search.conclude()
}

impl<'a> Search<'a> {
    fn new(setup: &'a Setup<'a>, shape: Shape, steps_left: &'a mut u64) -> Self {
        let (stall, misuses, may_finish, is_unfit, has_descending_offsets, undecided) =
            Default::default();
        let survey = Survey {
            shape,
            stall,
            stall_without_work: None,
            misuses,
            may_finish,
            is_unfit,
            has_descending_offsets,
            has_unsized_copy: false,
            sampled_clusters: None,
            has_forced_runs: false,
            longest_loop: None,
            has_dead_arms: false,
            coverage: Coverage::new(setup, shape),
            undecided,
            trouble: None,
            sightings: Sightings::default(),
            steps: 0,
            tours: Tours::default(),
        };
        let (met, attempts, tried, queues, reserve, is_thorough, stages, suspects, finished) =
            Default::default();
        let arguments = &setup.subject.arguments;
        let presets =
            arguments.high_words.iter().map(|&offset| (offset, 0)).chain(arguments.varied.clone());
        Self {
            setup,
            steps_left,
            survey,
            footholds: Footholds::default(),
            has_block_picks: false,
            wanted: FxHashSet::default(),
            has_unreached: false,
            met,
            attempts,
            tried,
            queues,
            reserve,
            is_thorough,
            stages,
            uneven_steps: 0,
            longest_run: 0,
            idle_steps: 0,
            presets: presets.map(|(offset, value)| (Input::Argument(offset), value)).collect(),
            suspects,
            finished,
        }
    }

    fn try_first_scenarios(&mut self, hints: &[Scenario]) {
        for hint in hints {
            if !self.is_settled() {
                self.try_scenario(hint.clone());
            }
        }
        for (position, seed) in
            Scenario::seeds(self.setup, self.survey.shape).into_iter().enumerate()
        {
            if !self.is_settled() && !self.is_stale() {
                self.try_seed(seed);
            }
            // Blocks meet in their data only for arguments that agree, and few changes to the first seed are likeliest to.
            if self.setup.pass == Pass::Grid && position == 0 {
                self.reverse_decisions();
                self.idle_steps = 0;
            }
        }
        self.try_other_blocks();
        self.idle_steps = 0;
        if self.setup.is_brief {
            self.try_if_open(Scenario::sparse_seed());
        }
    }

    /// Whether more runs could not change the verdict.
    fn is_settled(&self) -> bool {
        *self.steps_left == 0
            || self.survey.is_unfit
            || self.survey.stall.is_some()
            || self.survey.coverage.has_only_run && self.setup.pass != Pass::Grid
            || self.suspects.len() >= limits::STALLS
    }

    fn try_if_open(&mut self, seed: Scenario) {
        if !self.is_settled() && self.survey.coverage.open_sync(self.setup).is_some() {
            self.try_seed(seed);
        }
    }

    fn try_seed(&mut self, seed: Scenario) {
        self.try_scenario(seed.with_presets(&self.presets));
    }

    /// Whether the search for races has gone on for long without finding anything new to watch.
    fn is_stale(&self) -> bool {
        let patience = match self.survey.sightings.races[..] {
            [_, ..] => limits::IDLE_STEPS.1,
            [] if self.has_unreached && self.setup.pass == Pass::Races => limits::REACHING_STEPS,
            [] => limits::IDLE_STEPS.0,
        };
        self.setup.pass != Pass::Hangs
            && self.idle_steps > patience + limits::RERUNS * self.longest_run
    }

    fn run(&mut self, scenario: &Scenario) -> Record {
        let most_steps = match self.setup.pass {
            _ if self.setup.subject.arguments.are_all_given => u64::MAX,
            Pass::Grid if self.longest_run > 0 => limits::GRID_RUN_STEPS,
            _ => limits::RUN_STEPS,
        };
        let record =
            run::run(self.setup, self.survey.shape, scenario, most_steps.min(*self.steps_left));
        self.spend(record.steps);
        record
    }

    fn spend(&mut self, steps: u64) {
        *self.steps_left = self.steps_left.saturating_sub(steps);
        self.survey.steps += steps;
        self.idle_steps += steps;
    }

    /// Explores a scenario, unless that would repeat a run.
    fn try_scenario(&mut self, scenario: Scenario) {
        if !self.tried.iter().any(|(old, read)| old.agrees_with(&scenario, read)) {
            self.explore(scenario);
        }
    }

    /// Runs a scenario, and queues the decisions that it made. Returns the run, unless another has taken its place.
    fn explore(&mut self, scenario: Scenario) -> Option<Rc<Parent>> {
        (*self.steps_left > 0).then_some(())?;
        let mut record = self.run(&scenario);
        self.tried.push((scenario.clone(), std::mem::take(&mut record.inputs)));
        if self.survey.coverage.add(&record, self.setup) {
            self.idle_steps = 0;
        }
        self.has_block_picks |= record.trace.has_block_picks;
        let conditions = record.trace.decisions.iter().map(|it| it.condition).collect_vec();
        let solver = Solver::new(&record.terms, &conditions);
        let has_finished = matches!(record.ending, Ending::Finished);
        self.finished.extend(has_finished.then(|| (scenario.clone(), solver.inputs())));
        self.judge(&record, &scenario);
        if !record.tile_sizes.is_empty() {
            self.presets.extend(&record.tile_sizes);
            self.try_scenario(scenario.with_presets(&record.tile_sizes));
            return None;
        }
        if has_finished {
            self.footholds.add_branches(&record, &scenario);
            self.presets.extend(scenario.launch_constants());
            self.ration();
            self.longest_run = self.longest_run.max(record.steps);
        }
        let goals_met = self.met.len();
        // A condition may have an effect only for larger sizes, so it is tried from each of the first runs that come to it.
        let is_final = |goal: &&Goal| {
            !matches!(goal, Goal::Choice { .. }) || self.setup.subject.arguments.has_fields()
        };
        self.met.extend(record.trace.goals.iter().filter(|goal| has_finished && is_final(goal)));
        if has_finished
            && scenario.most_trips.is_none()
            && (self.met.len() > goals_met || self.survey.tours.is_empty())
        {
            self.survey.tours.add(&record, &scenario);
        }
        let Record { trace, steps, fit, .. } = record;
        let contention = (has_finished && !fit.overflows)
            .then(|| self.setup.kinds.iter().map(|it| trace.contention(it)).sum());
        self.stages = self.stages.max(trace.stages);
        let parent = Rc::new(Parent { scenario, solver, decisions: trace.decisions });
        if has_finished {
            self.footholds.add_loops(&self.setup.slice.program.flow, &parent);
        }
        if let Some(contention) = contention {
            self.footholds.add_contention(contention, steps, &parent);
        }
        let shorter = trace.runaway.and_then(|branch| {
            self.shorten(&parent, branch).or_else(|| self.leave_early(&parent.scenario, branch))
        });
        if let Some(shorter) = shorter {
            self.try_scenario(shorter);
            return None;
        }
        // Working that out takes a walk of the code, so it is soon done only now and then.
        if self.tried.len() < 16 || self.tried.len().is_multiple_of(16) {
            (self.wanted, self.has_unreached) = self.survey.coverage.wanted_branches(self.setup);
        }
        self.queue_decisions(&parent, has_finished);
        let is_worth_it =
            self.uneven_steps < limits::UNEVEN_STEPS || parent.scenario.most_trips.is_some();
        if has_finished && trace.has_blocks_met && is_worth_it {
            self.try_uneven_schedules(&parent.scenario);
        }
        Some(parent)
    }

    /// The order in which blocks come to an atomic decides what they do.
    fn try_uneven_schedules(&mut self, scenario: &Scenario) {
        if self.setup.pass == Pass::Grid && scenario.schedule == Schedule::Even {
            let (start, idle_steps) = (self.survey.steps, self.idle_steps);
            for schedule in [Schedule::FirstAhead, Schedule::LastAhead] {
                self.try_scenario(scenario.in_order(schedule));
            }
            self.uneven_steps += self.survey.steps - start;
            self.idle_steps = self.idle_steps.min(idle_steps);
        }
    }

    /// Shortens what is left of a brief search for hangs, after a run has finished.
    fn ration(&mut self) {
        if self.setup.is_brief && self.setup.pass == Pass::Hangs {
            let is_open = self.survey.coverage.open_sync(self.setup).is_some();
            let most = if is_open { limits::PLAIN_STEPS.1 } else { limits::PLAIN_STEPS.0 };
            *self.steps_left = most.min(*self.steps_left);
        }
    }
}
