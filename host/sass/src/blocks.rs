//! The control-flow graph as the listing shows it, for drawing.

use std::ops::Range;

use crate::Kernel;
use crate::isa::Class;

/// A run of instructions that is entered only at its top and left only at its bottom.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// Indices into [`Kernel::instructions`].
    pub instructions: Range<usize>,
    /// Where a lane can go next.
    pub edges: Vec<Edge>,
}

/// A way out of a [`Block`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// The index of the block that it leads to.
    pub to: usize,
    /// How it is taken.
    pub kind: EdgeKind,
}

/// How an [`Edge`] is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EdgeKind {
    /// On to the next instruction, or back from a call.
    Next,
    /// By a jump.
    Jump,
    /// Into a callee.
    Call,
}

impl Kernel {
    /// The basic blocks in the order of the code. The first is the entry.
    pub fn blocks(&self) -> Vec<Block> {
        let starts = self.block_starts();
        let block_at = |index: usize| starts.partition_point(|&start| start < index);
        let ends = starts.iter().skip(1).copied().chain([self.instructions.len()]);
        let blocks = starts.iter().zip(ends).map(|(&start, end)| {
            let last = &self.instructions[end - 1];
            let kind = if last.class == Class::Call { EdgeKind::Call } else { EdgeKind::Jump };
            let jumps = last.targets.iter().filter(|_| last.class.is_control());
            let mut edges: Vec<_> =
                jumps.map(|&to| Edge { to: block_at(to as usize), kind }).collect();
            if last.falls_through() && !last.is_last {
                edges.push(Edge { to: block_at(end), kind: EdgeKind::Next });
            }
            Block { instructions: start..end, edges }
        });
        blocks.collect()
    }

    pub(crate) fn block_starts(&self) -> Vec<usize> {
        let mut starts = vec![0];
        for (index, instruction) in self.instructions.iter().enumerate() {
            if instruction.class.is_control() {
                starts.extend(instruction.targets.iter().map(|&to| to as usize));
            }
            if instruction.class.is_control() || instruction.is_last {
                starts.push(index + 1);
            }
        }
        starts.retain(|&start| start < self.instructions.len());
        starts.sort_unstable();
        starts.dedup();
        starts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::kernel;

    #[test]
    fn splits_at_jumps_and_their_targets() {
        let blocks =
            kernel(90, "NOP; a: NOP; @P0 BRA ->a; CALL.REL ->f; EXIT; f: RET.REL R2").blocks();
        let shape: Vec<_> = blocks
            .into_iter()
            .map(|block| {
                (
                    block.instructions,
                    block.edges.iter().map(|edge| (edge.to, edge.kind)).collect::<Vec<_>>(),
                )
            })
            .collect();
        use EdgeKind::*;
        assert_eq!(
            shape,
            [
                (0..1, vec![(1, Next)]),
                (1..3, vec![(1, Jump), (2, Next)]),
                (3..4, vec![(4, Call), (3, Next)]),
                (4..5, vec![]),
                (5..6, vec![])
            ]
        );
    }
}
