//! `conditional-deadlock` for a block's turn that no instruction passes on.
//!
//! Another kernel may write any flag. But one that is compared with the block's own place, and that guards data which
//! the kernel itself writes, is meant for the blocks of this grid.

use crate::facts::values::Value;
use crate::facts::waits::Wait;
use crate::machine::Subject;
use crate::machine::arrays::{ArrayUse, ArrayUses};
use crate::{Finding, Rule};

pub(in crate::machine) fn missing_signal(subject: &Subject<'_>) -> Option<Finding> {
    let program = subject.program;
    let ArrayUses { stores, sums, loads, signals, polls } = subject.array_uses();
    let resets = |signal: &ArrayUse| {
        let access = program.access(signal.event);
        !access.is_atomic() && access.data[0] == Value::ZERO
    };
    let is_written = |load| stores.iter().chain(sums).any(|it| it.shares_array_with(load));
    let is_unanswered = |wait: &&Wait| {
        polls.iter().find(|it| it.event == wait.poll.event).is_some_and(|flag| {
            signals.iter().all(|it| resets(it) || !it.shares_array_with(flag))
                && wait.is_for_turn_of_block(program)
                && loads.iter().any(|load| load.event > flag.event && is_written(load))
        })
    };
    let wait = subject.waits.iter().find(is_unanswered)?;
    let finding = Finding::new(
        Rule::ConditionalDeadlock,
        "a block waits for its turn at a word of global memory, and no atomic or volatile write of the kernel passes a turn on",
        program.label(wait.poll.event, "every block but the first stays here"),
        "have the block whose turn it is write the next, with a release",
    );
    Some(finding.note("if another kernel writes that word, allow this rule for this one"))
}
