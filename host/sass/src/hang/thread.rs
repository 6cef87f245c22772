//! Evaluates the kernel's SSA values for one thread of a dump, from its registers and its launch.

use rustc_hash::FxHashMap;

use super::position::Position;
use crate::core_dump::{DumpedWarp, Grid, Lane, ResidentBlock};
use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::values::{Access, Node, Op, Space, Value};
use crate::limits;
use crate::stall::Place;

/// In a cluster-wide shared address, the bits from this one up are the block's rank.
pub(super) const RANK_SHIFT: u32 = 24;

#[derive(Clone, Copy, Debug)]
pub(super) struct Thread<'a> {
    pub grid: &'a Grid<'a>,
    pub block: &'a ResidentBlock<'a>,
    pub warp: &'a DumpedWarp<'a>,
    pub lane: &'a Lane<'a>,
    /// `None` in code that is not in the kernel's control-flow graph, such as the driver's `printf`.
    pub position: Option<&'a Position>,
}

/// The point in the thread's execution at which a value is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Time {
    Now,
    /// At any later time, so values that a loop changes are unknown.
    Later,
    /// With every loop in its first iteration, and zero for whatever is unknown. An indexed address then gives
    /// the start of its array.
    FirstRound,
}

impl<'a> Thread<'a> {
    /// Every resident thread, block by block and warp by warp, with no position yet.
    pub(super) fn all(grid: &'a Grid<'a>) -> impl Iterator<Item = Self> {
        let warps = grid.blocks.iter().flat_map(|it| it.warps.iter().map(move |warp| (it, warp)));
        warps.flat_map(move |(block, warp)| {
            warp.lanes.iter().map(move |lane| Self { grid, block, warp, lane, position: None })
        })
    }

    pub(super) fn is_active(&self) -> bool {
        self.warp.active >> self.lane.number & 1 == 1
    }

    pub(super) fn shares_warpgroup(&self, other: Self) -> bool {
        std::ptr::eq(self.block, other.block) && self.warp.number / 4 == other.warp.number / 4
    }

    pub(super) fn cluster(&self) -> [u32; 3] {
        self.grid.cluster_of(self.block)
    }

    /// Its block's rank in the cluster.
    pub(super) fn rank(&self) -> u32 {
        let axes = self.block.index.into_iter().zip(self.grid.cluster);
        axes.rfold(0, |rank: u32, (index, side)| rank.wrapping_mul(side).wrapping_add(index % side))
    }

    pub(super) fn values(self, program: &'a Program<'a>, time: Time) -> ThreadEvaluator<'a> {
        ThreadEvaluator { program, thread: self, time, known: FxHashMap::default() }
    }

    pub(super) fn read(&self, location: Place, size: u32) -> Option<u64> {
        match location {
            Place::Global(address) => self.grid.global(address, size),
            Place::Shared(offset) => self.block.shared(offset, size),
        }
    }
}

pub(super) fn shared_offset(address: u32) -> u32 {
    address % (1 << RANK_SHIFT)
}

/// A memoising evaluator for one thread.
pub(super) struct ThreadEvaluator<'a> {
    program: &'a Program<'a>,
    thread: Thread<'a>,
    time: Time,
    known: FxHashMap<Value, Option<u32>>,
}

impl ThreadEvaluator<'_> {
    pub(super) fn of(&mut self, value: Value) -> Option<u32> {
        self.at_depth(value, 0)
    }

    /// Whether the thread may reach `block`: no branch that leads there is known to go the other way.
    pub(super) fn allow(&mut self, block: BlockId) -> bool {
        let mut conditions = self.program.conditions_met(block);
        conditions.all(|(condition, truth)| self.of(condition).is_none_or(|it| (it != 0) == truth))
    }

    pub(super) fn location(&mut self, access: &Access) -> Option<Place> {
        let low = self.of(access.address)?;
        if access.space == Space::Shared {
            return Some(Place::Shared(shared_offset(low)));
        }
        let address = u64::from(self.of(access.high_address?)?) << 32 | u64::from(low);
        let is_shared =
            self.thread.grid.shared_window.is_some_and(|start| start >> 32 == address >> 32);
        Some(match is_shared && access.is_generic {
            true => Place::Shared(shared_offset(low)),
            false => Place::Global(address),
        })
    }

    fn at_depth(&mut self, value: Value, depth: u32) -> Option<u32> {
        if let Some(number) =
            self.program.graph().as_const(value).or_else(|| self.in_register(value))
        {
            return Some(number);
        }
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let number = (depth < limits::EXPRESSION_DEPTH).then(|| self.compute(value, depth + 1));
        let number = number.flatten().or((self.time == Time::FirstRound).then_some(0));
        self.known.insert(value, number);
        number
    }

    fn in_register(&self, value: Value) -> Option<u32> {
        let position = self.thread.position?;
        let &(register, offset) = position.registers.get(&value)?;
        let may_change = position
            .outermost_header
            .is_some_and(|it| self.program.graph()[value].defined_in >= it);
        if may_change && self.time != Time::Now {
            return None;
        }
        Some(self.thread.warp.read(self.thread.lane, register)?.wrapping_sub(offset))
    }

    fn compute(&mut self, value: Value, depth: u32) -> Option<u32> {
        let Thread { grid, block, lane, .. } = self.thread;
        let Node { op, args: [a, b, c], is_boolean, .. } = self.program.graph()[value];
        let (graph, time, rank) = (self.program.graph(), self.time, self.thread.rank());
        let mut of = |value| self.at_depth(value, depth);
        match op {
            Op::Thread(axis) => Some(lane.thread[usize::from(axis)]),
            Op::Lane => Some(lane.number),
            Op::BlockIndex(axis) => Some(block.index[usize::from(axis)]),
            Op::ClusterRank => Some(rank),
            Op::BlockSize(axis) => Some(grid.block.dimensions()[usize::from(axis)]),
            Op::GridSize(axis) => Some(grid.size[usize::from(axis)]),
            Op::Parameter { bank, offset } => grid.constant(bank.into(), offset),
            Op::IndexedParameter { bank } => grid.constant(bank.into(), of(a)?),
            Op::Phi(_) if time == Time::FirstRound => of(graph.inputs(value).next()?),
            Op::Select => {
                let chosen = if of(a)? == 0 { c } else { b };
                of(chosen)
            }
            // One known operand can decide these.
            Op::And if [of(a), of(b)].contains(&Some(0)) => Some(0),
            Op::Or if is_boolean && [of(a), of(b)].contains(&Some(1)) => Some(1),
            _ if op.is_exact() => op.apply([of(a)?, of(b)?, of(c)?]),
            _ => None,
        }
    }
}
