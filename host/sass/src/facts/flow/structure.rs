//! Block order, dominators and loops.

use index_vec::{IndexVec, index_vec};

use super::{BlockId, Flow, LoopId};
use crate::limits;
use crate::undecided::Undecided;

#[derive(Debug)]
pub(crate) struct Loop {
    pub header: BlockId,
    pub parent: Option<LoopId>,
    /// In ascending order, those of inner loops included.
    pub blocks: Vec<BlockId>,
}

impl Flow {
    /// Sorts the blocks into reverse postorder, as near to the order of the code as that allows.
    pub(super) fn renumber(&mut self) {
        let mut postorder = Vec::with_capacity(self.blocks.len());
        let mut seen: IndexVec<BlockId, _> = index_vec![false; self.blocks.len()];
        let mut pending = vec![(BlockId::ENTRY, false)];
        while let Some((block, is_done)) = pending.pop() {
            if is_done {
                postorder.push(block);
            } else if !std::mem::replace(&mut seen[block], true) {
                pending.push((block, true));
                let mut successors = self.blocks[block].successors.clone();
                // Visit a predicated exit first. That numbers it after everything else, and so outside any
                // loop.
                successors.sort_by_key(|&to| {
                    (self.blocks[to].successors.is_empty(), self.blocks[to].code.start)
                });
                pending.extend(successors.into_iter().map(|to| (to, false)));
            }
        }
        let mut number: IndexVec<BlockId, _> = index_vec![BlockId::ENTRY; self.blocks.len()];
        for (new, &old) in postorder.iter().rev().enumerate() {
            number[old] = BlockId::new(new);
        }
        self.blocks =
            postorder.iter().rev().map(|&old| std::mem::take(&mut self.blocks[old])).collect();
        for from in self.blocks.indices() {
            for position in 0..self.blocks[from].successors.len() {
                let to = number[self.blocks[from].successors[position]];
                self.blocks[from].successors[position] = to;
                if self.blocks[to].predecessors.last() != Some(&from) {
                    self.blocks[to].predecessors.push(from);
                }
            }
        }
    }

    /// One pass of Cooper, Harvey and Kennedy's dominator algorithm. That is exact unless the graph is
    /// irreducible, with a loop that has two entries.
    pub(super) fn find_dominators(&mut self) {
        for block in self.blocks.indices().skip(1) {
            let common = self
                .entries(block)
                .iter()
                .rev()
                .copied()
                .reduce(|a, b| self.common_dominator(a, b));
            self.blocks[block].dominator = common.unwrap_or_default();
        }
        let mut sizes: IndexVec<BlockId, _> = index_vec![1; self.blocks.len()];
        for block in self.blocks.indices().skip(1).rev() {
            sizes[self.blocks[block].dominator] += sizes[block];
        }
        let mut next_free: IndexVec<BlockId, _> = index_vec![0; self.blocks.len()];
        for (block, size) in sizes.into_iter_enumerated() {
            let dominator = self.blocks[block].dominator;
            let start = next_free[dominator];
            next_free[dominator] += size;
            next_free[block] = start + 1;
            self.blocks[block].span = start..start + size;
        }
    }

    pub(crate) fn common_dominator(&self, mut a: BlockId, mut b: BlockId) -> BlockId {
        while a != b {
            (a, b) = (a.min(b), self.blocks[a.max(b)].dominator);
        }
        a
    }

    /// Finds the natural loops, inner ones first, by walking backwards from each header's back edges.
    pub(super) fn find_loops(&mut self) {
        let mut depths: IndexVec<LoopId, usize> = IndexVec::new();
        for header in self.blocks.indices().rev() {
            if !self.is_header(header) {
                continue;
            }
            let this = self.loops.push(Loop { header, parent: None, blocks: Vec::new() });
            let (mut blocks, mut depth) = (vec![header], 1);
            self.blocks[header].innermost_loop = Some(this);
            let mut pending = self.blocks[header].predecessors.to_vec();
            while let Some(block) = pending.pop() {
                match self.loops_around(block).last() {
                    _ if block < header => {}
                    Some(outermost) if outermost == this => {}
                    Some(inner) => {
                        self.loops[inner].parent = Some(this);
                        depth = depth.max(depths[inner] + 1);
                        blocks.extend(&self.loops[inner].blocks);
                        pending.extend(
                            self.loops[inner]
                                .blocks
                                .iter()
                                .flat_map(|&at| self.entries(at))
                                .filter(|&&from| from < self.loops[inner].header),
                        );
                    }
                    None => {
                        self.blocks[block].innermost_loop = Some(this);
                        blocks.push(block);
                        pending.extend(&self.blocks[block].predecessors);
                    }
                }
            }
            blocks.sort_unstable();
            self.loops[this].blocks = blocks;
            depths.push(depth);
            if depth > limits::LOOP_DEPTH {
                let reason = format!("its loops nest more than {} deep", limits::LOOP_DEPTH);
                self.undecided.get_or_insert(Undecided::at(self.blocks[header].code.start, reason));
                return;
            }
        }
    }
}
