//! `conditional-deadlock` for a block's turn that no instruction passes on.
//!
//! Another kernel may write any flag. But one that guards data which the kernel itself writes is meant for the blocks of
//! this grid, if it is compared with the block's own place, or if the block that waits for it sets it afterwards.

use crate::facts::program::Program;
use crate::facts::values::{Action, Op, Value};
use crate::facts::waits::Wait;
use crate::facts::words::Word;
use crate::machine::Subject;
use crate::machine::arrays::{ArrayUse, ArrayUses};
use crate::{Finding, Rule};

pub(in crate::machine) fn missing_signal(subject: &Subject<'_>) -> Option<Finding> {
    let program = subject.program;
    let ArrayUses { stores, sums, loads, signals, polls, .. } = subject.array_uses();
    let is_written = |load| stores.iter().chain(sums).any(|it| it.shares_array_with(load));
    let is_unanswered = |wait: &&Wait| {
        let Some(flag) = polls.iter().find(|it| it.event == wait.poll.event) else { return false };
        let mut answers = signals
            .iter()
            .filter(|it| !program.access(it.event).is_reset() && it.shares_array_with(flag));
        let is_own_answer = |it: &ArrayUse| {
            let write = program.access(it.event);
            Word::of(program, write).key() == wait.poll.word.key()
                && matches!(write.action, Action::Store | Action::Exchange)
                && wait
                    .comparands
                    .iter()
                    .chain(&write.data[..1])
                    .all(|&it| program.graph().as_const(it).is_some())
                && is_for_one_block(program, write.address)
                && !program.is_for_system(it.event)
                && it.event > flag.event
        };
        let is_for_grid = match answers.clone().next() {
            None => wait.is_for_turn_of_block(program),
            Some(_) => answers.all(is_own_answer),
        };
        is_for_grid && loads.iter().any(|load| load.event > flag.event && is_written(load))
    };
    let wait = subject.waits.iter().find(is_unanswered)?;
    let finding = Finding::new(
        Rule::ConditionalDeadlock,
        "a block waits for its turn at a word of global memory, and no other block passes a turn on there with an atomic or volatile write",
        program.label(wait.poll.event, "every block but the first stays here"),
        "have the block whose turn it is write the next, with a release",
    );
    Some(finding.note("if another kernel writes that word, allow this rule for this one"))
}

/// Whether an address depends on each of the block's indices that the kernel reads.
fn is_for_one_block(program: &Program<'_>, address: Value) -> bool {
    let (graph, parts) = (program.graph(), program.slice([address], |_| true));
    let mut indices = (0..3).map(Op::BlockIndex).filter(|&it| graph.has_leaf(it)).peekable();
    indices.peek().is_some() && indices.all(|op| parts.iter().any(|&it| graph[it].op == op))
}
