//! The search for races between the warps of a block, on an array in global memory that the kernel both writes and reads.
//!
//! It is apart from the search in shared memory, because made-up strides lay global arrays over each other far more often.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::hangs::Working;
use super::{races, shapes};
use crate::facts::values::{EventId, Sources};
use crate::facts::words::Word;
use crate::machine::arrays::{ArrayUse, ArrayUses};
use crate::machine::gate::Criteria;
use crate::machine::{Outcome, Pass, Setup, Subject, search};
use crate::{Instruction, limits};

pub(crate) fn examine(subject: &Subject<'_>, working: Option<&Working>) -> Outcome {
    let watched = watched(subject);
    // A callee that is only guessed may take other arguments, and so seem to write to any array.
    if !watched.is_empty()
        && subject.program.kernel.instructions.iter().any(Instruction::calls_through_pointer)
    {
        let assumption = "its warps do not race in global memory, which is not checked where it calls through a pointer";
        return Outcome { assumptions: vec![assumption.to_owned()], ..Outcome::default() };
    }
    let shape = (!watched.is_empty()).then(|| shapes::small(subject, working, &watched));
    let Some(shape) = shape.flatten() else { return Outcome::default() };
    let setup = Setup::new(subject, Pass::Exchanges, Criteria::watching(subject, watched));
    let survey = search::survey(&setup, shape, &[], &mut { limits::EXCHANGE_STEPS });
    let first = survey.sightings.races.first();
    Outcome {
        findings: first.map(|it| subject.reporter().race(it)).into_iter().collect(),
        assumptions: races::unreached(&setup, &survey, " to global memory").into_iter().collect(),
        ..Outcome::default()
    }
}

/// The loads that may read what another thread of the block stores, and those stores.
fn watched(subject: &Subject<'_>) -> Vec<EventId> {
    let program = subject.program;
    let word = |it: &ArrayUse| Word::of(program, program.access(it.event)).key();
    let ArrayUses { stores, loads, .. } = subject.array_uses();
    let is_per_thread = |it: &ArrayUse| {
        program.summaries.sources(program.access(it.event).address).has(Sources::THREAD)
    };
    let stored: FxHashSet<_> = stores.iter().map(word).collect();
    let written_by_one: FxHashSet<_> =
        stores.iter().filter(|it| !is_per_thread(it)).flat_map(|it| &it.arrays).collect();
    let written: FxHashSet<_> = stores.iter().flat_map(|it| &it.arrays).collect();

    let loads = loads.iter().filter(|load| {
        // A thread that updates its own element in place shares it with no other.
        let is_own = stored.contains(&word(load)) && is_per_thread(load);
        let shared = if is_own { &written_by_one } else { &written };
        load.arrays.iter().any(|it| shared.contains(it))
    });
    let loads = loads.collect_vec();
    let read: FxHashSet<_> = loads.iter().flat_map(|it| &it.arrays).collect();
    let stores = stores.iter().filter(|store| store.arrays.iter().any(|it| read.contains(it)));
    stores.chain(loads).map(|it| it.event).sorted().collect()
}
