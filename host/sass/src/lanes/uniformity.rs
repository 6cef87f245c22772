//! Which values can differ between threads.

use rustc_hash::FxHashSet;

use super::Lanes;
use crate::flow::{BlockId, Dependence};
use crate::ids::ids;
use crate::values::{Node, Op, Sources, Value};

/// The largest group of threads that are sure to agree on a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Uniformity {
    Block,
    Warp,
    Divergent,
}

impl Lanes<'_> {
    pub(crate) fn uniformity(&self, value: Value) -> Uniformity {
        self.search(value, true, None)
    }

    /// The same for a use in `block`, which threads may come to from different rounds of a loop.
    pub(crate) fn uniformity_at(
        &self,
        value: Value,
        block: BlockId,
        dependence: &Dependence,
    ) -> Uniformity {
        self.search(value, true, Some((block, dependence)))
    }

    /// How far a value can differ other than as its [per-thread values](super::ThreadValues) show, which account
    /// for the thread's index and for the ticket that an atomic hands it.
    pub(crate) fn hidden_uniformity(&self, value: Value) -> Uniformity {
        self.search(value, false, None)
    }

    fn search(
        &self,
        root: Value,
        counts_index: bool,
        used_in: Option<(BlockId, &Dependence)>,
    ) -> Uniformity {
        let graph = self.program.graph();
        let mut widest = Uniformity::Block;
        let mut seen = FxHashSet::default();
        // With each value: whether the index counts there, and the most that it can pass on.
        let mut pending = vec![(root, counts_index, Uniformity::Divergent)];
        while let Some(item @ (value, counts_index, cap)) = pending.pop() {
            if cap <= widest || !seen.insert(item) {
                continue;
            }
            if !self.program.spend(1) {
                return Uniformity::Divergent;
            }
            if let Some(uniformity) = self.uniformity_in_launch(value) {
                widest =
                    widest.max(if counts_index { uniformity.min(cap) } else { Uniformity::Block });
                continue;
            }
            let Node { op, args: [first, second, _], .. } = graph[value];
            let is_opaque = self.program.summaries.sources(value).has(Sources::OPAQUE);
            let (own, inputs_count_index) = match op {
                Op::Ballot | Op::Vote { .. } | Op::Reduce | Op::Match | Op::PerWarp(_) => {
                    widest = widest.max(Uniformity::Warp);
                    continue;
                }
                Op::Shuffle { indexed: true } => {
                    pending.extend([(first, true, cap.min(Uniformity::Warp)), (second, true, cap)]);
                    continue;
                }
                Op::Elect if counts_index => (Uniformity::Divergent, true),
                Op::Read { event, .. }
                    if counts_index && self.program.access(event).is_atomic() =>
                {
                    (Uniformity::Divergent, true)
                }
                _ if op.is_volatile() => (Uniformity::Warp, true),
                _ if op.is_opaque() => (Uniformity::Block, true),
                Op::Read { .. } | Op::FloatCompare(_) | Op::Shuffle { .. } => {
                    (Uniformity::Block, true)
                }
                // Division by a variable goes through a float reciprocal.
                Op::Mul | Op::MulHigh { .. } if is_opaque => (Uniformity::Block, true),
                _ => (Uniformity::Block, counts_index),
            };
            widest = widest.max(own.min(cap));
            pending.extend(graph.inputs(value).map(|input| (input, inputs_count_index, cap)));
            let choosers = self.choosers(value, used_in.map(|(_, dependence)| dependence));
            pending.extend(choosers.map(|condition| (condition, true, cap)));
            let exits = used_in.into_iter().flat_map(|(block, _)| self.exits_between(value, block));
            pending.extend(exits.map(|condition| (condition, true, cap)));
        }
        widest
    }

    /// The conditions that decide which input a phi takes, other than by going round a loop. A branch whose
    /// arms have met again by then does not.
    fn choosers<'a>(
        &'a self,
        value: Value,
        dependence: Option<&'a Dependence>,
    ) -> impl Iterator<Item = Value> + 'a {
        let flow = &self.program.flow;
        let block = self.program.graph()[value].defined_in;
        let merges = self.program.graph().phi(value).is_some() && flow.entries(block).len() > 1;
        let between = ids(if merges { flow.blocks[block].dominator } else { block }..block);
        let is_over = move |at: BlockId| {
            dependence
                .and_then(|it| it.post_dominator[at])
                .is_some_and(|join| at < join && join < block)
        };
        between.filter(move |&at| !is_over(at)).filter_map(|at| self.program.condition(at))
    }

    /// The conditions that leave the loops which hold a phi or a read, and not `block`.
    fn exits_between(&self, value: Value, block: BlockId) -> impl Iterator<Item = Value> + '_ {
        let (flow, node) = (&self.program.flow, self.program.graph()[value]);
        let is_source = node.op.apply([0; 3]).is_none();
        let left = flow
            .loops_around(node.defined_in)
            .take_while(move |&it| is_source && !flow.is_inside(block, it));
        let exits = left.flat_map(move |it| {
            flow.loops[it].blocks.iter().filter(move |&&at| flow.leaves(at, it))
        });
        exits.filter_map(|&at| self.program.condition(at))
    }

    /// For what follows from the launch alone. A comparison with an argument is left out, as a
    /// random argument makes it come out the same for every thread.
    fn uniformity_in_launch(&self, value: Value) -> Option<Uniformity> {
        let sources = self.program.summaries.sources(value);
        if !sources.is_within(Sources::LAUNCH.and(Sources::STACK))
            || sources.has(Sources::COMPARISON) && !sources.is_within(Sources::SHAPE)
        {
            return None;
        }
        if !sources.has(Sources::THREAD) {
            return Some(Uniformity::Block);
        }
        let numbers = self.thread_values.of(value);
        let is_even = |numbers: &[u32]| numbers.iter().all(|&number| number == numbers[0]);
        Some(match (is_even(&numbers), numbers.chunks(32).all(is_even)) {
            (true, _) => Uniformity::Block,
            (_, true) => Uniformity::Warp,
            _ => Uniformity::Divergent,
        })
    }
}
