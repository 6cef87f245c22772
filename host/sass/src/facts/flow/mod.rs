//! A kernel's control-flow graph, as one thread sees it.
//!
//! Every call is inlined, and a predicated instruction other than arithmetic becomes a branch around that
//! instruction. Later analyses therefore deal with neither calls nor predicates. Basic blocks are numbered in
//! reverse postorder, so only a loop's back edge leads to the same or a lower number.

mod dependence;
mod expand;
mod pointees;
mod structure;

use std::ops::Range;

use index_vec::IndexVec;
use smallvec::SmallVec;

use crate::Kernel;
use crate::ids::ids;
pub(crate) use crate::ids::{BlockId, LoopId};
use crate::undecided::Undecided;
pub(crate) use dependence::Dependence;
pub(crate) use pointees::Pointees;
pub(crate) use structure::Loop;

#[derive(Debug)]
pub(crate) struct Flow {
    pub blocks: IndexVec<BlockId, BasicBlock>,
    pub loops: IndexVec<LoopId, Loop>,
    /// The first construct that could not be followed, which makes the kernel's verdict `unknown`.
    pub undecided: Option<Undecided>,
    /// For each inlined copy of a function, the call that it replaces. Copy 0 is the kernel itself.
    calls: Vec<Call>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BasicBlock {
    pub code: Range<usize>,
    /// The inlined copy that it belongs to.
    pub copy: usize,
    /// The instruction whose predicate decides between two successors. The first is taken if it is true.
    pub test: Option<usize>,
    pub successors: SmallVec<[BlockId; 2]>,
    /// In ascending order.
    pub predecessors: SmallVec<[BlockId; 2]>,
    /// Whether it stands for one predicated instruction. Unlike a real branch, that does not make a warp
    /// diverge.
    pub is_predicated: bool,
    /// Whether it ends in a call that was inlined, so that its successors are the callees' entries.
    pub enters_callee: bool,
    /// Its immediate dominator: the last block that every path to it passes through.
    pub dominator: BlockId,
    /// Its interval in a preorder walk of the dominator tree, which answers [`Flow::dominates`] at once.
    span: Range<usize>,
    pub innermost_loop: Option<LoopId>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Call {
    caller: usize,
    instruction: usize,
}

impl Flow {
    pub(crate) fn new(kernel: &Kernel, pointees: &Pointees) -> Self {
        let mut flow = expand::expand(kernel, pointees);
        flow.renumber();
        flow.find_dominators();
        flow.find_loops();
        flow
    }

    /// The call instructions that lead to `block`, innermost first.
    pub(crate) fn call_sites(&self, block: BlockId) -> impl Iterator<Item = usize> + '_ {
        let copies = std::iter::successors(Some(self.blocks[block].copy), |&copy| {
            Some(self.calls[copy].caller)
        });
        copies.take_while(|&copy| copy != 0).map(|copy| self.calls[copy].instruction)
    }

    /// Whether every path to `block` passes through `dominator`.
    pub(crate) fn dominates(&self, dominator: BlockId, block: BlockId) -> bool {
        self.blocks[dominator].span.contains(&self.blocks[block].span.start)
    }

    /// The predecessors of `block`, leaving out back edges.
    pub(crate) fn entries(&self, block: BlockId) -> &[BlockId] {
        let predecessors = &self.blocks[block].predecessors;
        &predecessors[..predecessors.partition_point(|&from| from < block)]
    }

    pub(crate) fn is_header(&self, block: BlockId) -> bool {
        self.blocks[block].predecessors.last().is_some_and(|&from| from >= block)
    }

    /// The two-way branches that every path to `block` has taken, nearest first. Each is an edge: the branching
    /// block, and the successor that was taken.
    pub(crate) fn branches_taken(
        &self,
        block: BlockId,
    ) -> impl Iterator<Item = (BlockId, BlockId)> + '_ {
        let dominators =
            std::iter::successors(Some(block), |&at| (at != 0).then(|| self.blocks[at].dominator));
        dominators.filter_map(|to| match *self.entries(to) {
            [from] if self.blocks[from].test.is_some() => Some((from, to)),
            _ => None,
        })
    }

