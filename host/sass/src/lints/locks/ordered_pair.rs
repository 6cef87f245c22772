//! Two ticket locks that are taken in the order of their addresses.
//!
//! It is not known which of the locks `a` and `b` each ticket was drawn from. But a thread that draws from two
//! different selections between them, such as `min(a, b)` and `max(a, b)`, has a ticket for both.

use itertools::Itertools;

use super::Lock;
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, Node, Op};
use crate::facts::words::{Overlap, Word};

/// A thread that holds one of a lock and such a pair, and waits for the other.
pub(crate) struct PairNesting {
    pub acquire: EventId,
    pub wait: EventId,
    /// Whether the lock is one of the pair. Otherwise it is another of their array.
    pub is_relock: bool,
}

pub(crate) fn nestings(program: &Program<'_>, lock: &Lock<'_>) -> Vec<PairNesting> {
    let Some(counter) = lock.tickets().next().map(|it| Word::of(program, program.access(it)))
    else {
        return Vec::new();
    };
    let is_draw = |access: &Access| access.action == Action::Add && program.is_tested(access);
    // The draws whose address is a selection between two locks of this one's array: the event, that address, and the two.
    let draws = program.accesses().filter(|(_, it)| is_draw(it)).filter_map(|(id, access)| {
        let Node { op: Op::Select, args: [_, arms @ ..], .. } = program.graph()[access.address]
        else {
            return None;
        };
        let [a, b] = arms.map(|arm| program.summaries.fingerprint(arm));
        (counter.shares_array_with(program, access) && !counter.is_touched_by(program, access))
            .then(|| (id, Word::of(program, access).key(), [a.min(b), a.max(b)]))
    });
    let pairs = draws.array_combinations().filter(|[a, b]| a.1 != b.1 && a.2 == b.2);
    let pairs = pairs.map(|[a, b]| (a.0, b.0, a.2.contains(&counter.key().1))).collect_vec();

    let inside_pair = lock.tickets().filter_map(|ticket| {
        let &(first, _, is_relock) = pairs.iter().find(|it| program.precedes(it.1, ticket))?;
        let may_release = |(id, access): (EventId, &Access)| {
            let is_between = program.precedes(first, id) && program.precedes(id, ticket);
            is_between
                && access.is_signal()
                && access.writes()
                && !is_draw(access)
                && lock.word.overlap(program, access) != Overlap::Never
        };
        let nesting = PairNesting { acquire: first, wait: ticket, is_relock };
        (!program.accesses().any(may_release)).then_some(nesting)
    });
    let around_pair = pairs.iter().filter_map(|&(first, _, is_relock)| {
        Some(PairNesting { acquire: *lock.usage.held.get(&first)?, wait: first, is_relock })
    });
    inside_pair.chain(around_pair).collect()
}
