//! Branches on a word of shared memory that only constants are written to.
//!
//! Triton hands out the roles of its warps in that way, and leaves an arm for a role that no warp is given.
//! Once every write has been run, an arm that none has led to is dead.

use rustc_hash::{FxHashMap, FxHashSet};

use super::slice::{End, Slice};
use crate::flow::BlockId;
use crate::values::{EventId, Sources, Space};

/// What runs did with shared memory, by offset.
#[derive(Debug, Default)]
pub(crate) struct SharedUse {
    pub reads: FxHashSet<(EventId, u32)>,
    /// The words that were given anything but a constant, or were picked by an input.
    pub varying: FxHashSet<u32>,
}

impl SharedUse {
    pub(super) fn add(&mut self, other: &Self) {
        self.reads.extend(&other.reads);
        self.varying.extend(&other.varying);
    }

    pub(super) fn finds_constants(&self, read: EventId) -> bool {
        self.reads.iter().all(|(event, offset)| *event != read || !self.varying.contains(offset))
    }
}

/// The branches that test one read of shared memory and nothing else, with that read.
pub(super) fn candidates(slice: &Slice<'_>) -> FxHashMap<BlockId, EventId> {
    let program = slice.program;
    let candidates = slice.blocks.iter_enumerated().filter_map(|(block, code)| {
        let (End::Branch(choice) | End::Table(Some(choice))) = code.end else { return None };
        let sources = program.summaries.sources(choice);
        (sources.has(Sources::MEMORY) && !sources.has(Sources::PHI)).then_some(())?;
        let parts = program.slice([choice], |value| program.reader(value).is_none());
        let mut reads = parts.iter().filter_map(|&part| program.reader(part));
        let read = reads.next().filter(|_| reads.next().is_none())?;
        (program.access(read).space == Space::Shared).then_some((block, read))
    });
    candidates.collect()
}
