//! Branches on a word of shared memory that only constants are written to.
//!
//! Triton hands out the roles of its warps in that way, and leaves an arm for a role that no warp is given.
//! Once every write has been run, an arm that none has led to is dead.

use rustc_hash::{FxHashMap, FxHashSet};

use super::slice::{End, Slice};
use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::values::{EventId, Sources, Space};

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

    /// Whether `read` finds only constants, which none of the `unrun` events could have added to.
    pub(super) fn is_settled(
        &self,
        program: &Program<'_>,
        read: EventId,
        unrun: &[EventId],
    ) -> bool {
        let may_write = |id: EventId, offset: u32| {
            let access =
                program.event(id).access().filter(|it| it.writes() && it.space == Space::Shared);
            access.is_some_and(|access| {
                let is_fixed =
                    program.summaries.sources(access.address).is_within(Sources::CLUSTER_RANK);
                let start = program.summaries.sample(access.address) & !3;
                !is_fixed || offset.wrapping_sub(start) < access.size
            })
        };
        let mut offsets =
            self.reads.iter().filter(|&&(event, _)| event == read).map(|&(_, offset)| offset);
        offsets.all(|offset| {
            !self.varying.contains(&offset) && !unrun.iter().any(|&id| may_write(id, offset))
        })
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
