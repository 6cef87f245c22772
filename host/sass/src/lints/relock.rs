//! `relock`: a lock is taken again while held.

use super::Linter;
use crate::facts::values::EventId;
use crate::facts::waits::{TrialValue, Turn};
use crate::lints::locks::Lock;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    for lock in
        linter.locks.iter().filter(|lock| !lock.usage.relocks.is_empty() && is_mutex(linter, lock))
    {
        for (&again, &first) in &lock.usage.relocks {
            let is_exclusive = lock.is_exclusive_at(first) || lock.is_exclusive_at(again);
            if !is_exclusive && !returns_permit(linter, lock, again) {
                continue;
            }
            let finding = Finding::new(
                Rule::Relock,
                "a thread waits for a lock that it already holds",
                program.label(again, "it waits here for itself"),
                "release the lock first, or call a version of the inner code that does not take it",
            );
            findings.push(
                finding
                    .with((first != again).then(|| program.label(first, "it took the lock here")))
                    .conditional_unless(is_exclusive),
            );
        }
    }
}

/// The writes to a lock that are not attempts to take it.
fn releases<'a>(linter: &Linter<'a>, lock: &'a Lock<'_>) -> impl Iterator<Item = EventId> + 'a {
    let program = linter.program;
    let is_claim = |id| {
        lock.index.at(id).any(|wait| wait.entry() == id)
            || lock.is_ticket(id)
            || lock.usage.acquires.contains(&id)
    };
    lock.accesses.iter().copied().filter(move |&id| program.access(id).writes() && !is_claim(id))
}

/// Whether the threads that take a second permit later release one. A consumer of a semaphore only ever takes
/// permits, which is no relock.
fn returns_permit(linter: &Linter<'_>, lock: &Lock<'_>, again: EventId) -> bool {
    let threads = |event| linter.lanes.threads(linter.program.block_of(event));
    releases(linter, lock).any(|release| {
        linter.program.precedes(again, release) && !threads(again).is_disjoint(threads(release))
    })
}

/// Whether only its holder frees the word. If other threads do, it hands out tokens, and a thread may rightly
/// take several.
fn is_mutex(linter: &Linter<'_>, lock: &Lock<'_>) -> bool {
    let program = linter.program;
    let has_release = releases(linter, lock).next().is_some();
    let starts_at_zero = lock.waits.iter().all(|wait| wait.free == Some(TrialValue::number(0)));
    let has_tickets = lock
        .waits
        .iter()
        .any(|wait| wait.is_exclusive && matches!(wait.turn, Some(Turn::Ticket(_))));
    (has_tickets || !lock.is_signal(program))
        && (has_release || starts_at_zero && lock.usage.first_store.is_some())
}
