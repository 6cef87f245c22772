//! Loads that the compiler has taken out of a test of the thread's index.
//!
//! `if (threadIdx.x == 0 && flag)` becomes a load of `flag` by every thread, and one branch on both tests. The source has
//! no such read in the other threads, and nothing that they do depends on it.

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::values::{EventId, Node, Op, Sources, Value};

/// What keeps all but some threads from using a loaded word.
#[derive(Clone, Copy, Debug)]
pub(super) enum ThreadGuard {
    /// A test of the thread's index alone, and its outcome in those threads.
    Fixed(Value, bool),
    /// The edge that the one thread takes whose index equals something. That may be another thread in each round.
    Picked(BlockId, BlockId),
}

pub(super) fn thread_guard(program: &Program<'_>, load: EventId, part: u8) -> Option<ThreadGuard> {
    let graph = program.graph();
    let word = program.event(load).access()?.results().nth(part.into())?;
    let mut dependents = FixedBitSet::with_capacity(graph.len());
    dependents.set(word.index(), word != Value::ZERO);
    let (mut joint, mut known) = (None, 0);
    // Each further pass follows values into the next round of a loop.
    while std::mem::replace(&mut known, dependents.count_ones(..)) != known {
        for value in graph.values() {
            if !graph.inputs(value).any(|it| dependents.contains(it.index())) {
                continue;
            }
            let Node { op, args: [a, b, _], is_boolean, .. } = graph[value];
            let may_join = is_boolean
                && matches!(op, Op::And | Op::Or)
                && joint.is_none_or(|(first, _, _)| first == value);
            let is_guard =
                |&it: &Value| !dependents.contains(it.index()) && tests_thread(program, it);
            match [a, b].into_iter().find(is_guard) {
                Some(guard) if may_join => joint = Some((value, guard, op == Op::And)),
                _ => dependents.insert(value.index()),
            }
        }
    }
    let (joint, guard, outcome) = joint?;
    let is_dependent = |value: Value| dependents.contains(value.index());
    let is_way_in = |&(from, to): &(BlockId, BlockId)| {
        let condition = program.edge_condition(from, to);
        condition
            .is_some_and(|(test, truth)| graph.without_negation(test, truth) == (joint, outcome))
    };
    let is_guarded = |block| program.flow.branches_taken(block).any(|it| is_way_in(&it));
    let users = program.events().filter(|(_, it)| it.kind.operands().into_iter().any(is_dependent));
    let branches = program
        .values
        .blocks
        .iter_enumerated()
        .filter(|(_, it)| it.choice().is_some_and(is_dependent));
    let mut blocks = users.map(|(_, it)| it.block).chain(branches.map(|(block, _)| block));
    blocks.all(is_guarded).then_some(())?;
    if program.summaries.sources(guard).is_within(Sources::SHAPE) {
        return Some(ThreadGuard::Fixed(guard, outcome));
    }
    let edges = program.flow.blocks.iter_enumerated();
    let edges = edges.flat_map(|(from, it)| it.successors.iter().map(move |&to| (from, to)));
    let (from, to) = edges.filter(is_way_in).exactly_one().ok()?;
    Some(ThreadGuard::Picked(from, to))
}

/// Whether a test is of the thread's index alone, or picks the one thread whose index equals something.
fn tests_thread(program: &Program<'_>, test: Value) -> bool {
    let graph = program.graph();
    let is_of_thread = |value| {
        program.summaries.sources(value).is_within(Sources::SHAPE)
            && graph.as_const(value).is_none()
    };
    let Node { op, args: [a, b, _], .. } = graph[graph.without_negation(test, true).0];
    is_of_thread(test) || op == Op::Equal && (is_of_thread(a) || is_of_thread(b))
}
