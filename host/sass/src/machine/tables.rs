//! Where each entry of a jump table leads. A listing names a table's targets once each, and not its entries.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::flow::BlockId;
use crate::program::Program;
use crate::values::{Op, Value};

/// By the block that jumps: each entry's offset into the constant bank, with its target.
pub(super) type Tables = FxHashMap<BlockId, Vec<(u32, BlockId)>>;

/// `bank` has the words of the constant bank, if the cubin is at hand.
pub(super) fn tables(program: &Program<'_>, bank: &[u32]) -> Tables {
    let table = |block: BlockId, selector: Value| {
        let targets = &program.flow.blocks[block].successors;
        let (index, start) = program.graph().without_offset(selector);
        let offsets = (start..u32::MAX).step_by(4);
        if bank.is_empty() {
            let is_whole = entry_count(program, index) == Some(targets.len());
            return offsets.zip(targets.iter().copied().filter(|_| is_whole)).collect_vec();
        }
        let address =
            |to: BlockId| program.kernel.instructions[program.flow.blocks[to].code.start].address;
        let target = |entry: &u32| targets.iter().copied().find(|&to| address(to) == *entry);
        offsets.zip(bank.iter().skip(start as usize / 4).map_while(target)).collect()
    };
    let blocks = program.values.blocks.iter_enumerated();
    blocks.filter_map(|(block, values)| Some((block, table(block, values.selector?)))).collect()
}

/// The size of a table whose index is clamped to its last entry. With as many targets, each entry has its own.
fn entry_count(program: &Program<'_>, scaled_index: Value) -> Option<usize> {
    let graph = program.graph();
    let clamp = graph[graph[scaled_index].args[0]];
    let last = clamp.args[1..].iter().find_map(|&arm| graph.as_const(arm))?;
    (graph[scaled_index].op == Op::Mul && clamp.op == Op::Select).then_some(last as usize + 1)
}
