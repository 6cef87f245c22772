//! Data that goes from block to block by way of a flag or a counter, and not under a lock.
//!
//! A signal is a read that lets its thread go on only once another has written. What it hands over is whatever
//! is read behind it, and written by another block before that write.

mod consumer;
mod producer;
mod reordering;

use std::cell::LazyCell;

use itertools::Itertools;
use rustc_hash::FxHashSet;

pub(crate) use producer::Publication;

use crate::facts::lanes::{Footprints, Lanes};
use crate::facts::paths::Facts;
use crate::facts::program::Program;
use crate::facts::values::{Access, Action, EventId, Scope, Space};
use crate::facts::waits::Wait;
use crate::facts::words::{Word, sample};
use crate::limits;
use crate::lints::locks::Lock;

#[derive(Debug)]
pub(crate) struct HandOff {
    /// Where the signal is read.
    pub signal: EventId,
    /// The plain load of the data that is least well ordered after it, with how far the fences between reach.
    pub load: Option<(EventId, Scope)>,
    pub publications: Vec<Publication>,
}

struct HandOffFinder<'a> {
    program: &'a Program<'a>,
    lanes: &'a Lanes<'a>,
    footprints: &'a Footprints<'a>,
    /// The words that waits are for, which are nobody's data.
    awaited: Vec<Word>,
    /// Every read of one in its wait.
    polls: FxHashSet<EventId>,
    of_mutexes: &'a FxHashSet<EventId>,
    /// What is done with one of those held.
    guarded: FxHashSet<EventId>,
}

pub(crate) fn find<'a>(
    program: &'a Program<'a>,
    lanes: &'a Lanes<'a>,
    footprints: &'a Footprints<'a>,
    waits: &[Wait],
    locks: &[Lock<'_>],
) -> Vec<HandOff> {
    let mutexes = locks.iter().filter(|lock| {
        !lock.usage.relocks.is_empty()
            || !lock.usage.releases.is_empty() && !lock.is_signal(program)
    });
    let guarded = mutexes.clone().flat_map(|lock| lock.usage.held.keys().copied()).collect();
    let of_mutexes: FxHashSet<_> = mutexes.flat_map(|lock| lock.own_accesses(program)).collect();
    let waits = waits.iter().filter(|wait| wait.poll.word.space == Space::Global).collect_vec();
    let polls = waits.iter().flat_map(|wait| {
        let round = wait.losers().iter().flat_map(|&block| program.accesses_in(block));
        round
            .filter(|(_, it)| it.reads() && wait.poll.word.is_touched_by(program, it))
            .map(|(id, _)| id)
    });
    let awaited = waits.iter().map(|wait| wait.poll.word).unique_by(Word::key);
    let awaited = awaited.take(limits::PAYLOADS).collect();
    let finder = HandOffFinder {
        program,
        lanes,
        footprints,
        awaited,
        polls: polls.collect(),
        of_mutexes: &of_mutexes,
        guarded,
    };

    let strong = program
        .accesses()
        .filter(|(id, it)| it.is_signal() && !of_mutexes.contains(id))
        .collect_vec();
    let allocators = LazyCell::new(|| allocators(program));
    let tests = strong.iter().filter(|&&(id, it)| {
        program.is_tested(it)
            && !finder.polls.contains(&id)
            && !is_update(program, it)
            && !allocators.iter().any(|&other| other == id || footprints.may_meet(id, other))
    });
    let signals = (waits.iter().map(|&wait| (wait.poll.event, Some(wait))))
        .filter(|(poll, _)| !of_mutexes.contains(poll))
        .chain(tests.map(|&(id, _)| (id, None)));
    let hand_offs = signals.filter_map(|(signal, wait)| finder.hand_off(signal, wait, &strong));
    hand_offs.chain(reordering::find(&finder, &strong)).collect()
}

/// Whether a store or a CAS puts back what it has made of an earlier read of the same word. That word is data.
fn is_update(program: &Program<'_>, access: &Access) -> bool {
    if !matches!(access.action, Action::Store | Action::CompareAndSwap { .. }) {
        return false;
    }
    let (word, is_arithmetic) = (Word::of(program, access), |it| program.reader(it).is_none());
    let parts = program.slice(access.data, is_arithmetic).into_iter();
    let mut reads = parts.filter_map(|part| program.reader(part));
    reads.any(|read| word.is_touched_by(program, program.access(read)))
}

