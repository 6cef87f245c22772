//! Two words that two blocks use in opposite orders, with no test between: message passing and store buffering.
//!
//! These are the critical cycles of Shasha and Snir (TOPLAS 1988). No thread waits, so the machine sees nothing that is
//! meant to be ordered, and yet another block can tell if a store is overtaken.

use itertools::{Itertools, iproduct};

use super::Linter;
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, EventKind, Scope, Sources};
use crate::facts::words::Word;
use crate::{Finding, Rule, limits};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    let is_polled =
        |access| linter.waits.iter().any(|wait| wait.poll.word.is_touched_by(program, access));
    // `__ldca` and `__stwb` are strong within a block, and are only hints to the cache.
    let flags = program.accesses().filter(|&(_, access)| {
        linter.has_several_blocks()
            && access.is_signal()
            && access.scope > Scope::Block
            && !access.is_atomic()
            && !(access.reads() && is_polled(access))
    });
    let flags = flags.take(limits::FLAGS).filter(|(_, it)| !is_update(program, it)).collect_vec();

    // A write and a read of one word, each with its block, in both directions.
    let conflicts = iproduct!(&flags, &flags).filter(|((_, a), (_, b))| a.writes() != b.writes());
    let conflicts = conflicts.flat_map(|(&(a, _), &(b, _))| {
        linter.footprints.meetings(a, b).into_iter().map(move |blocks| (blocks, (a, b)))
    });
    let waits_between = |store, next| {
        flags.iter().any(|&(id, _)| store < id && id <= next && is_retried(program, store, id))
    };
    let cycles = conflicts.into_group_map().into_iter().sorted().flat_map(|(_, pairs)| {
        iproduct!(pairs.clone(), pairs).filter(|&((store, late), (next, early))| {
            program.access(store).writes()
                && program.precedes(store, next)
                && program.precedes(early, late)
                && !waits_between(store, next)
                && !stores_result(program, next)
                && !Word::of(program, program.access(store))
                    .is_touched_by(program, program.access(next))
        })
    });
    let overtaken =
        cycles.map(|((store, _), (next, _))| (store, next)).unique_by(|&(store, _)| store);
    findings.extend(overtaken.filter_map(|(store, next)| finding(linter, store, next)));
}

/// `None` if a fence keeps `next` from overtaking `store`.
fn finding(linter: &Linter<'_>, store: EventId, next: EventId) -> Option<Finding> {
    let (program, language) = (linter.program, linter.language);
    let fences = program.events().filter_map(|(id, event)| match event.kind {
        EventKind::Fence(scope) if program.precedes(store, id) && program.precedes(id, next) => {
            Some(scope)
        }
        _ => None,
    });
    let (rule, message, remedy) = match (fences.max(), program.access(next).writes()) {
        (Some(Scope::Device), _) => return None,
        (Some(_), _) => (
            Rule::NarrowScope,
            "this data goes to another block, but is ordered only within one",
            language.wider_scope(linter.grid.is_some()),
        ),
        (None, true) => (
            Rule::MissingFence,
            "no fence comes between the data and its signal, so another block can see the signal first",
            format!("write the signal {}", language.release()),
        ),
        (None, false) => (
            Rule::MissingFence,
            "a load can overtake a store, so two blocks can each miss what the other stored",
            format!(
                "put {} between the two: a release and an acquire are not enough",
                language.full_fence()
            ),
        ),
    };
    let finding =
        Finding::new(rule, message, program.label(next, "this can be served first"), remedy);
    Some(finding.with([program.label(store, "before this store is seen")]))
}

/// Whether a store puts back what it has made of an earlier read of the same word. That word is data.
fn is_update(program: &Program<'_>, access: &Access) -> bool {
    let word = Word::of(program, access);
    let parts = || program.slice(access.data, |part| program.reader(part).is_none()).into_iter();
    access.action == Action::Store
        && parts()
            .filter_map(|part| program.reader(part))
            .any(|read| word.is_touched_by(program, program.access(read)))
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
