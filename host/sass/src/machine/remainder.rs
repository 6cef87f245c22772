//! Branches on a remainder, such as `round % 4 == 0`.
//!
//! A compiler that unrolls a loop leaves arms that its counter can never take. No input reaches the syncs in
//! them. A remainder repeats, so an arm that a whole period of the counter's values has not led to is dead.

use rustc_hash::FxHashMap;

use super::slice::{End, Slice};
use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::values::{Node, Op, Sources, Value};
use crate::limits;

/// A condition that tests the low bits of a loop's counter.
#[derive(Debug)]
pub(super) struct Test {
    pub counter: Value,
    pub period: usize,
    /// The comparison of those bits.
    comparison: Value,
    /// The predicates that the condition is made of, in order, so that it is the last.
    parts: Vec<Value>,
}

pub(super) fn tests(slice: &Slice<'_>) -> FxHashMap<BlockId, Test> {
    let tests = slice.blocks.iter_enumerated().filter_map(|(block, code)| match code.end {
        End::Branch(condition) => Some((block, Test::of(slice.program, condition)?)),
        _ => None,
    });
    tests.collect()
}

impl Test {
    fn of(program: &Program<'_>, condition: Value) -> Option<Self> {
        let graph = program.graph();
        let parts = program.slice([condition], |value| is_logic(graph[value]));
        parts.iter().find_map(|&comparison| {
            let [masked, expected] = operands(graph[comparison], Op::Equal)?;
            let [counter, mask] = operands(graph[masked], Op::And)?;
            let mask = graph.as_const(expected).and(graph.as_const(mask))?;
            let is_counter = program.summaries.sources(counter).has(Sources::PHI);
            (is_counter && mask < limits::PERIOD).then(|| {
                let period = (mask as usize + 1).next_power_of_two();
                Self { counter, period, comparison, parts: parts.clone() }
            })
        })
    }

    /// Whether another remainder would send the branch the other way, with the other predicates as they are.
    pub(super) fn decides(
        &self,
        program: &Program<'_>,
        mut read: impl FnMut(Value) -> u32,
    ) -> bool {
        let [unequal, equal] = [0, 1].map(|remainder| {
            let mut numbers = FxHashMap::default();
            self.parts.iter().fold(0, |_, &part| {
                let node = program.graph()[part];
                let number = if part == self.comparison {
                    remainder
                } else if is_logic(node) {
                    let args = node.args.map(|arg| numbers.get(&arg).copied().unwrap_or(0));
                    node.op.apply(args).unwrap_or_default()
                } else {
                    read(part)
                };
                numbers.insert(part, number);
                number
            })
        });
        unequal != equal
    }
}

fn is_logic(node: Node) -> bool {
    node.is_boolean && matches!(node.op, Op::And | Op::Or | Op::Xor)
}

fn operands(node: Node, op: Op) -> Option<[Value; 2]> {
    (node.op == op).then_some([node.args[0], node.args[1]])
}
