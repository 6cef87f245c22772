//! The reads by which a kernel's threads synchronise, as opposed to reading data.

use std::cell::LazyCell;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::gate::is_sync;
use crate::facts::flow::Dependence;
use crate::facts::program::Program;
use crate::facts::values::{Access, Event, EventId, Scope, Space};
use crate::facts::waits::{LoopKind, Loops, Wait};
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
    pub(super) fn new(program: &Program<'_>, waits: &[Wait], dependence: &Dependence) -> Self {
        let word = |access: &Access| Word::of(program, access).key();
        let polled: FxHashSet<_> = waits.iter().map(|wait| wait.poll.word.key()).collect();
        let atomics = program.accesses().filter(|(_, access)| access.is_atomic());
        let updated: FxHashSet<_> = atomics.map(|(_, access)| word(access)).collect();

        // A compiler would have hoisted a read of plain data out of a loop that does nothing else.
        let is_repeated = |read: EventId, access: &Access| {
            let block = program.block_of(read);
            let within = program.flow.blocks[block].innermost_loop.filter(|it| {
                program.graph()[access.address].defined_in < program.flow.loops[*it].header
            });
            let kind = within.and_then(|it| Loops { program, waits }.kind(it, block));
            matches!(kind, Some(LoopKind::Spin(_) | LoopKind::Bounded(_)))
        };

        // A branch that only picks a way to compute, as that of a division does, makes no signal of a volatile load.
        let steering = LazyCell::new(|| {
            let acts = |it: &Event| it.access().is_some() || is_sync(&it.kind);
            let acting =
                program.events().filter(|(_, it)| acts(it)).map(|(_, it)| it.block).dedup();
            let branches = acting.flat_map(|block| &dependence.branches[block]).unique();
            let expected = program.accesses().filter_map(|(_, it)| it.expected()).flatten();
            let tests =
                branches.filter_map(|&it| program.values.blocks[it].choice()).chain(expected);
            let parts = program.slice_through_relays(tests, |_| true).into_iter();
            parts.filter_map(|it| program.reader(it)).collect::<FxHashSet<_>>()
        });

        let empty = FixedBitSet::with_capacity(program.values.events.len());
        let [mut polls, mut atomic_loads, mut acquires] = [(); 3].map(|()| empty.clone());
        let mut spaces = Vec::new();
        for (id, access) in program.accesses().filter(|(_, access)| program.is_tested(access)) {
            let is_poll = polled.contains(&word(access))
                || access.is_signal() && (access.is_atomic() || steering.contains(&id))
                || access.space == Space::Shared && is_repeated(id, access);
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
