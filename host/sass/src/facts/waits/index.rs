//! Looks up waits by event and by basic block, so that a query need not scan them all.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Turn, Wait};
use crate::facts::flow::BlockId;
use crate::facts::values::EventId;

/// Each list keeps the order of the waits.
#[derive(Debug, Default)]
pub(crate) struct WaitIndex<'a> {
    by_event: FxHashMap<EventId, Vec<&'a Wait>>,
    by_block: FxHashMap<BlockId, Vec<&'a Wait>>,
}

impl<'a> WaitIndex<'a> {
    pub(crate) fn of(waits: impl IntoIterator<Item = &'a Wait>) -> Self {
        let mut index = Self::default();
        for wait in waits {
            let ticket = match wait.turn {
                Some(Turn::Ticket(ticket)) => Some(ticket),
                _ => None,
            };
            for event in [wait.poll.event, wait.entry()].into_iter().chain(ticket).unique() {
                index.by_event.entry(event).or_default().push(wait);
            }
            let exits = wait.exits.iter().map(|(_, to)| to);
            for &block in wait.cycle.blocks.iter().chain(wait.losers()).chain(exits).unique() {
                index.by_block.entry(block).or_default().push(wait);
            }
        }
        index
    }

    /// The waits that poll, claim their word or draw their ticket at `event`.
    pub(crate) fn at(&self, event: EventId) -> impl Iterator<Item = &'a Wait> {
        self.by_event.get(&event).into_iter().flatten().copied()
    }

    /// The waits that repeat `block`, or that exit to it.
    pub(crate) fn near(&self, block: BlockId) -> impl Iterator<Item = &'a Wait> {
        self.by_block.get(&block).into_iter().flatten().copied()
    }
}
