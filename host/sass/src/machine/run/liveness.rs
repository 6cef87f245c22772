//! Whether a warp went on to use what it read.
//!
//! A software pipeline loads the operands of its next round ahead of time, and so reads once more than it needs. That
//! last read may race, but its value is thrown away. This follows the loaded registers along the path that the warp
//! took, as a dynamic taint analysis does. Where it is in doubt, the value is used.

use fixedbitset::FixedBitSet;
use index_vec::{IndexVec, index_vec};

use super::warp::Warp;
use crate::facts::flow::BlockId;
use crate::isa::{Class, Register};
use crate::limits;
use crate::machine::Setup;
use crate::machine::race::Side;
use crate::machine::register_use::{Guard, RegisterUse};
use crate::machine::slice::End;
use crate::machine::vector::LaneMask;

/// A block that some lanes of a warp have left, and the warp's tick then.
#[derive(Clone, Copy, Debug)]
pub(super) struct Visit {
    pub block: BlockId,
    pub lanes: LaneMask,
    pub tick: u32,
}

impl Warp {
    /// Its visits from the one to `block` in which it had this tick.
    pub(super) fn path_from(&self, block: BlockId, tick: u32) -> impl Iterator<Item = &Visit> {
        let later = &self.path[self.path.partition_point(|step| step.tick < tick)..];
        later.iter().skip_while(move |step| step.block != block)
    }
}

/// The registers that hold something computed from one read.
struct Dependents<'a> {
    setup: &'a Setup<'a>,
    registers: FixedBitSet,
    /// Those of them that have been overwritten in the lanes where a predicate has this value.
    overwritten: Vec<(Register, Guard)>,
    /// Whether anything but a move has taken one of them.
    has_computed: bool,
    instructions_left: usize,
}

/// Reaching a store, a branch or any other effect.
struct Used;

/// `warp` is the one that made the read.
pub(super) fn is_used(setup: &Setup<'_>, warp: &Warp, read: Side) -> bool {
    follow(setup, warp, read).is_err()
}

fn follow(
    setup: &Setup<'_>,
    warp: &Warp,
    Side { event: read, tick, part, .. }: Side,
) -> Result<(), Used> {
    let program = setup.slice.program;
    let event = program.event(read);
    let loaded = &setup.subject.register_uses.of(event.instruction).written;
    // The compiler widens a load to take in a neighbour that it does not need.
    let is_vector = event
        .access()
        .is_some_and(|it| matches!(it.size, 8 | 16) && it.size as usize == 4 * loaded.len());
    let loaded = loaded.get(part.into()..=part.into()).filter(|_| is_vector).unwrap_or(loaded);
    let registers = loaded.iter().map(|it| it.index()).collect::<FixedBitSet>();
    if registers.is_clear() || program.kernel.instructions[event.instruction].class == Class::Atomic
    {
        return Err(Used);
    }
    let mut dependents = Dependents {
        setup,
        registers,
        overwritten: Vec::new(),
        has_computed: false,
        instructions_left: limits::FOLLOWED_INSTRUCTIONS,
    };
    let mut steps = warp.path_from(event.block, tick).peekable();
    let readers = steps.peek().ok_or(Used)?.lanes;
    for (position, step) in steps.enumerate() {
        let code = program.flow.blocks[step.block].code.clone();
        let start = if position == 0 { event.instruction + 1 } else { code.start };
        dependents.run(step.block, start, step.lanes & readers == readers)?;
        if dependents.registers.is_clear() {
            return Ok(());
        }
        dependents.run_skipped(step.block)?;
    }
    // A warp that was stopped may yet have used it, which is likely once it has computed with it.
    if warp.live != 0 && dependents.has_computed { Err(Used) } else { Ok(()) }
}

impl Dependents<'_> {
    /// Follows a block from the instruction `start` on. A register is overwritten only if the block `is_sure` to be run.
    fn run(&mut self, block: BlockId, start: usize, is_sure: bool) -> Result<(), Used> {
        let code = &self.setup.slice.program.flow.blocks[block];
        for instruction in start..code.code.end {
            self.instructions_left = self.instructions_left.checked_sub(1).ok_or(Used)?;
            let &RegisterUse { ref read, ref written, guard, has_effect, is_move } =
                self.setup.subject.register_uses.of(instruction);
            let is_dependent = read.iter().any(|&register| {
                self.registers.contains(register.index())
                    && guard.is_none_or(|guard| !self.overwritten.contains(&(register, guard)))
            });
            if is_dependent && has_effect {
                return Err(Used);
            }
            self.has_computed |= is_dependent && !is_move;
            for &register in written {
                self.overwritten.retain(|&(own, (predicate, _))| {
                    predicate != register && (own != register || !is_dependent)
                });
                self.registers.grow(register.index() + 1);
                match guard.filter(|_| !code.is_predicated) {
                    _ if is_dependent => self.registers.insert(register.index()),
                    _ if !is_sure || !self.registers.contains(register.index()) => {}
                    Some(guard) => self.overwritten.push((register, guard)),
                    None => self.registers.remove(register.index()),
                }
            }
        }
        Ok(())
    }

    /// Follows the code after `block` that the slice leaves out, any of which may have been run, in any order.
    fn run_skipped(&mut self, block: BlockId) -> Result<(), Used> {
        let blocks = &self.setup.slice.program.flow.blocks;
        let join = match self.setup.slice.blocks[block].end {
            End::Jump(to) if blocks[block].successors[..] != [to] => Some(to),
            End::Exit => None,
            _ => return Ok(()),
        };
        let mut is_skipped: IndexVec<BlockId, _> = index_vec![false; blocks.len()];
        let mut skipped = Vec::new();
        let mut pending = blocks[block].successors.to_vec();
        while let Some(next) = pending.pop() {
            if Some(next) != join && !std::mem::replace(&mut is_skipped[next], true) {
                skipped.push(next);
                pending.extend(&blocks[next].successors);
            }
        }
        loop {
            let before = self.registers.count_ones(..);
            skipped.iter().try_for_each(|&it| self.run(it, blocks[it].code.start, false))?;
            if self.registers.count_ones(..) == before {
                return Ok(());
            }
        }
    }
}
