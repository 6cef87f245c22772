//! Where each entry of a jump table leads, and each value of a function pointer. A listing names a table's targets
//! once each, and not its entries.

use rustc_hash::FxHashMap;

use super::addresses::symbol_address;
use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::values::{Op, Selector, Value};
use crate::hash::scramble;

/// Each value of a selector, with its target.
type Table = Vec<(u32, BlockId)>;
/// By the block that jumps.
pub(super) type Tables = FxHashMap<BlockId, Table>;

/// `bank` has the words of the constant bank, if the cubin is at hand.
pub(super) fn tables(program: &Program<'_>, bank: &[u32]) -> Tables {
    let table = |block: BlockId, selector| match selector {
        Selector::Address(_) => addresses(program, block),
        // The kernel has one table of functions, and a pointer is a place in it.
        Selector::Entry(_) if program.flow.blocks[block].enters_callee => {
            let entry = |(offset, &entry)| Some((offset, target_at(program, block, entry)?));
            (0..).step_by(4).zip(bank).filter_map(entry).collect()
        }
        Selector::Entry(offset) => jump_table(program, block, offset, bank),
    };
    let blocks = program.values.blocks.iter_enumerated();
    blocks.filter_map(|(block, values)| Some((block, table(block, values.selector?)))).collect()
}

fn jump_table(program: &Program<'_>, block: BlockId, offset: Value, bank: &[u32]) -> Table {
    let targets = &program.flow.blocks[block].successors;
    let (index, start) = program.graph().without_offset(offset);
    let offsets = (start..u32::MAX).step_by(4);
    if bank.is_empty() {
        let is_whole = entry_count(program, index) == Some(targets.len());
        return offsets.zip(targets.iter().copied().filter(|_| is_whole)).collect();
    }
    let target = |&entry: &u32| target_at(program, block, entry);
    offsets.zip(bank.iter().skip(start as usize / 4).map_while(target)).collect()
}

fn addresses(program: &Program<'_>, call: BlockId) -> Table {
    let (blocks, code) = (&program.flow.blocks, &program.kernel.instructions);
    let address = |to: BlockId| {
        let first = &code[blocks[to].code.start];
        if code[blocks[call].code.end - 1].is_absolute_call() {
            Some(symbol_address(scramble(format!("32@lo({})", first.starts_function()?))))
        } else {
            Some(first.jump_address())
        }
    };
    blocks[call].successors.iter().filter_map(|&to| Some((address(to)?, to))).collect()
}

fn target_at(program: &Program<'_>, from: BlockId, address: u32) -> Option<BlockId> {
    let (blocks, code) = (&program.flow.blocks, &program.kernel.instructions);
    blocks[from].successors.iter().copied().find(|&to| code[blocks[to].code.start].is_at(address))
}

/// The size of a table whose index is clamped to its last entry. With as many targets, each entry has its own.
fn entry_count(program: &Program<'_>, scaled_index: Value) -> Option<usize> {
    let graph = program.graph();
    let clamp = graph[graph[scaled_index].args[0]];
    let last = clamp.args[1..].iter().find_map(|&arm| graph.as_const(arm))?;
    (graph[scaled_index].op == Op::Mul && clamp.op == Op::Select).then_some(last as usize + 1)
}
