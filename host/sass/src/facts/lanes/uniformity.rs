//! Uniformity analysis: whether a value is the same across a thread block or a warp, or may differ between
//! lanes.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Lanes;
use crate::facts::flow::{BlockId, Dependence};
use crate::facts::values::{Bytes, Node, Op, Phi, Sources, Value};
use crate::ids::ids;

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

    /// The uniformity of `value` where `block` uses it. This includes temporal divergence: threads may have
    /// left a loop in different iterations.
    pub(crate) fn uniformity_at(
        &self,
        value: Value,
        block: BlockId,
        dependence: &Dependence,
    ) -> Uniformity {
        self.search(value, true, Some((block, dependence)))
    }

    /// The uniformity that remains once the thread index and the results of atomics are set aside. The
    /// [per-thread values](super::ThreadValues) show those two, so this says how far they can be trusted.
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
        // Each entry has a value, the bytes of it that matter, whether the thread index counts as divergence
        // there, and the worst uniformity that it can pass on to the root.
        let mut pending = vec![(root, Bytes::ALL, counts_index, Uniformity::Divergent)];
        while let Some(item @ (value, bytes, counts_index, cap)) = pending.pop() {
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
                    let inputs = [(first, cap.min(Uniformity::Warp)), (second, cap)];
                    pending.extend(inputs.map(|(input, cap)| (input, Bytes::ALL, true, cap)));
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
            let inputs = graph.inputs_of(value, bytes).into_iter();
            pending.extend(inputs.map(|(input, bytes)| (input, bytes, inputs_count_index, cap)));
            let deciding_conditions =
                self.deciding_conditions(value, bytes, used_in.map(|(_, dependence)| dependence));
            let exits = used_in.into_iter().flat_map(|(block, _)| self.exits_between(value, block));
            pending.extend(
                deciding_conditions
                    .chain(exits)
                    .map(|condition| (condition, Bytes::ALL, true, cap)),
            );
        }
        widest
    }

    /// The branch conditions that decide which input a phi takes, other than at a back edge. A branch is left
    /// out if its arms rejoin before the phi, or rejoin at the phi with the same input.
    fn deciding_conditions<'a>(
        &'a self,
        value: Value,
        bytes: Bytes,
        dependence: Option<&'a Dependence>,
    ) -> impl Iterator<Item = Value> + 'a {
        let (flow, graph) = (&self.program.flow, self.program.graph());
        let block = graph[value].defined_in;
        let merge = graph.phi(value).filter(|_| flow.entries(block).len() > 1);
        let between = ids(merge.map_or(block, |_| flow.blocks[block].dominator)..block);
        let ahead = dependence.and(merge).and_then(|phi| self.inputs_ahead(phi, bytes));
        let is_over = move |at: BlockId| {
            let has_one_input = || ahead.as_ref()?.get(&at).filter(|inputs| inputs.len() == 1);
            dependence.and_then(|it| it.post_dominator[at]).is_some_and(|join| {
                at < join && join < block || join == block && has_one_input().is_some()
            })
        };
        between.filter(move |&at| !is_over(at)).filter_map(|at| self.program.condition(at))
    }

    /// For each block that leads to a phi, up to two of the inputs that a thread from there may bring. `None`
    /// if the phi's inputs are all different.
    fn inputs_ahead(
        &self,
        phi: &Phi,
        bytes: Bytes,
    ) -> Option<FxHashMap<BlockId, SmallVec<[Value; 2]>>> {
        let (flow, graph) = (&self.program.flow, self.program.graph());
        let block = graph[phi.value].defined_in;
        let inputs = phi.inputs.iter().map(|&(from, input)| (from, graph.narrowed(input, bytes)));
        let mut pending = inputs.collect_vec();
        if pending.iter().map(|&(_, input)| input).all_unique() {
            return None;
        }
        let first = flow.earliest_from(flow.blocks[block].dominator);
        let mut ahead = FxHashMap::<_, SmallVec<_>>::default();
        while let Some((at, input)) = pending.pop() {
            let known = ahead.entry(at).or_default();
            if at >= first && at != block && known.len() < 2 && !known.contains(&input) {
                known.push(input);
                pending.extend(flow.blocks[at].predecessors.iter().map(|&from| (from, input)));
            }
        }
        Some(ahead)
    }

    /// For a phi or a read, the exit conditions of the loops that contain it and do not contain `block`.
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

    /// The uniformity of a value that depends only on the launch, found by evaluating it. Comparisons with an
    /// argument are excluded, because a random argument would give every thread the same result.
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
