//! Loads that the compiler has taken out of a test of the thread's index.
//!
//! `if (threadIdx.x == 0 && flag)` becomes a load of `flag` by every thread, and one branch on both tests. The source has
//! no such read in the other threads, and nothing that they do depends on it.

use fixedbitset::FixedBitSet;

use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::values::{EventId, Node, Op, Sources, Value};

/// A test of the thread's index, and its outcome in the only threads that use what a load gives.
pub(super) fn thread_guard(program: &Program<'_>, load: EventId) -> Option<(Value, bool)> {
    let graph = program.graph();
    let mut dependents = FixedBitSet::with_capacity(graph.len());
    dependents.extend(
        program.event(load).access()?.results().filter(|&it| it != Value::ZERO).map(Value::index),
    );
    let is_of_thread = |value| program.summaries.sources(value).is_within(Sources::SHAPE);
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
            match [a, b].into_iter().find(|&it| is_of_thread(it) && graph.as_const(it).is_none()) {
                Some(guard) if may_join => joint = Some((value, guard, op == Op::And)),
                _ => dependents.insert(value.index()),
            }
        }
    }
    let (joint, guard, outcome) = joint?;
    let is_dependent = |value: Value| dependents.contains(value.index());
    let is_guarded = |block: BlockId| {
        program
            .conditions_met(block)
            .any(|(test, truth)| graph.without_negation(test, truth) == (joint, outcome))
    };
    let users = program.events().filter(|(_, it)| it.kind.operands().into_iter().any(is_dependent));
    let branches = program
        .values
        .blocks
        .iter_enumerated()
        .filter(|(_, it)| it.choice().is_some_and(is_dependent));
    let mut blocks = users.map(|(_, it)| it.block).chain(branches.map(|(block, _)| block));
    blocks.all(is_guarded).then_some((guard, outcome))
}
