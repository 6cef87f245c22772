//! `stale-expected`: a CAS loop retries a value that it read once.

use super::Linter;
use crate::facts::values::{EventId, Op};
use crate::facts::waits::Wait;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    for wait in linter.waits.iter().filter(|wait| linter.is_reachable(wait.poll.event)) {
        if let Some(read) = stale_read(linter, wait) {
            let finding = Finding::new(
                Rule::StaleExpected,
                "this CAS loop never refreshes the value that it expects, so a thread that loses once retries for ever",
                program.label(wait.poll.event, "retried with the same value"),
                "expect what the failed CAS returned, and compute the new value from that",
            );
            findings.push(finding.with([program.label(read, "the value is read only here")]));
        }
    }
}

/// The read before the loop that a wait's CAS takes its expected value from.
pub(crate) fn stale_read(linter: &Linter<'_>, wait: &Wait) -> Option<EventId> {
    let (program, graph) = (linter.program, linter.program.graph());
    let [expected, _] = program.access(wait.poll.event).expected()?;
    // Follow only operations that preserve the value that was read. If a lock bit is masked off, the loop is a
    // wait for that bit to clear.
    let keeps_value = |value| match graph[value].op {
        Op::Phi(_) | Op::Select | Op::Permute | Op::Or | Op::Add | Op::Mul | Op::Shuffle { .. } => {
            true
        }
        Op::And => {
            graph.as_const(graph[value].args[1]).is_some_and(|mask| [0xff, 0xffff].contains(&mask))
        }
        _ => false,
    };
    let slice = program.slice([expected], keeps_value);
    let reads: Vec<_> = slice.into_iter().filter_map(|value| program.reader(value)).collect();
    let is_refreshed =
        reads.iter().any(|&read| wait.cycle.blocks.contains(&program.block_of(read)));
    reads
        .into_iter()
        .find(|&read| !is_refreshed && wait.poll.word.is_touched_by(program, program.access(read)))
}
