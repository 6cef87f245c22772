//! The reads by which a kernel's threads synchronise, as opposed to reading data.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use crate::facts::program::Program;
use crate::facts::values::{Access, Event, EventId, Scope, Space};
use crate::facts::waits::Wait;
use crate::facts::words::Word;

#[derive(Debug)]
pub(super) struct Signals {
    /// The reads of flags: words that threads wait on, or in global memory test with an atomic or volatile read.
    polls: FixedBitSet,
    /// The loads that look at a word before an atomic does, as at the start of a CAS loop. In shared memory, an atomic
    /// load is the same instruction as a plain one.
    atomic_loads: FixedBitSet,
    /// The reads that decide where a thread goes, and so can order it after the write that they see.
    acquires: FixedBitSet,
    spaces: Vec<Space>,
}

impl Signals {
    pub(super) fn new(program: &Program<'_>, waits: &[Wait]) -> Self {
        let word = |access: &Access| Word::of(program, access).key();
        let polled: FxHashSet<_> = waits.iter().map(|wait| wait.poll.word.key()).collect();
        let atomics = program.accesses().filter(|(_, access)| access.is_atomic());
        let updated: FxHashSet<_> = atomics.map(|(_, access)| word(access)).collect();

        let empty = FixedBitSet::with_capacity(program.values.events.len());
        let [mut polls, mut atomic_loads, mut acquires] = [(); 3].map(|()| empty.clone());
        let mut spaces = Vec::new();
        for (id, access) in program.accesses().filter(|(_, access)| program.is_tested(access)) {
            let is_poll = polled.contains(&word(access))
                || access.is_signal()
                || is_bounded_poll(program, id, access);
            polls.set(id.index(), is_poll);
            atomic_loads.set(id.index(), updated.contains(&word(access)));
            if is_poll || access.scope != Scope::Thread {
                acquires.insert(id.index());
                spaces.extend(Some(access.space).filter(|space| !spaces.contains(space)));
            }
        }
        Self { polls, atomic_loads, acquires, spaces }
    }

    pub(super) fn is_poll(&self, read: EventId) -> bool {
        self.polls.contains(read.index())
    }

    pub(super) fn is_atomic_load(&self, load: EventId) -> bool {
        self.atomic_loads.contains(load.index())
    }

    pub(super) fn acquires(&self, read: EventId) -> bool {
        self.acquires.contains(read.index())
    }

    /// Whether a write to this space may be read by one of them.
    pub(super) fn are_in(&self, space: Space) -> bool {
        self.spaces.contains(&space)
    }

    pub(super) fn reads(&self) -> impl Iterator<Item = EventId> + '_ {
        self.acquires.ones().map(EventId::new)
    }
}

/// Whether a loop with no barrier tests one word in every round. A compiler would have hoisted a read of plain data.
fn is_bounded_poll(program: &Program<'_>, id: EventId, access: &Access) -> bool {
    let flow = &program.flow;
    flow.blocks[program.block_of(id)].innermost_loop.is_some_and(|around| {
        let around = &flow.loops[around];
        let mut events = around.blocks.iter().flat_map(|&block| program.events_in(block));
        let is_busy = |(other, event): (EventId, &Event)| {
            event.kind.waits_for_warps()
                || other != id && event.kind.memory_use() == Some((Space::Shared, true))
        };
        access.space == Space::Shared
            && !access.is_atomic()
            && program.graph()[access.address].defined_in < around.header
            && !events.any(is_busy)
    })
}
