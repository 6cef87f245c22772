//! Two words that two blocks use in opposite orders, with no test between: message passing and store buffering.
//!
//! These are the critical cycles of Shasha and Snir. Another block can tell if a store is overtaken.

use itertools::{Itertools, iproduct};

use super::{Context, HandOff, producer};
use crate::limits;
use crate::values::{Access, EventId};
use crate::words::Word;

pub(super) fn find(context: &Context<'_>, strong: &[(EventId, &Access)]) -> Vec<HandOff> {
    let Context { program, footprints, polls, .. } = context;
    let accesses = strong
        .iter()
        .filter(|(id, it)| !it.is_atomic() && !polls.contains(id))
        .take(limits::PAYLOADS);
    // A write and a read of one word, each with its block, in both directions.
    let conflicts =
        iproduct!(accesses.clone(), accesses).filter(|((_, a), (_, b))| a.writes() != b.writes());
    let conflicts = conflicts.flat_map(|(&(a, _), &(b, _))| {
        footprints.meetings(a, b).into_iter().map(move |blocks| (blocks, (a, b)))
    });
    let conflicts = conflicts.sorted().into_group_map().into_iter().sorted();

    let cycles = conflicts.flat_map(|(_, pairs)| {
        let pairs = iproduct!(pairs.clone(), pairs).filter(|&((store, late), (next, early))| {
            program.access(store).writes()
                && program.precedes(store, next)
                && program.precedes(early, late)
                && !Word::of(program, program.access(store))
                    .is_touched_by(program, program.access(next))
        });
        pairs.map(|((store, _), (next, early))| (store, next, early))
    });
    let hand_off = |(store, next, signal)| HandOff {
        signal,
        load: None,
        publications: producer::follow(context, &[store], &[next]),
    };
    cycles.unique_by(|&(store, ..)| store).map(hand_off).collect()
}
