//! Which arrays in global memory a kernel's accesses may lie in, as far as the code alone can tell.

use rustc_hash::FxHashSet;

use super::arguments::argument_bases;
use super::signals::Signals;
use crate::facts::lanes::{Crowd, Lanes, Uniformity};
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, Op, Space, Value};
use crate::facts::words;
use crate::hash::scramble;

/// The accesses to global memory, by their part in passing data on. An atomic may be both a poll and a signal.
#[derive(Debug)]
pub(super) struct ArrayUses {
    pub stores: Vec<ArrayUse>,
    /// The atomics on data, as in a histogram: each lane has an address of its own, and their results steer nothing.
    pub sums: Vec<ArrayUse>,
    /// A volatile load that is tested is one too, if each lane has an address of its own.
    pub loads: Vec<ArrayUse>,
    /// The other atomic and volatile writes.
    pub signals: Vec<ArrayUse>,
    pub polls: Vec<ArrayUse>,
    /// The atomics whose results pick the elements of other accesses.
    pub tickets: FxHashSet<EventId>,
    /// Whether one thread draws such a ticket for its block, in place of reading the block's index.
    pub has_block_ticket: bool,
    /// Whether one thread steps a counter for its block and only tests the result, as to find the last block.
    pub counts_blocks: bool,
}

#[derive(Debug)]
pub(super) struct ArrayUse {
    pub event: EventId,
    pub arrays: Vec<u32>,
    /// Its pointer, if that is picked from a table. The table then counts as one array.
    pub table_entry: Option<Value>,
}

impl ArrayUses {
    pub(super) fn new(program: &Program<'_>, lanes: &Lanes<'_>, signals: &Signals) -> Self {
        let all = |is_picked: &dyn Fn(EventId, &Access) -> bool| {
            let global = program.accesses().filter(|(_, it)| it.space == Space::Global);
            global
                .filter(|&(event, it)| is_picked(event, it))
                .map(|(event, it)| ArrayUse::new(program, event, it.address))
                .collect()
        };
        let is_sum = |event, it: &Access| {
            it.is_atomic()
                && it.expected().is_none()
                && !signals.is_poll(event)
                && (it.action == Action::Other || is_spread(program, lanes, event))
        };
        let plain =
            program.accesses().filter(|(_, it)| it.space == Space::Global && !it.is_atomic());
        let parts = program.slice_through_relays(plain.map(|(_, it)| it.address), |_| true);
        let reads = parts.into_iter().filter_map(|part| program.reader(part));
        let is_atomic = |&id: &EventId| program.event(id).access().is_some_and(Access::is_atomic);
        let tickets: FxHashSet<_> = reads.filter(is_atomic).collect();
        let is_for_block = |&id: &EventId| {
            program.access(id).space == Space::Global
                && !lanes.crowd(program.block_of(id)).is_several()
        };
        Self {
            has_block_ticket: tickets.iter().any(is_for_block),
            counts_blocks: program.accesses().any(|(id, it)| {
                matches!(it.action, Action::Add | Action::Increment | Action::Decrement)
                    && signals.is_poll(id)
                    && is_for_block(&id)
                    && !tickets.contains(&id)
            }),
            tickets,
            stores: all(&|_, it| it.writes() && !it.is_atomic()),
            sums: all(&|event, it| it.writes() && is_sum(event, it)),
            loads: all(&|event, it| {
                !it.writes() && (!signals.is_poll(event) || is_spread(program, lanes, event))
            }),
            signals: all(&|event, it| it.writes() && it.is_signal() && !is_sum(event, it)),
            polls: all(&|event, _| signals.is_poll(event)),
        }
    }

    /// Whether a write is a signal in an array that the kernel polls.
    pub(super) fn is_polled_signal(&self, write: EventId) -> bool {
        let mut signals = self.signals.iter().filter(|it| it.event == write);
        signals.any(|signal| self.polls.iter().any(|poll| poll.may_hear(signal)))
    }
}

impl ArrayUse {
    fn new(program: &Program<'_>, event: EventId, address: Value) -> Self {
        let graph = program.graph();
        let bases = words::bases(program, [address]);
        let entries = bases.iter().filter_map(|&entry| {
            let (place, offset) = graph.without_offset(graph[entry].args[0]);
            match graph[entry].op {
                Op::IndexedParameter { bank: 0 } => Some((entry, offset)),
                Op::Read { event, .. } if program.access(event).size >= 8 => {
                    let tables = argument_bases(program, [place]);
                    tables.first().map(|&table| (entry, scramble((table, offset))))
                }
                _ => None,
            }
        });
        let (entries, mut arrays): (Vec<_>, Vec<_>) = entries.unzip();
        arrays.extend(bases.iter().map(|&it| program.summaries.fingerprint(it)));
        let is_picked = |&it: &Value| {
            graph[it].op == Op::IndexedParameter { bank: 0 }
                || !matches!(
                    graph[graph.without_offset(graph[it].args[0]).0].op,
                    Op::Parameter { .. }
                )
        };
        Self { event, arrays, table_entry: entries.into_iter().find(is_picked) }
    }

    /// Each GPU finds its peers' flags in a table of pointers, and waits on its own.
    pub(super) fn may_hear(&self, signal: &Self) -> bool {
        self.shares_array_with(signal) || signal.table_entry.is_some()
    }

    pub(super) fn shares_array_with(&self, other: &Self) -> bool {
        self.arrays.iter().any(|array| other.arrays.contains(array))
    }
}

/// Whether several warps make an access, each lane at an address of its own.
pub(super) fn is_spread(program: &Program<'_>, lanes: &Lanes<'_>, event: EventId) -> bool {
    lanes.crowd(program.block_of(event)) == Crowd::ANY
        && lanes.uniformity(program.access(event).address) == Uniformity::Divergent
}
