//! Finds a relock where two ticket locks were taken in the order of their addresses.
//!
//! It is not known which of the locks `a` and `b` each ticket was drawn from. But a thread that draws from two
//! different selections between them, such as `min(a, b)` and `max(a, b)`, has a ticket for both.

use itertools::Itertools;

use super::Lock;
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, Node, Op};
use crate::facts::words::{Overlap, Word};

/// Each ticket that a thread draws from `lock` while it still has one from such a pair, with the pair's first
/// draw.
pub(super) fn relocks(program: &Program<'_>, lock: &Lock<'_>) -> Vec<(EventId, EventId)> {
    let Some(counter) = lock.tickets().next().map(|it| Word::of(program, program.access(it)))
    else {
        return Vec::new();
    };
    let is_draw = |access: &Access| access.action == Action::Add && program.is_tested(access);
    // The draws whose address is a selection between this lock and another: the event, that address, and the
    // other lock.
    let draws = program.accesses().filter(|(_, it)| is_draw(it)).filter_map(|(id, access)| {
        let Node { op: Op::Select, args: [_, arms @ ..], .. } = program.graph()[access.address]
        else {
            return None;
        };
        let keys = arms.map(|arm| (access.space, program.summaries.fingerprint(arm)));
        let own = keys.iter().position(|&key| key == counter.key())?;
        Some((id, Word::of(program, access).key(), keys[1 - own]))
    });
    let draws = draws.collect_vec();
    let relock = |ticket| {
        let earlier = draws.iter().filter(|&&(draw, ..)| program.precedes(draw, ticket));
        let [(first, ..), _] =
            earlier.array_combinations().find(|[a, b]| a.1 != b.1 && a.2 == b.2)?;
        let may_release = |(id, access): (EventId, &Access)| {
            let is_between = program.precedes(*first, id) && program.precedes(id, ticket);
            is_between
                && access.is_signal()
                && access.writes()
                && !is_draw(access)
                && lock.word.overlap(program, access) != Overlap::Never
        };
        (!program.accesses().any(may_release)).then_some((ticket, *first))
    };
    lock.tickets().filter(|_| !draws.is_empty()).filter_map(relock).collect()
}