    /// The loops that contain `block`, innermost first.
    pub(crate) fn loops_around(&self, block: BlockId) -> impl Iterator<Item = LoopId> + '_ {
        std::iter::successors(self.blocks[block].innermost_loop, |&inner| self.loops[inner].parent)
    }

    pub(crate) fn is_inside(&self, block: BlockId, of_loop: LoopId) -> bool {
        self.loops_around(block)
            .take_while(|&around| around <= of_loop)
            .any(|around| around == of_loop)
    }

    /// Whether an edge leads from `block` out of a loop.
    pub(crate) fn leaves(&self, block: BlockId, of_loop: LoopId) -> bool {
        self.blocks[block].successors.iter().any(|&to| !self.is_inside(to, of_loop))
    }

    /// Where a branch goes if it leaves its innermost loop.
    pub(crate) fn way_out(&self, branch: BlockId) -> Option<BlockId> {
        let around = self.blocks[branch].innermost_loop?;
        self.blocks[branch].successors.iter().copied().find(|&to| !self.is_inside(to, around))
    }

    /// The lowest-numbered block that a thread in `block` can reach: the header of its outermost loop, or else
    /// `block` itself.
    pub(crate) fn earliest_from(&self, block: BlockId) -> BlockId {
        self.loops_around(block).last().map_or(block, |outermost| self.loops[outermost].header)
    }

    /// Whether a thread can get from one block to the other, by back edges too.
    pub(crate) fn can_reach(&self, from: BlockId, to: BlockId) -> bool {
        self.leads_forward(self.earliest_from(from), to)
    }

    /// Whether a thread can get from one block to the other without taking a back edge.
    pub(crate) fn leads_forward(&self, from: BlockId, to: BlockId) -> bool {
        if from >= to || self.dominates(from, to) {
            return from <= to;
        }
        let place = |block: BlockId| block.index() - from.index();
        let mut reached = vec![false; place(to) + 1];
        reached[0] = true;
        for block in ids(from + 1..to + 1) {
            reached[place(block)] =
                self.entries(block).iter().any(|&entry| entry >= from && reached[place(entry)]);
        }
        reached[place(to)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{flow, kernel};

    #[test]
    fn copies_a_callee_for_each_call() {
        let flow =
            flow(&kernel(90, "CALL.REL ->f; CALL.REL ->f; EXIT; f: @P0 BRA ->f; RET.REL R2"));
        assert_eq!((flow.loops.len(), &flow.undecided), (2, &None));
        let sites: Vec<Vec<_>> =
            flow.loops.iter().map(|found| flow.call_sites(found.header).collect()).collect();
        assert_eq!(sites, [[1], [0]]);
    }

    #[test]
    fn branches_round_a_predicated_store_but_not_round_arithmetic() {
        let flow = flow(&kernel(90, "@P0 MOV R0, R1; @P0 STG.E [R2], R0; EXIT"));
        let predicated: Vec<_> = flow.blocks.iter().filter(|block| block.is_predicated).collect();
        assert!(matches!(predicated[..], [block] if block.code == (1..2)));
    }

    #[test]
    fn nests_loops() {
        let flow = flow(&kernel(90, "a: NOP; b: @P0 BRA ->b; @P1 BRA ->a; EXIT"));
        let [inner, outer] = &flow.loops.raw[..] else { panic!("two loops") };
        assert_eq!((inner.parent, outer.parent), (Some(LoopId::new(1)), None));
        assert!(
            flow.dominates(outer.header, inner.header)
                && !flow.dominates(inner.header, outer.header)
        );
        assert!(flow.is_inside(inner.header, 1.into()) && !flow.is_inside(outer.header, 0.into()));
    }

    #[test]
    fn says_what_it_cannot_follow() {
        for (code, reason) in [
            ("BRX R4 -0x10; EXIT", "jump table"),
            ("BRA ->nowhere", "cut short"),
            ("MOV R0, R1", "cut short"),
            ("CALL.REL ->f; EXIT; f: FROB R0; CALL.REL ->f; RET.REL R2", "recursive"),
            ("CALL.REL ->f; EXIT; f: CALL.ABS `(lock); CALL.REL ->f; RET.REL R2", "recursive"),
            (
                "CALL.REL ->f; EXIT; f: ATOM.E.EXCH PT, R0, [R2], R0; CALL.REL ->f; RET.REL R2",
                "recursive",
            ),
        ] {
            let found = flow(&kernel(90, code)).undecided.unwrap().reason;
            assert!(found.contains(reason), "{code}: {found}");
        }
    }
}
