//! The search for hangs and races between blocks, which runs a small grid whole.

use itertools::{Either, Itertools, iproduct};
use rustc_hash::FxHashSet;

use super::hangs::Working;
use super::shapes;
use crate::facts::values::{Access, EventId, Op, Space, Value};
use crate::facts::words;
use crate::machine::arguments::global_use;
use crate::machine::arrays::ArrayUses;
use crate::machine::gate::Criteria;
use crate::machine::launch::{is_only_flattened, volume};
use crate::machine::search::{self, Survey};
use crate::machine::{
    Deadlock, History, Input, Outcome, Pass, Schedule, Setup, Shape, Subject, Waiters, rules,
};
use crate::{Finding, limits};

/// The blocks of a guessed grid, unless they are large.
const GUESSED_BLOCKS: u32 = 4;
const LARGE_CLUSTER_THREADS: u32 = 512;

/// A use of global memory, with its [`allocations`].
type Use = (EventId, Option<Vec<Value>>);

pub(crate) fn examine(subject: &Subject<'_>, working: Option<&Working>) -> Outcome {
    let mut outcome = Outcome::default();
    let Some(watched) = watched(subject) else { return outcome };
    let setup = Setup::new(subject, Pass::Grid, Criteria::watching(subject, watched));
    let shapes = shapes(subject, working);
    let mut is_waiting = true;
    for &shape in &shapes {
        let survey =
            search::survey(&setup, shape, &[], &mut (limits::RACE_STEPS / 2 / shapes.len() as u64));
        is_waiting &= shape.is_grid_partial || !survey.sightings.foreign_waits.is_empty();
        outcome.between_blocks = findings(&setup, &survey);
        if !outcome.between_blocks.is_empty() {
            break;
        }
    }
    let has_peers = || subject.array_uses().signals.iter().any(|it| it.table_entry.is_some());
    if outcome.between_blocks.is_empty() && (subject.is_for_grid() || has_peers()) {
        let read = rules::missing_signal(subject).or_else(|| rules::unordered_signal(subject));
        outcome.between_blocks.extend(read);
    }
    if is_waiting && shapes.iter().any(|shape| !shape.is_grid_partial) {
        outcome.assumptions.push(
            "the host, another kernel, another GPU or a further block writes the words of global memory that it waits for".to_owned(),
        );
    }
    outcome
}

/// The uses of global memory that may conflict, if the blocks signal to each other or their grid is given.
fn watched(subject: &Subject<'_>) -> Option<Vec<EventId>> {
    let program = subject.program;
    let is_given = subject.launch.grid.is_some();
    (subject.launch.grid != Some([1; 3])
        && (is_given || has_signals(subject) || clears_sums(subject)))
    .then_some(())?;

    let uses = program.events().filter_map(|(id, it)| Some((id, global_use(&it.kind)?)));
    let (writes, reads): (Vec<_>, Vec<_>) = uses.partition_map(|(id, (address, writes))| {
        let own = (id, allocations(subject, address));
        if writes { Either::Left(own) } else { Either::Right(own) }
    });
    // Most of a GEMM's accesses load its operands, which no block writes.
    let reads = meeting(&reads, &writes);
    let is_atomic = |it: &Use| program.event(it.0).access().is_some_and(Access::is_atomic);
    let (atomics, stores): (Vec<_>, Vec<_>) = writes.iter().cloned().partition(is_atomic);
    let has_waits = subject.global_waits().next().is_some();
    (is_given || has_waits || !reads.is_empty() || !meeting(&stores, &atomics).is_empty())
        .then(|| writes.iter().map(|it| it.0).chain(reads).sorted().collect())
}

/// Those of `uses` that may lie in the same allocation as one of `others`.
fn meeting(uses: &[Use], others: &[Use]) -> Vec<EventId> {
    let theirs: FxHashSet<_> = others.iter().flat_map(|it| &it.1).flatten().collect();
    let are_anywhere = others.iter().any(|it| it.1.is_none());
    let meets = |(_, own): &&Use| match own {
        Some(own) => are_anywhere || own.iter().any(|it| theirs.contains(it)),
        None => !others.is_empty(),
    };
    uses.iter().filter(meets).map(|it| it.0).collect()
}

/// The constants that an address is made from, if it is known to lie in no allocation but theirs. Made-up pointers differ.
fn allocations(subject: &Subject<'_>, address: Value) -> Option<Vec<Value>> {
    let bases = words::bases(subject.program, [address]);
    let is_constant = |&it: &Value| matches!(subject.program.graph()[it].op, Op::Parameter { .. });
    (subject.launch.arguments.is_empty() && !bases.is_empty() && bases.iter().all(is_constant))
        .then_some(bases)
}

