//! Chooses the values to try in a polled word, from what the loop compares the word with.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Poll;
use crate::facts::paths::Facts;
use crate::facts::program::Program;
use crate::facts::values::{Op, Pair, Value};
use crate::facts::words::truncate;
use crate::limits;

/// A value to try in a word: `(value + offset) << shift`, where `value` is zero or something that the thread
/// compares the word with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TrialValue {
    value: Pair,
    offset: u64,
    shift: u32,
}

impl TrialValue {
    pub(crate) const fn number(number: u64) -> Self {
        Self { value: [Value::ZERO; 2], offset: number, shift: 0 }
    }

    /// The number that it is on a path where `facts` hold.
    pub(crate) fn contents(self, program: &Program<'_>, facts: &Facts, size: u32) -> u64 {
        let value = facts.number(program, self.value).unwrap_or_default();
        truncate(value.wrapping_add(self.offset) << self.shift, size)
    }

    /// Whether it is the same for every thread and launch.
    pub(crate) fn is_constant(self, program: &Program<'_>) -> bool {
        self.value.iter().all(|&value| program.graph().as_const(value).is_some())
    }
}

/// How the branches of a loop test a polled word.
#[derive(Debug, Default)]
pub(super) struct Comparisons {
    /// The values that it is compared or combined with.
    pub comparands: Vec<Value>,
    /// The comparands that it may have to equal, each with an offset to try. An ordering comparison is also
    /// tried one above and one below.
    targets: Vec<(Value, i64)>,
    pub compares_floats: bool,
    /// Whether there are more comparands than these.
    pub is_partial: bool,
}

impl Comparisons {
    /// `slice` is the backward slice of the loop's branches, in ascending order.
    pub(super) fn new(program: &Program<'_>, poll: &Poll, slice: &[Value]) -> Self {
        let graph = program.graph();
        let is_poll = |event| {
            program.flow.is_inside(program.block_of(event), poll.within)
                && poll.word.is_touched_by(program, program.access(event))
        };
        let is_read = |value| program.reader(value).is_some_and(is_poll);
        let mut dependent = FxHashSet::default();
        // The second pass carries the dependence across back edges.
        for &value in slice.iter().chain(slice) {
            if is_read(value)
                || graph.told(value).is_some_and(|told| dependent.contains(&told))
                || program.reader(value).is_none()
                    && graph.inputs(value).any(|input| dependent.contains(&input))
            {
                dependent.insert(value);
            }
        }
        program.spend(slice.len());
        let mut tests = Self::default();
        for node in
            slice.iter().filter(|value| dependent.contains(value)).map(|&value| graph[value])
        {
            tests.compares_floats |= matches!(node.op, Op::FloatCompare(_));
            if node.op.is_comparison()
                || !node.is_boolean && matches!(node.op, Op::Add | Op::Xor | Op::And)
            {
                for &other in node.args[..2].iter().filter(|arg| !dependent.contains(arg)) {
                    let is_negation = graph[other].op == Op::Mul
                        && graph.as_const(graph[other].args[1]) == Some(u32::MAX);
                    let other = if is_negation { graph[other].args[0] } else { other };
                    tests.comparands.push(other);
                    match node.op {
                        Op::And => {}
                        Op::Equal | Op::Xor => tests.targets.push((other, 0)),
                        _ => tests.targets.extend([0, 1, -1].map(|offset| (other, offset))),
                    }
                }
            }
        }
        tests.comparands = tests.comparands.into_iter().unique().collect();
        tests.is_partial = tests.comparands.len() > limits::COMPARANDS;
        tests.comparands.truncate(limits::COMPARANDS);
        tests.targets.retain(|(target, _)| tests.comparands.contains(target));
        tests
    }

    /// The likely values, and then the unlikely ones, which suit a field in the upper part of the word.
    pub(super) fn trial_values(&self, size: u32) -> [Vec<TrialValue>; 2] {
        let with = |value: Pair, offset: i64, shift: u32| TrialValue {
            value,
            offset: offset.cast_unsigned(),
            shift,
        };
        let lows = self.comparands.iter().map(|&low| [low, Value::ZERO]);
        let mut likely = [0, 1, 2, u64::MAX].map(TrialValue::number).to_vec();
        likely
            .extend(self.targets.iter().map(|&(low, offset)| with([low, Value::ZERO], offset, 0)));
        let mut unlikely = [u64::MAX >> 33, 1 << 31, 1 << 16].map(TrialValue::number).to_vec();
        let shifts = [8, 16, 24, 32].into_iter().filter(|&shift| shift < 8 * size);
        unlikely.extend(lows.cartesian_product(shifts).map(|(low, shift)| with(low, 0, shift)));
        if size >= 8 {
            // A loop that waits for a 64-bit word to change repeats only while both halves are equal to their
            // comparands.
            let halves =
                self.targets.iter().filter(|(_, offset)| *offset == 0).map(|&(half, _)| half);
            let neighbours = halves.dedup().tuple_windows().flat_map(|(a, b)| [[a, b], [b, a]]);
            likely.extend(neighbours.map(|pair| with(pair, 0, 0)));
            let pairs = self.comparands.iter().cartesian_product(&self.comparands);
            unlikely.extend(pairs.map(|(&low, &high)| with([low, high], 0, 0)));
        }
        [likely, unlikely]
    }
}
