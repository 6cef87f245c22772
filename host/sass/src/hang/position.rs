//! Maps each thread's program counter and call stack to a place in the kernel's control-flow graph.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::CallPath;
use crate::Kernel;
use crate::core_dump::{Grid, Lane};
use crate::facts::flow::{BlockId, Pointees};
use crate::facts::program::Program;
use crate::facts::values::{Barrier, EventId, EventKind, Value};
use crate::facts::waits::{LoopKind, Loops, Waits};
use crate::isa::{self, Class, Register};

/// The distinct call stacks of a launch, each as addresses and as instruction indices. Those whose top is
/// outside the kernel's code are left out.
pub(super) struct Stacks<'a>(Vec<(&'a [u64], CallPath)>);

impl<'a> Stacks<'a> {
    /// Those of a launch, and of the same launch in an earlier dump.
    pub(super) fn new(kernel: &Kernel, grid: &'a Grid<'a>, before: Option<&'a Grid<'a>>) -> Self {
        let index = |address| instruction_at(kernel, grid, address);
        let path = |stack: &[u64]| {
            let calls = stack[1..].iter().map_while(|&next| index(next)?.checked_sub(1));
            Some(std::iter::once(index(stack[0])?).chain(calls).collect())
        };
        let lanes = grid.lanes().chain(before.into_iter().flat_map(Grid::lanes));
        let stacks = lanes.map(|lane| &lane.stack[..]).dedup().unique();
        Self(stacks.filter_map(|stack| Some((stack, path(stack)?))).collect())
    }

    pub(super) fn instructions(&self) -> FxHashSet<usize> {
        self.0.iter().map(|(_, path)| path[0]).collect()
    }

    /// The targets of indirect calls, as the call stacks show them.
    pub(super) fn pointees(&self, kernel: &Kernel) -> Pointees {
        let calls = self.0.iter().flat_map(|(_, path)| path.iter().rev().copied().tuple_windows());
        Pointees::seen(kernel, calls)
    }
}

/// The index of the instruction at a GPU address.
pub(super) fn instruction_at(kernel: &Kernel, grid: &Grid<'_>, address: u64) -> Option<usize> {
    let (symbol, offset) = grid.locate(address)?;
    kernel.instruction_at(symbol, offset)
}

/// The kernel with both arms of each `BRA.DIV`. The checker follows only the arm for a diverged warp, but a real
/// thread may be in either.
pub(super) fn with_converged_paths(kernel: &Kernel) -> Kernel {
    let mut kernel = kernel.clone();
    for (next, instruction) in (1..kernel.instructions.len() as u32).zip(&mut kernel.instructions) {
        if instruction.tests_convergence() {
            instruction.class = Class::Table;
            instruction.targets.push(next);
        }
    }
    kernel
}

#[derive(Debug)]
pub(super) struct Position {
    /// The instruction that runs next.
    pub instruction: usize,
    pub block: BlockId,
    /// The values that can be read from a register here. Each equals its register less a constant.
    pub registers: FxHashMap<Value, (Register, u32)>,
    /// The header of the outermost enclosing loop. Values that are defined from there on may still change.
    pub outermost_header: Option<BlockId>,
    /// The event of that instruction, if it has one.
    pub event: Option<EventId>,
    /// A barrier that the thread may still be waiting at. A waiting warp runs on past the `BAR` until it meets
    /// an instruction that is not arithmetic.
    pub barrier: Option<EventId>,
    /// Whether it is at the first of a run of `wgmma` instructions, which four warps must execute together.
    pub needs_warpgroup: bool,
    /// What the enclosing loop polls.
    pub poll: Option<LoopKind>,
    /// The header of the loop of `poll`.
    pub poll_header: Option<BlockId>,
}

pub(super) struct Positions<'a>(FxHashMap<&'a [u64], Position>);

impl<'a> Positions<'a> {
    pub(super) fn new(program: &Program<'_>, stacks: &Stacks<'a>) -> Self {
        let (flow, waits) = (&program.flow, Waits::new(program));
        let loops = Loops { program, waits: &waits.waits };
        let copies = program.values.registers.keys().map(|&(block, at)| (at, block));
        let copies = copies.sorted().into_group_map();
        let events =
            program.events().map(|(id, it)| ((flow.blocks[it.block].copy, it.instruction), id));
        let events: FxHashMap<_, _> = events.collect();
        let position = |path: &CallPath| {
            let (instruction, blocks) = (path[0], copies.get(&path[0])?);
            let is_called_so =
                |&&block: &&BlockId| flow.call_sites(block).eq(path[1..].iter().copied());
            let &block = blocks.iter().find(is_called_so).or(blocks.first())?;
            let event_at = |index| events.get(&(flow.blocks[block].copy, index)).copied();
            let waits = |&id: &EventId| {
                matches!(program.event(id).kind, EventKind::Barrier(Barrier { waits: true, .. }))
            };
            let code = &program.kernel.instructions;
            let is_matrix = |index: usize| isa::mnemonic(&code[index].text).ends_with("GMMA");
            let is_arithmetic = |&index: &usize| {
                matches!(code[index].class, Class::Compute | Class::Idle | Class::Open)
                    && !is_matrix(index)
            };
            let last_issued =
                (0..instruction).rfind(|index| !is_arithmetic(index)).and_then(event_at);
            let joins_warpgroup =
                |id| matches!(program.event(id).kind, EventKind::WarpgroupSync { .. });
            let polling = |within| Some((loops.kind(within, block)?, flow.loops[within].header));
            let (poll, poll_header) = flow.loops_around(block).find_map(polling).unzip();
            Some(Position {
                instruction,
                block,
                registers: registers(program, &program.values.registers[&(block, instruction)]),
                outermost_header: flow
                    .loops_around(block)
                    .last()
                    .map(|around| flow.loops[around].header),
                event: event_at(instruction),
                barrier: last_issued.filter(waits),
                needs_warpgroup: is_matrix(instruction) && last_issued.is_some_and(joins_warpgroup),
                poll,
                poll_header,
            })
        };
        Self(stacks.0.iter().filter_map(|(stack, path)| Some((*stack, position(path)?))).collect())
    }

    pub(super) fn of(&self, lane: &'a Lane<'_>) -> Option<&Position> {
        self.0.get(&lane.stack[..])
    }
}

impl Position {
    /// Whether some path leads from here to an event.
    pub(super) fn leads_to(&self, program: &Program<'_>, id: EventId) -> bool {
        let event = program.event(id);
        let is_behind = event.block == self.block && event.instruction < self.instruction;
        program.flow.can_reach(self.block, event.block)
            && (!is_behind || self.outermost_header.is_some())
    }
}

fn registers(program: &Program<'_>, contents: &[Value]) -> FxHashMap<Value, (Register, u32)> {
    let graph = program.graph();
    let held =
        || Register::all().zip(contents).filter(|(_, value)| graph.as_const(**value).is_none());
    let bases = held().map(|(register, &value)| {
        let (base, offset) = graph.without_offset(value);
        (base, (register, offset))
    });
    bases.chain(held().map(|(register, &value)| (value, (register, 0)))).collect()
}

pub(super) fn call_path(program: &Program<'_>, instruction: usize, block: BlockId) -> CallPath {
    std::iter::once(instruction).chain(program.flow.call_sites(block)).collect()
}
