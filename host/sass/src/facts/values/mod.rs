//! What each instruction computes, as expressions over the kernel's inputs.

mod build;
mod bytes;
mod event;
mod graph;
mod lower;
mod op;
mod relays;
mod simplify;
mod summaries;
mod sync_event;
mod transfer;

use std::ops::Range;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use crate::facts::flow::BlockId;
pub(crate) use crate::ids::EventId;
use crate::undecided::Undecided;

pub(crate) use bytes::Bytes;
pub(crate) use event::{Access, Action, Event, EventKind, Pair, ReconvergencePoint, Scope, Space};
pub(crate) use graph::{Graph, Node, Phi, Value};
pub(crate) use op::{Float, Op, Relations};
pub(crate) use relays::Relays;
pub(crate) use summaries::{SAMPLE_LANE, Sources, Summaries};
pub(crate) use sync_event::{
    Barrier, Blocks, Collective, Exchange, Mbarrier, Operation, Reduction, Shuffle, Vote,
};

pub(crate) use transfer::{Extent, MatrixRows, Ordering, Queue, TensorMemory, Tracked, Transfer};

/// The data flow of a kernel.
#[derive(Debug, Default)]
pub(crate) struct Values {
    pub graph: Graph,
    pub events: IndexVec<EventId, Event>,
    pub blocks: IndexVec<BlockId, BlockValues>,
    /// The high words of the 64-bit numbers that are compared.
    pub compared_high_words: Vec<Value>,
    /// What the registers hold before some instructions, in each block that has them.
    pub registers: FxHashMap<(BlockId, usize), Box<[Value]>>,
    /// The first thing met that could not be modelled.
    pub undecided: Option<Undecided>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BlockValues {
    pub events: Range<EventId>,
    /// Indices into the graph's phis.
    pub phis: Range<usize>,
    /// When this is true, the block's first successor runs next.
    pub condition: Option<Value>,
    /// For a jump through a table, or a call through a pointer.
    pub selector: Option<Selector>,
}

impl BlockValues {
    /// What picks the successor.
    pub(crate) fn choice(&self) -> Option<Value> {
        self.condition.or(self.selector.map(|(Selector::Entry(it) | Selector::Address(it))| it))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Selector {
    /// The offset into the constant bank that holds the target.
    Entry(Value),
    /// The target itself.
    Address(Value),
}

#[cfg(test)]
mod tests;
