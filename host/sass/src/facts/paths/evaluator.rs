//! Abstract evaluation of a value under the facts of one path.

use std::cell::RefMut;

use super::{Facts, KnownBits};
use crate::facts::program::Program;
use crate::facts::values::{Node, Op, Relations, SAMPLE_LANE, Sources, Value};
use crate::limits;

/// The last result for each value, tagged with the evaluator that computed it. All evaluators share this one
/// table, and the tags save clearing it.
#[derive(Debug, Default)]
pub(crate) struct Memo {
    evaluator: u32,
    all_bits: Vec<(u32, KnownBits)>,
}

pub(super) struct Evaluator<'a> {
    program: &'a Program<'a>,
    facts: &'a Facts,
    memo: RefMut<'a, Memo>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(program: &'a Program<'a>, facts: &'a Facts) -> Self {
        let mut memo = program.memo.borrow_mut();
        memo.evaluator += 1;
        memo.all_bits.resize(program.graph().len(), (0, KnownBits::LOST));
        Self { program, facts, memo }
    }

    pub(super) fn read(&mut self, value: Value, depth: u32) -> KnownBits {
        let node = self.program.graph()[value];
        if let Op::Const(number) = node.op {
            return KnownBits::exact(number);
        }
        let summaries = &self.program.summaries;
        let can_be_pinned = node.is_boolean || matches!(node.op, Op::Phi(_) | Op::Read { .. });
        let pinned = can_be_pinned.then(|| self.facts.find(summaries.fingerprint(value))).flatten();
        let sources = summaries.sources(value);
        let is_fixed = !node.is_boolean
            && (node.defined_in == 0 && !sources.has(Sources::COMPARISON)
                || node.defined_in < self.facts.horizon && !sources.has(Sources::VOTE));
        let bits = match pinned {
            Some(bits) if bits.value().is_some() || node.op.apply([0; 3]).is_none() => {
                bits.or_sample(summaries.sample(value))
            }
            _ if is_fixed || depth == limits::EXPRESSION_DEPTH => {
                KnownBits::unknown(summaries.sample(value))
            }
            _ if self.memo.all_bits[value.index()].0 == self.memo.evaluator => {
                self.memo.all_bits[value.index()].1
            }
            _ => {
                self.program.spend(1);
                let bits = self.compute(value, node, depth + 1);
                self.memo.all_bits[value.index()] = (self.memo.evaluator, bits);
                bits
            }
        };
        if node.is_boolean { bits.narrowed_to_truth() } else { bits }
    }

    fn compute(
        &mut self,
        value: Value,
        Node { op, args, is_boolean, .. }: Node,
        depth: u32,
    ) -> KnownBits {
        let unknown = KnownBits::unknown(self.program.summaries.sample(value));
        if let Some(told) = self.program.graph().told(value) {
            return Some(self.read(told, depth))
                .filter(|bits| bits.is_informative())
                .unwrap_or(unknown);
        }
        match op {
            Op::Select => match self.read(args[0], depth) {
                condition if condition.value().is_some() => {
                    self.read(args[if condition.bits != 0 { 1 } else { 2 }], depth)
                }
                condition => {
                    let [then, otherwise] = [1, 2].map(|arm| self.read(args[arm], depth));
                    if condition.bits != 0 { then.meet(otherwise) } else { otherwise.meet(then) }
                }
            },
            // The thread is analysed as if it were the only active lane of its warp.
            Op::Shuffle { .. } | Op::Reduce | Op::Vote { .. } => self.read(args[0], depth),
            Op::Ballot => {
                let args = [
                    self.read(args[0], depth),
                    KnownBits::single_lane(1 << SAMPLE_LANE),
                    KnownBits::exact(0),
                ];
                KnownBits::apply(Op::Mul, args, true)
            }
            Op::Match => KnownBits::single_lane(1 << SAMPLE_LANE),
            Op::Elect => KnownBits::single_lane(1),
            _ if op.is_opaque() || op.apply([0; 3]).is_none() => unknown,
            _ => {
                let mut all_bits = args.map(|arg| self.read(arg, depth));
                if all_bits.iter().any(|bits| bits.is_single_lane()) {
                    // The vote was evaluated for the sample lane, so whatever depends only on the thread index
                    // must be that lane's too.
                    let summaries = &self.program.summaries;
                    for (bits, arg) in all_bits.iter_mut().zip(args) {
                        if summaries.sources(arg).is_within(Sources::THREAD) {
                            *bits = KnownBits::single_lane(bits.bits);
                        }
                    }
                }
                let args = all_bits;
                match op {
                    Op::FloatCompare(Relations { unordered, .. })
                        if self.facts.trial_is_nan
                            && args.iter().any(|arg| arg.is_from_trial()) =>
                    {
                        KnownBits::trial(unordered.into())
                    }
                    _ => KnownBits::apply(op, args, is_boolean && !op.is_comparison()),
                }
            }
        }
    }
}
