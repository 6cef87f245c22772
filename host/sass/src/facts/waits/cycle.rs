//! The part of a loop that a waiting thread repeats, and whether that must end by itself.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::facts::flow::{BlockId, LoopId};
use crate::facts::paths::Facts;
use crate::facts::program::Program;
use crate::facts::values::{Node, Op, Value};
use crate::facts::words::Word;

pub(crate) type FlowEdge = (BlockId, BlockId);

/// Paths from a block back to itself.
#[derive(Clone, Debug)]
pub(crate) struct Cycle {
    start: BlockId,
    edges: BTreeSet<FlowEdge>,
    pub blocks: BTreeSet<BlockId>,
    /// What holds at the end of every iteration.
    pub facts: Facts,
    /// Whether values that are not modelled are assumed to stay constant, so that they cannot end the loop.
    /// Otherwise they are assumed to change.
    is_pessimistic: bool,
}

impl Cycle {
    /// The part of `edges` that leads from `start` back to it, if any does.
    pub(super) fn through(
        start: BlockId,
        edges: &BTreeSet<FlowEdge>,
        facts: Facts,
    ) -> Option<Self> {
        let reversed = edges.iter().map(|&(from, to)| (to, from)).collect();
        let blocks = &reachable(start, edges) & &reachable(start, &reversed);
        let edges = edges
            .iter()
            .copied()
            .filter(|(from, to)| blocks.contains(from) && blocks.contains(to))
            .collect();
        blocks.contains(&start).then_some(Self {
            start,
            edges,
            blocks,
            facts,
            is_pessimistic: false,
        })
    }

    /// All paths around a poll's loop.
    pub(super) fn whole(program: &Program<'_>, poll: &super::Poll) -> Option<Self> {
        let flow = &program.flow;
        let edges = flow.loops[poll.within]
            .blocks
            .iter()
            .flat_map(|&from| flow.blocks[from].successors.iter().map(move |&to| (from, to)));
        Self::through(poll.block, &edges.collect(), Facts::default())
    }

    /// What is left without the blocks that `remove` picks.
    pub(super) fn without(&self, mut remove: impl FnMut(BlockId) -> bool) -> Option<Self> {
        let removed: BTreeSet<_> =
            self.blocks.iter().copied().filter(|&block| remove(block)).collect();
        let edges =
            self.edges.iter().copied().filter(|(from, _)| !removed.contains(from)).collect();
        let rest = Self::through(self.start, &edges, self.facts.clone())?;
        Some(Self { is_pessimistic: self.is_pessimistic, ..rest })
    }

    /// Whether the cycle is endless if the values that are not modelled stay constant.
    pub(super) fn may_be_endless(&self, program: &Program<'_>, word: &Word) -> bool {
        Self { is_pessimistic: true, ..self.clone() }.is_endless(program, word)
    }

    /// Whether a thread can repeat the cycle for ever: no counter, clock or moving pointer ends it.
    pub(super) fn is_endless(&self, program: &Program<'_>, word: &Word) -> bool {
        if self.changes(program, word, word.address) {
            return false;
        }
        let mut rest = self.clone();
        // Remove each block whose changing condition can leave the cycle. Branches to those blocks then leave
        // it too, so repeat until nothing more is removed.
        loop {
            let can_leave = |block: BlockId| {
                program.flow.blocks[block]
                    .successors
                    .iter()
                    .any(|&to| !rest.edges.contains(&(block, to)))
            };
            let ends = |block| {
                can_leave(block)
                    && program
                        .condition(block)
                        .is_none_or(|condition| rest.changes(program, word, condition))
            };
            match rest.without(ends) {
                Some(less)
                    if less.blocks.len() < rest.blocks.len()
                        && program.spend(less.blocks.len()) =>
                {
                    rest = less;
                }
                less => return less.is_some(),
            }
        }
    }

    /// Whether `value` keeps changing while no other thread writes to memory.
    pub(super) fn changes(&self, program: &Program<'_>, word: &Word, value: Value) -> bool {
        let graph = program.graph();
        let slice = self.walk(program, [value]);
        slice.iter().any(|&(value, _)| match graph[value].op {
            _ if graph.told(value).is_some() => false,
            op if op.is_volatile() => !(op.is_unmodelled() && self.is_pessimistic),
            Op::Read { event, .. } => {
                let access = program.access(event);
                let own = Word::of(program, access);
                let mut accesses = self.blocks.iter().flat_map(|&block| program.accesses_in(block));
                !word.is_touched_by(program, access)
                    && accesses
                        .any(|(_, other)| other.writes() && own.is_touched_by(program, other))
            }
            Op::Phi(_) => {
                self.walk(program, self.live_inputs(program, value)).contains(&(value, true))
            }
            _ => false,
        })
    }