fn has_signals(subject: &Subject<'_>) -> bool {
    let mut global = subject.program.accesses().filter(|(_, access)| access.space == Space::Global);
    subject.signals.are_in(Space::Global) && global.any(|(_, it)| it.writes())
}

/// Whether it stores to an array that blocks add to.
fn clears_sums(subject: &Subject<'_>) -> bool {
    let ArrayUses { stores, sums, .. } = subject.array_uses();
    iproduct!(stores, sums).any(|(store, sum)| store.shares_array_with(sum))
}

/// The given grid, cut down if it is large, or else a row of blocks along each axis that the kernel looks at.
fn shapes(subject: &Subject<'_>, working: Option<&Working>) -> Vec<Shape> {
    let ArrayUses { signals, polls, .. } = subject.array_uses();
    let roles = signals.iter().chain(polls).map(|it| it.event).collect_vec();
    let Some(shape) = shapes::small(subject, working, &roles) else { return Vec::new() };
    let most = (limits::GRID_BLOCKS / shape.cluster_size() as u32).max(1);
    let clusters = subject
        .launch
        .grid
        .map(|grid| [0, 1, 2].map(|axis| (grid[axis] / shape.cluster[axis]).max(1)));
    if let Some(whole) = clusters.filter(|&it| volume(it) <= most) {
        return vec![Shape { grid: Some(whole), ..shape }];
    }
    let is_large = shape.threads() * shape.cluster_size() as u32 >= LARGE_CLUSTER_THREADS;
    // A kernel that does not ask how many blocks there are may have roles for only two.
    let is_open_ended = (0..3).any(|axis| subject.program.graph().has_leaf(Op::GridSize(axis)));
    let length = if is_open_ended && !is_large { GUESSED_BLOCKS } else { 2 }.min(most);
    let addresses = || subject.program.accesses().map(|(_, it)| it.address).collect_vec();
    let is_row = subject.program.graph().has_leaf(Op::GridSize(2))
        && is_only_flattened(
            subject.program,
            &addresses(),
            Op::GridSize(0),
            [1, 2].map(Op::BlockIndex),
        );
    // A ticket stands for the index along x.
    let reads = |axis: usize| {
        subject.program.graph().has_leaf(Op::BlockIndex(axis as u8)) && (axis == 0 || !is_row)
            || axis == 0 && subject.array_uses().has_block_ticket
    };
    let mut axes =
        (0..3).filter(|&axis| clusters.map_or(reads(axis), |it| it[axis] > 1)).collect_vec();
    axes.extend(axes.is_empty().then_some(0));
    let row = |axis: usize, length: u32| {
        let mut grid = [1; 3];
        grid[axis] = clusters.map_or(length, |it| it[axis].min(length));
        Shape { grid: Some(grid), ..shape }
    };
    // The arguments of a whole launch suit its own grid. A smaller one is of use only to see blocks signal.
    let is_whole = subject.is_launch_whole();
    let partial = axes
        .iter()
        .filter(|_| is_whole)
        .map(|&axis| Shape { is_grid_partial: true, ..row(axis, 2.min(most)) });
    let small = axes.iter().filter(|_| !is_whole || has_signals(subject));
    partial.chain(small.map(|&axis| Shape { is_grid_guessed: true, ..row(axis, length) })).collect()
}

fn findings(setup: &Setup<'_>, survey: &Survey) -> Vec<Finding> {
    let reporter = setup.subject.reporter();
    let stall = survey.stall.clone().and_then(|(stall, evidence)| {
        let may_be_foreign = |it: &Waiters| it.history == History::Unwritten;
        // A made-up float may stand for an index that no arguments give, and so for a block outside the grid.
        let is_float = |(input, _): &(Input, u32)| matches!(input, Input::Data(_));
        if stall.waiters.iter().any(may_be_foreign)
            && evidence.decisive_values().iter().any(is_float)
        {
            return None;
        }
        let is_certain = evidence.schedule == Schedule::Even
            && !stall.waiters.iter().any(may_be_foreign)
            && (evidence.values.is_empty() || !survey.may_finish);
        reporter
            .missed_signal(&stall, &evidence)
            .or_else(|| reporter.deadlock(&Deadlock { stall, evidence, is_certain }))
    });
    let races = survey.sightings.races.iter().map(|it| reporter.hand_off(it));
    stall.into_iter().chain(races.unique_by(Finding::rule)).collect()
}
