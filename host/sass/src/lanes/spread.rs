//! Which values can differ between threads.

use rustc_hash::FxHashSet;

use super::Lanes;
use crate::values::{Node, Op, Sources, Value};

/// The smallest groups of threads between which a value can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Spread {
    Blocks,
    Warps,
    Lanes,
}

impl Lanes<'_> {
    pub(crate) fn spread(&self, value: Value) -> Spread {
        self.search(value, true)
    }

    /// How far a value can differ other than as its [column](super::Columns) shows, which accounts
    /// for the thread's index and for the ticket that an atomic hands it.
    pub(crate) fn hidden_spread(&self, value: Value) -> Spread {
        self.search(value, false)
    }

    fn search(&self, root: Value, counts_index: bool) -> Spread {
        let graph = self.program.graph();
        let mut widest = Spread::Blocks;
        let mut seen = FxHashSet::default();
        // With each value: whether the index counts there, and the most that it can pass on.
        let mut pending = vec![(root, counts_index, Spread::Lanes)];
        while let Some(item @ (value, counts_index, cap)) = pending.pop() {
            if cap <= widest || !seen.insert(item) {
                continue;
            }
            if !self.program.spend(1) {
                return Spread::Lanes;
            }
            if let Some(spread) = self.spread_by_column(value) {
                widest = widest.max(if counts_index { spread.min(cap) } else { Spread::Blocks });
                continue;
            }
            let Node { op, args: [first, second, _], .. } = graph[value];
            let is_opaque = self.program.traits.sources(value).has(Sources::OPAQUE);
            let (own, inputs_count_index) = match op {
                Op::Ballot | Op::Vote { .. } | Op::Reduce | Op::Match | Op::PerWarp(_) => {
                    widest = widest.max(Spread::Warps);
                    continue;
                }
                Op::Shuffle { indexed: true } => {
                    pending.extend([(first, true, cap.min(Spread::Warps)), (second, true, cap)]);
                    continue;
                }
                Op::Elect if counts_index => (Spread::Lanes, true),
                Op::Read { event, .. }
                    if counts_index && self.program.access(event as usize).is_atomic() =>
                {
                    (Spread::Lanes, true)
                }
                Op::Volatile => (Spread::Warps, true),
                Op::Read { .. } | Op::Other(_) | Op::FloatCompare(_) | Op::Shuffle { .. } => {
                    (Spread::Blocks, true)
                }
                // Division by a variable goes through a float reciprocal.
                Op::Mul | Op::MulHigh { .. } if is_opaque => (Spread::Blocks, true),
                _ => (Spread::Blocks, counts_index),
            };
            widest = widest.max(own.min(cap));
            pending.extend(graph.inputs(value).map(|input| (input, inputs_count_index, cap)));
            pending.extend(self.choosers(value).map(|condition| (condition, true, cap)));
        }
        widest
    }

    /// The conditions that decide which input a phi takes, other than by going round a loop.
    fn choosers(&self, value: Value) -> impl Iterator<Item = Value> + '_ {
        let flow = &self.program.flow;
        let block = self.program.graph()[value].born as usize;
        let merges = self.program.graph().phi(value).is_some() && flow.entries(block).len() > 1;
        let between = if merges { flow.blocks[block].dominator..block } else { 0..0 };
        between.filter_map(|at| self.program.condition(at))
    }

    /// For what follows from the launch alone. A comparison with an argument is left out, as a
    /// random argument makes it come out the same for every thread.
    fn spread_by_column(&self, value: Value) -> Option<Spread> {
        let sources = self.program.traits.sources(value);
        if !sources.is_within(Sources::LAUNCH.and(Sources::STACK))
            || sources.has(Sources::COMPARISON) && !sources.is_within(Sources::SHAPE)
        {
            return None;
        }
        if !sources.has(Sources::THREAD) {
            return Some(Spread::Blocks);
        }
        let column = self.columns.of(value);
        let is_even = |numbers: &[u32]| numbers.iter().all(|&number| number == numbers[0]);
        Some(match (is_even(&column), column.chunks(32).all(is_even)) {
            (true, _) => Spread::Blocks,
            (_, true) => Spread::Warps,
            _ => Spread::Lanes,
        })
    }
}
