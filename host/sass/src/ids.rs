//! The numbers that name a kernel's parts, each a type of its own.

use std::ops::Range;

use index_vec::{Idx, define_index_type};

define_index_type! {
    /// A basic block. Blocks are numbered in reverse postorder.
    pub(crate) struct BlockId = u32;
    DEFAULT = BlockId::ENTRY;
}

define_index_type! {
    /// A loop. Inner loops come before the loops that hold them.
    pub(crate) struct LoopId = u32;
}

define_index_type! {
    /// Something that a thread does. Events are in the order of their blocks.
    pub(crate) struct EventId = u32;
    DEFAULT = EventId::new(0);
}

impl BlockId {
    pub(crate) const ENTRY: Self = Self::from_raw_unchecked(0);
}

/// The ids of a range, in order.
pub(crate) fn ids<Id: Idx>(range: Range<Id>) -> impl DoubleEndedIterator<Item = Id> + Clone {
    (range.start.index()..range.end.index()).map(Id::from_usize)
}
