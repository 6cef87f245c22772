//! Two words that two blocks use in opposite orders, with no test between: message passing and store buffering.
//!
//! These are the critical cycles of Shasha and Snir. Another block can tell if a store is overtaken.

use itertools::{Itertools, iproduct};

use super::{HandOff, HandOffFinder, is_update, producer};
use crate::facts::program::Program;
use crate::facts::values::{Access, EventId, Scope, Sources};
use crate::facts::words::Word;
use crate::limits;

pub(super) fn find(finder: &HandOffFinder<'_>, strong: &[(EventId, &Access)]) -> Vec<HandOff> {
    let HandOffFinder { program, footprints, polls, .. } = finder;
    // `__ldca` and `__stwb` are strong within a block, and are only hints to the cache.
    let is_flag = |&&(id, it): &&(EventId, &Access)| {
        !it.is_atomic() && it.scope > Scope::Block && !polls.contains(&id)
    };
    let accesses = strong.iter().filter(is_flag).take(limits::PAYLOADS);
    let accesses = accesses.filter(|(_, it)| !is_update(program, it)).collect_vec();
    // A write and a read of one word, each with its block, in both directions.
    let conflicts =
        iproduct!(&accesses, &accesses).filter(|((_, a), (_, b))| a.writes() != b.writes());
    let conflicts = conflicts.flat_map(|(&&(a, _), &&(b, _))| {
        footprints.meetings(a, b).into_iter().map(move |blocks| (blocks, (a, b)))
    });
    let conflicts = conflicts.sorted().into_group_map().into_iter().sorted();

    let waits_between = |store, next| {
        accesses.iter().any(|&&(id, _)| store < id && id <= next && is_retried(program, store, id))
    };
    let cycles = conflicts.flat_map(|(_, pairs)| {
        let pairs = iproduct!(pairs.clone(), pairs).filter(|&((store, late), (next, early))| {
            program.access(store).writes()
                && program.precedes(store, next)
                && program.precedes(early, late)
                && !waits_between(store, next)
                && !stores_result(program, next)
                && !Word::of(program, program.access(store))
                    .is_touched_by(program, program.access(next))
        });
        pairs.map(|((store, _), (next, early))| (store, next, early))
    });
    let hand_off = |(store, next, signal)| HandOff {
        signal,
        load: None,
        publications: producer::follow(finder, &[store], &[next]),
    };
    cycles.unique_by(|&(store, ..)| store).map(hand_off).collect()
}

/// Whether a load after `store` is repeated until it suits. It then comes to see the other block's store.
fn is_retried(program: &Program<'_>, store: EventId, load: EventId) -> bool {
    let around = program.flow.blocks[program.block_of(load)].innermost_loop;
    program.is_tested(program.access(load))
        && around.is_some_and(|it| !program.flow.is_inside(program.block_of(store), it))
}

/// Whether an access stores what was loaded or computed, which no flag is.
fn stores_result(program: &Program<'_>, access: EventId) -> bool {
    let sources = program.summaries.sources(program.access(access).data[0]);
    sources.has(Sources::MEMORY.and(Sources::OPAQUE))
}