/// The additions and CASes whose results become addresses. Their words hand out places, or point to them, and who
/// owns such a place cannot be told from its address.
fn allocators(program: &Program<'_>) -> Vec<EventId> {
    let parts =
        program.slice_through_relays(program.accesses().map(|(_, it)| it.address), |_| true);
    let reads = parts.into_iter().filter_map(|part| program.reader(part)).dedup();
    let allocates = |it: &Access| it.is_signal() && it.is_atomic() && it.action != Action::Exchange;
    reads.filter(|&read| allocates(program.access(read))).take(limits::PAYLOADS).collect()
}

impl HandOffFinder<'_> {
    fn hand_off(
        &self,
        signal: EventId,
        wait: Option<&Wait>,
        strong: &[(EventId, &Access)],
    ) -> Option<HandOff> {
        let (program, footprints) = (self.program, self.footprints);
        let is_of_signal = |id| id == signal || footprints.may_meet(signal, id);
        let raises = strong
            .iter()
            .filter(|&&(id, it)| it.writes() && is_of_signal(id) && self.can_raise(it, wait));
        let raises = raises.map(|&(id, _)| id).take(limits::PAYLOADS).collect_vec();
        let last = *raises.last()?;

        // A tree is climbed in a loop, which stores a node and goes round to count its parent.
        let leads_to = |store, raise| {
            let goes_round = || {
                !program.access(store).is_atomic()
                    && program.access(raise).is_atomic()
                    && program.flow.can_reach(program.block_of(store), program.block_of(raise))
                    && program.flow.blocks[program.block_of(store)].innermost_loop.is_some()
            };
            program.precedes(store, raise) || goes_round()
        };
        let word = Word::of(program, program.access(signal));
        let is_data = |id, access: &Access| {
            let is_sync =
                self.awaited.iter().chain([&word]).any(|word| word.is_touched_by(program, access))
                    || access.is_signal() && is_of_signal(id);
            access.space == Space::Global && !is_sync && !self.of_mutexes.contains(&id)
        };
        program.spend(program.values.events.len() / 16).then_some(())?;
        let stores = program.accesses().filter(|&(id, it)| {
            it.writes()
                && !program.is_tested(it)
                && is_data(id, it)
                && raises.iter().any(|&raise| leads_to(id, raise))
        });
        let stores = stores
            .map(|(id, _)| id)
            .k_smallest_by_key(limits::PAYLOADS, |id| id.index().abs_diff(last.index()))
            .collect_vec();
        let is_payload = |load| {
            let access = program.access(load);
            let word = Word::of(program, access);
            is_data(load, access)
                && stores.iter().any(|&it| word.shares_array_with(program, program.access(it)))
        };
        program.accesses().find(|&(id, it)| !it.writes() && is_payload(id))?;

        let loads = consumer::loads_behind(self, signal, wait).into_iter();
        let loads = loads.filter(|&(load, _)| is_payload(load));
        let loads = loads.take(limits::PAYLOADS).collect_vec();
        let pairs = loads.iter().cartesian_product(&stores).filter(|&(&(load, _), &store)| {
            let is_guarded = self.guarded.contains(&load) && self.guarded.contains(&store);
            !is_guarded && footprints.may_meet(load, store)
        });
        let (loads, stores): (Vec<_>, Vec<_>) = pairs.map(|(&load, &store)| (load, store)).unzip();
        let plain =
            loads.into_iter().filter(|&(load, _)| program.access(load).scope == Scope::Thread);
        (!stores.is_empty()).then(|| HandOff {
            signal,
            load: plain.min_by_key(|&(_, scope)| scope),
            publications: producer::follow(self, &stores, &raises),
        })
    }

    /// Whether a write can be the one that lets a reader go on. One that resets the word cannot.
    fn can_raise(&self, write: &Access, wait: Option<&Wait>) -> bool {
        let program = self.program;
        let is_constant = write.data.iter().all(|&it| program.graph().as_const(it).is_some());
        match wait {
            _ if !is_constant || !matches!(write.action, Action::Store | Action::Exchange) => true,
            Some(wait) => Word::of(program, write)
                .execute(program, write, Some(wait.busy), &mut Facts::default())
                .is_none_or(|after| !wait.is_blocked_by(program, after)),
            None => sample(program, write.data) != 0,
        }
    }
}