    /// The backward slice of `roots` within the cycle. Each value comes with whether arithmetic lies between it
    /// and a root, since a value that is only copied around a loop does not change.
    fn walk(
        &self,
        program: &Program<'_>,
        roots: impl IntoIterator<Item = Value>,
    ) -> FxHashSet<(Value, bool)> {
        let mut seen = FxHashSet::default();
        let mut pending: Vec<_> = roots.into_iter().map(|root| (root, false)).collect();
        while let Some((value, is_computed)) = pending.pop() {
            let node = program.graph()[value];
            let is_made_elsewhere =
                node.op.apply([0; 3]).is_none() && !self.blocks.contains(&(node.defined_in));
            let is_older = self.blocks.first().is_some_and(|&first| node.defined_in < first);
            if is_made_elsewhere
                || is_older
                || !seen.insert((value, is_computed))
                || !program.spend(1)
            {
                continue;
            }
            // Applying these again and again does not keep changing a value.
            let only_moves = node.is_boolean
                || program.graph().told(value).is_some()
                || matches!(
                    node.op,
                    Op::Phi(_)
                        | Op::Select
                        | Op::And
                        | Op::Or
                        | Op::Permute
                        | Op::Ballot
                        | Op::Shuffle { .. }
                );
            pending.extend(
                self.live_inputs(program, value)
                    .into_iter()
                    .map(|input| (input, is_computed || !only_moves)),
            );
        }
        seen
    }

    /// A value's inputs, without those that the cycle's edges and facts rule out.
    fn live_inputs(&self, program: &Program<'_>, value: Value) -> Vec<Value> {
        let graph = program.graph();
        let Node { op, args: [a, b, c], defined_in, is_boolean, .. } = graph[value];
        let truth = |value| self.facts.truth(program, value);
        if let Some(told) = graph.told(value) {
            return vec![told];
        }
        if let Some(phi) = graph.phi(value) {
            let inputs =
                phi.inputs.iter().filter(|&&(from, _)| self.edges.contains(&(from, defined_in)));
            return inputs.map(|&(_, input)| input).collect();
        }
        match op {
            Op::Select if truth(a) == Some(true) => vec![a, b],
            Op::Select if truth(a) == Some(false) => vec![a, c],
            Op::And | Op::Or if is_boolean => {
                let decisive = [a, b].into_iter().find(|&side| truth(side) == Some(op == Op::Or));
                decisive.map_or(vec![a, b], |side| vec![side])
            }
            _ => graph.inputs(value).collect(),
        }
    }
}

/// The blocks that one or more edges lead to from `start`.
pub(super) fn reachable(start: BlockId, edges: &BTreeSet<FlowEdge>) -> BTreeSet<BlockId> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(block) = pending.pop() {
        pending.extend(
            edges
                .range((block, BlockId::ENTRY)..(block + 1, BlockId::ENTRY))
                .map(|&(_, to)| to)
                .filter(|&to| reached.insert(to)),
        );
    }
    reached
}

/// Whether `value` changes in every iteration of a loop, on every path: it is computed from a clock, or from an
/// induction variable.
pub(super) fn always_changes(program: &Program<'_>, value: Value, of_loop: LoopId) -> bool {
    let (graph, header) = (program.graph(), program.flow.loops[of_loop].header);
    let terms = |value: Value| {
        program.slice([value], |part| {
            let Node { op, defined_in, is_boolean, .. } = graph[part];
            let is_choice = matches!(op, Op::Select | Op::Phi(_))
                || is_boolean && matches!(op, Op::And | Op::Or);
            defined_in >= header && !is_choice
        })
    };
    let steps = |phi: Value, input: Value| {
        matches!(graph[input].op, Op::Add | Op::Read { .. }) && terms(input).contains(&phi)
    };
    terms(value).into_iter().any(|term| match graph.phi(term) {
        Some(phi) => {
            graph[term].defined_in == header
                && phi.inputs.iter().all(|&(from, input)| from < header || steps(term, input))
        }
        None => {
            matches!(graph[term].op, Op::Clock | Op::Outcome)
                && graph[term].defined_in >= header
                && graph.told(term).is_none()
        }
    })
}

/// Whether every iteration of a loop passes an exit that a counter or a clock decides.
pub(super) fn is_counted(program: &Program<'_>, of_loop: LoopId) -> bool {
    let flow = &program.flow;
    let header = flow.loops[of_loop].header;
    let latches = flow.blocks[header].predecessors.iter().copied().filter(|&from| from >= header);
    let last = latches.reduce(|a, b| flow.common_dominator(a, b));
    let dominators =
        std::iter::successors(last, |&at| (at > header).then(|| flow.blocks[at].dominator));
    let mut exits = dominators.filter(|&at| flow.leaves(at, of_loop));
    exits.any(|exit| {
        program.condition(exit).is_some_and(|condition| always_changes(program, condition, of_loop))
    })
}
