//! `unguarded-access`: data that a lock guards is read before the acquire or written after the release.
//!
//! The compiler may have moved every access out of the critical section. So data counts as guarded if its
//! address is indexed by the same values as the lock's, and the threads that contend for the lock contend for
//! the data too.

use itertools::Itertools;

use super::{Language, Linter};
use crate::facts::values::{Access, Action, EventId, Op, Space, Value};
use crate::facts::words::{Overlap, Word};
use crate::lints::locks::Lock;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    let is_mutex = |lock: &&Lock<'_>| {
        lock.waits.iter().any(|wait| wait.is_exclusive)
            && !lock.usage.releases.is_empty()
            && !lock.usage.may_release_elsewhere
            && lock.usage.relocks.is_empty()
            && !lock.is_signal(program)
    };
    for lock in linter.locks.iter().filter(is_mutex) {
        let is_affordable = program.spend(program.values.events.len() / 16);
        let mut stores =
            program.accesses().filter(|(_, it)| is_affordable && it.action == Action::Store);
        findings.extend(stores.find_map(|(id, store)| fault(linter, lock, id, store)));
    }
}

fn fault(linter: &Linter<'_>, lock: &Lock<'_>, id: EventId, store: &Access) -> Option<Finding> {
    let (program, usage) = (linter.program, &lock.usage);
    let word = Word::of(program, store);
    if word.space != lock.word.space || lock.word.is_touched_by(program, store) {
        return None;
    }
    let acquire =
        *usage.acquires.range(..id).next_back().filter(|&&it| program.precedes(it, id))?;
    let is_of_word = |event| word.access_at(program, event).is_some();
    let parts = program.slice(store.written(), |value| program.reader(value).is_none());
    let reads = parts
        .into_iter()
        .filter_map(|part| program.reader(part))
        .filter(|&read| is_of_word(read))
        .collect_vec();

    let (message, labels) = if linter.locks.iter().any(|lock| lock.usage.held.contains_key(&id)) {
        // Two patterns are correct: reading again under the lock, as an optimistic update does, and storing a
        // saved value back unchanged.
        let looks_again = usage
            .held
            .range(acquire..id)
            .any(|(&it, _)| is_of_word(it) && program.access(it).reads());
        let restores = store.written().all(|value| program.reader(value).is_some());
        let is_stale = |&&read: &&EventId| {
            read < acquire
                && (usage.held.contains_key(&read)
                    || !linter.locks.iter().any(|lock| lock.usage.held.contains_key(&read)))
        };
        let read = *reads
            .iter()
            .find(is_stale)
            .filter(|_| !looks_again && !restores && usage.held.contains_key(&id))?;
        (
            "guarded data is read before the lock is taken, so an update can be lost",
            [
                (read, "this read comes too early"),
                (acquire, "the lock is taken here"),
                (id, "and what was read goes into this store"),
            ]
            .to_vec(),
        )
    } else {
        let (&release, _) = usage.releases.range(acquire..id).next_back()?;
        let is_data = !reads.is_empty()
            || linter.footprints.is_picked_by_data(acquire)
            || usage.held.keys().any(|&it| is_of_word(it));
        if !is_data || !program.precedes(release, id) || is_signalled(linter, lock, release, id) {
            return None;
        }
        (
            "guarded data is written after the lock is released, so an update can be lost",
            [(id, "this store is outside the lock"), (release, "the lock is released here")]
                .to_vec(),
        )
    };
    let mut labels = labels.into_iter().map(|(event, text)| program.label(event, text));
    let finding =
        Finding::new(Rule::UnguardedAccess, message, labels.next()?, remedy(linter.language));
    is_contended_like(linter, acquire, id).then(|| finding.with(labels))
}

/// Whether the stored word is indexed by the same values as the lock, and more than one thread can store to it.
fn is_contended_like(linter: &Linter<'_>, acquire: EventId, store: EventId) -> bool {
    let (program, lanes) = (linter.program, linter.lanes);
    let is_for_block = !lanes.crowd(program.block_of(acquire)).is_several();
    let keys = |event| {
        let is_key = |value: Value| match program.graph()[value].op {
            Op::Thread(_) | Op::Lane => !is_for_block,
            op => matches!(op, Op::BlockIndex(_) | Op::Read { .. } | Op::Phi(_)),
        };
        let mut parts = program.slice([program.access(event).address], |value| !is_key(value));
        parts.retain(|&part| is_key(part));
        parts
    };
    let (access, block) = (program.access(store), program.block_of(store));
    let is_global = access.space == Space::Global && linter.has_several_blocks();
    let is_shared = linter.footprints.is_picked_by_data(store)
        || is_global && !linter.footprints.meetings(store, store).is_empty()
        || lanes.crowd(block).is_several() && !lanes.is_private(access.address, block, is_global);
    keys(acquire) == keys(store)
        && !lanes.threads(block).is_disjoint(lanes.threads(program.block_of(acquire)))
        && is_shared
}

/// Whether other synchronisation may keep the other threads away at the store, such as a count of the threads
/// that have finished.
fn is_signalled(linter: &Linter<'_>, lock: &Lock<'_>, release: EventId, store: EventId) -> bool {
    let program = linter.program;
    let is_ordered_by_barrier = lock.word.space == Space::Shared || !linter.has_several_blocks();
    let tests = program.conditions_met(program.block_of(store)).map(|(condition, _)| condition);
    let parts = program.slice_through_relays(tests, |_| true);
    let is_signal_read = |read| {
        !lock.accesses.contains(&read)
            && (program.access(read).is_signal() || lock.usage.held.contains_key(&read))
    };
    // A later release suggests that the lock is held again, by an acquire that was not recognised.
    let may_release = |(id, access): (EventId, &Access)| {
        id > store
            && access.is_signal()
            && access.writes()
            && lock.word.overlap(program, access) == Overlap::Possible
    };
    let unrelayed = parts.into_iter().filter(|&part| program.graph().told(part).is_none());
    unrelayed.filter_map(|part| program.reader(part)).any(is_signal_read)
        || program.accesses().any(may_release)
        || linter.waits.iter().any(|wait| {
            (release..store).contains(&wait.poll.event) && wait.poll.word.key() != lock.word.key()
        })
        || is_ordered_by_barrier
            && program
                .events()
                .any(|(id, it)| (release..store).contains(&id) && it.kind.waits_for_warps())
}

fn remedy(language: Language) -> String {
    let cause = match language {
        Language::Rust => {
            "; if the source has it there, the compiler moved it, which `options(nomem)` on an `asm!` allows, and so does a `&mut` parameter: drop `nomem`, and pass a raw pointer or a `Mutex`"
        }
        Language::Cuda => {
            "; if the source has it there, the compiler moved it, which an `asm` without a `\"memory\"` clobber allows, and so does `__restrict__`"
        }
        Language::Triton => "",
    };
    format!("read and write the data between the acquire and the release{cause}")
}
