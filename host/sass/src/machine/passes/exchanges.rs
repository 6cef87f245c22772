//! The search for races between the warps of a block, on an array in global memory that the kernel both writes and reads.
//!
//! It is apart from the search in shared memory, because made-up strides lay global arrays over each other far more often.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::hangs::Working;
use super::shapes;
use crate::facts::values::{EventId, Sources, Space};
use crate::facts::words::{ArrayUse, Word};
use crate::machine::gate::Criteria;
use crate::machine::{Outcome, Pass, Setup, Subject, search};
use crate::{Instruction, limits};

pub(crate) fn examine(subject: &Subject<'_>, working: Option<&Working>) -> Outcome {
    // A callee that is only guessed may take other arguments, and so seem to write to any array.
    if subject.program.kernel.instructions.iter().any(Instruction::calls_through_pointer) {
        return Outcome::default();
    }
    let watched = watched(subject);
    let Some(shape) = shapes::small(subject, working).filter(|_| !watched.is_empty()) else {
        return Outcome::default();
    };
    let setup = Setup::new(subject, Pass::Exchanges, Criteria::watching(subject, watched));
    let survey = search::survey(&setup, shape, &[], &mut { limits::EXCHANGE_STEPS });
    let first = survey.sightings.races.first();
    Outcome {
        findings: first.map(|it| subject.reporter().race(it)).into_iter().collect(),
        ..Outcome::default()
    }
}

/// The loads that may read what another thread of the block stores, and those stores.
fn watched(subject: &Subject<'_>) -> Vec<EventId> {
    let program = subject.program;
    let word = |it: &ArrayUse| Word::of(program, program.access(it.event)).key();
    let stores = ArrayUse::all(program, |_, it| it.writes() && !it.is_atomic());
    let is_per_thread = |it: &ArrayUse| {
        program.summaries.sources(program.access(it.event).address).has(Sources::THREAD)
    };
    let stored: FxHashSet<_> = stores.iter().map(word).collect();
    let written_by_one: FxHashSet<_> =
        stores.iter().filter(|it| !is_per_thread(it)).flat_map(|it| &it.arrays).collect();
    let written: FxHashSet<_> = stores.iter().flat_map(|it| &it.arrays).collect();

    let mut loads =
        ArrayUse::all(program, |event, it| !it.writes() && !subject.signals.is_poll(event));
    loads.retain(|load| {
        // A thread that updates its own element in place shares it with no other.
        let is_own = stored.contains(&word(load)) && is_per_thread(load);
        let shared = if is_own { &written_by_one } else { &written };
        load.arrays.iter().any(|it| shared.contains(it))
    });
    let read: FxHashSet<_> = loads.iter().flat_map(|it| &it.arrays).collect();
    let stores = stores.iter().filter(|store| store.arrays.iter().any(|it| read.contains(it)));
    // A made-up flag may be up from the start. Only the search between blocks runs flags in global memory as they are.
    let polls = subject.waits.iter().map(|wait| &wait.poll);
    let first_spin = polls.filter(|it| it.word.space == Space::Global).map(|it| it.event).min();
    let events = stores.chain(&loads).map(|it| it.event);
    events.filter(|&event| first_spin.is_none_or(|spin| event < spin)).sorted().collect()
}
