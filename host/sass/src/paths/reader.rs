//! Works out a value from the facts of a path.

use std::cell::RefMut;

use super::{Facts, Reading};
use crate::program::Program;
use crate::values::{Node, Op, Relations, SAMPLE_LANE, Sources, Value};

/// Deeper parts of an expression are taken to be unknown.
const DEPTH_LIMIT: u32 = 32;

/// The last reading of each value, with the number of the reader that made it. One table serves
/// every reader, and never needs clearing.
#[derive(Debug, Default)]
pub(crate) struct Memo {
    reader: u32,
    readings: Vec<(u32, Reading)>,
}

pub(super) struct Reader<'a> {
    program: &'a Program<'a>,
    facts: &'a Facts,
    memo: RefMut<'a, Memo>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(program: &'a Program<'a>, facts: &'a Facts) -> Self {
        let mut memo = program.memo.borrow_mut();
        memo.reader += 1;
        memo.readings.resize(program.graph().len(), (0, Reading::MIXED));
        Self { program, facts, memo }
    }

    pub(super) fn read(&mut self, value: Value, depth: u32) -> Reading {
        let node = self.program.graph()[value];
        if let Op::Const(number) = node.op {
            return Reading::exact(number);
        }
        let traits = &self.program.traits;
        let can_be_pinned = node.is_boolean || matches!(node.op, Op::Phi(_) | Op::Read { .. });
        let pinned = can_be_pinned.then(|| self.facts.find(traits.fingerprint(value))).flatten();
        let is_fixed = node.born == 0 && !traits.sources(value).has(Sources::COMPARISON)
            || (node.born as usize) < self.facts.horizon
                && !node.is_boolean
                && !traits.sources(value).has(Sources::VOTE);
        let reading = match pinned {
            Some(reading) if reading.value().is_some() || node.op.apply([0; 3]).is_none() => {
                reading.or_sample(traits.sample(value))
            }
            _ if is_fixed || depth == DEPTH_LIMIT => Reading::unknown(traits.sample(value)),
            _ if self.memo.readings[value.index()].0 == self.memo.reader => {
                self.memo.readings[value.index()].1
            }
            _ => {
                self.program.spend(1);
                let reading = self.compute(value, node, depth + 1);
                self.memo.readings[value.index()] = (self.memo.reader, reading);
                reading
            }
        };
        if node.is_boolean { reading.narrowed_to_truth() } else { reading }
    }

    fn compute(
        &mut self,
        value: Value,
        Node { op, args, is_boolean, .. }: Node,
        depth: u32,
    ) -> Reading {
        let unknown = Reading::unknown(self.program.traits.sample(value));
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
            // The thread is followed as if it were alone in its warp.
            Op::Shuffle { .. } | Op::Reduce | Op::Vote { .. } => self.read(args[0], depth),
            Op::Ballot => {
                let args =
                    [self.read(args[0], depth), Reading::solo(1 << SAMPLE_LANE), Reading::exact(0)];
                Reading::apply(Op::Mul, args, true)
            }
            Op::Match => Reading::solo(1 << SAMPLE_LANE),
            Op::Elect => Reading::solo(1),
            _ if matches!(op, Op::Other(_)) || op.apply([0; 3]).is_none() => unknown,
            _ => {
                let mut readings = args.map(|arg| self.read(arg, depth));
                if readings.iter().any(|reading| reading.is_solo()) {
                    // A vote is compared with the lane's own number, which is then the sample's.
                    let traits = &self.program.traits;
                    for (reading, arg) in readings.iter_mut().zip(args) {
                        if traits.sources(arg).is_within(Sources::THREAD) {
                            *reading = Reading::solo(reading.bits);
                        }
                    }
                }
                let args = readings;
                match op {
                    Op::FloatCompare(Relations { unordered, .. })
                        if self.facts.witness_is_nan && args.iter().any(|arg| arg.is_witness()) =>
                    {
                        Reading::witness(unordered.into())
                    }
                    _ => Reading::apply(op, args, is_boolean && !op.is_comparison()),
                }
            }
        }
    }
}
