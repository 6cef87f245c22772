//! `dead-spin`: a reachable loop that nothing can end.

use super::Linter;
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::program::Program;
use crate::facts::values::{Node, Op, Value};
use crate::facts::waits::Loops;
use crate::{Finding, Label, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    for dead in dead_loops(linter) {
        let around = &program.flow.loops[dead];
        let latch = program.flow.blocks[around.header]
            .predecessors
            .last()
            .map_or(around.header, |&latch| latch);
        let at = |block: BlockId| {
            program.flow.blocks[block].code.end.max(program.flow.blocks[block].code.start + 1) - 1
        };
        let conditions = around.blocks.iter().filter_map(|&block| program.condition(block));
        let conditions = conditions
            .chain(program.conditions_met(around.header).take(1).map(|(condition, _)| condition));
        let slice = program.slice(conditions, |value| program.reader(value).is_none());
        let load = slice
            .into_iter()
            .rev()
            .filter_map(|value| program.reader(value))
            .find(|&read| program.block_of(read) < around.header);
        let (message, remedy) = match load {
            Some(_) => (
                "this loop tests a value that was read once before it, so nothing can end it",
                "read the word in each round, with an atomic or volatile load: the compiler moves a plain one out of the loop",
            ),
            None => (
                "nothing can end this loop",
                "give the loop an exit that an atomic or volatile load decides",
            ),
        };
        let primary =
            Label::new(program.kernel, at(latch), "a thread that gets here stays for ever");
        let load = load.map(|load| program.label(load, "the value is read only here"));
        findings.push(Finding::new(Rule::DeadSpin, message, primary, remedy).with(load));
    }
}

/// The dead loops that a thread can get into.
pub(super) fn dead_loops<'a>(linter: &'a Linter<'_>) -> impl Iterator<Item = LoopId> + 'a {
    let (program, flow) = (linter.program, &linter.program.flow);
    let loops = Loops { program, waits: linter.waits };
    flow.loops.indices().filter(move |&this| {
        let around = &flow.loops[this];
        let goes_round = |&latch: &BlockId| {
            latch >= around.header
                && !linter.lanes.threads(latch).is_clear()
                && program.values.is_taken(flow, latch, around.header)
        };
        loops.is_dead(this)
            && flow.blocks[around.header].predecessors.iter().any(goes_round)
            && !is_left_from_unrolling(program, around.header)
    })
}

/// Whether a loop is left over from unrolling. When the compiler finds that the unrolled body can never run, it
/// may leave an empty loop behind the test of the trip count. Such a count is recognised by the `min` or `max`
/// that computes it.
fn is_left_from_unrolling(program: &Program<'_>, header: BlockId) -> bool {
    let graph = program.graph();
    let test = program.conditions_met(header).take(1).map(|(condition, _)| condition);
    let parts = program.slice(test, |value| program.reader(value).is_none());
    let is_bound = |&part: &Value| {
        let Node { op, args: [test, a, b], is_boolean, .. } = graph[part];
        op == Op::Select
            && !is_boolean
            && graph[test].op.is_comparison()
            && graph[test].args.iter().any(|arg| [a, b].contains(arg))
    };
    program.condition(header).is_none() && parts.iter().any(is_bound)
}
