//! `lock-leak`: a thread exits while it holds a lock.

use super::Linter;
use crate::facts::values::{EventKind, Scope, Space};
use crate::facts::waits::{TrialValue, Turn};
use crate::facts::words::Overlap;
use crate::lints::locks::{self, Lock};
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    for lock in
        linter.locks.iter().filter(|lock| !lock.waits.is_empty() && !lock.is_signal(program))
    {
        let mut exits = lock
            .usage
            .held
            .iter()
            .filter(|&(&event, _)| matches!(program.event(event).kind, EventKind::Exit));
        let Some((&exit, &acquire)) = exits.next() else { continue };
        let is_global = lock.word.space == Space::Global;
        let Some(wait) = lock.wait_for(acquire) else { continue };
        // Where several lanes share a turn, only one passes it on, and the others rightly exit.
        let is_shared = wait.turn.is_some()
            && !linter.is_uneven(wait)
            && linter.lanes.crowd(wait.contention_block(program)).lanes;
        if is_shared || wait.turn == Some(Turn::Index) && lock.usage.releases.is_empty() {
            continue;
        }
        let release = lock.usage.releases.keys().next();
        let message = match release {
            Some(_) => "one path releases this lock and another exits holding it",
            None if wait.is_exclusive
                && is_abandoned(linter, lock)
                && !linter.lanes.is_private(
                    lock.word.address,
                    program.block_of(acquire),
                    is_global,
                ) =>
            {
                "this lock is never released"
            }
            None => continue,
        };
        let primary = program.label(exit, "the thread exits here, and the others wait for ever");
        let finding = Finding::new(
            Rule::LockLeak,
            message,
            primary,
            "release the lock on every path out of the critical section",
        );
        let release =
            release.map(|&release| program.label(release, "another path releases it here"));
        findings.push(
            finding
                .with([program.label(acquire, "the lock is taken here")])
                .with(release)
                .conditional_unless(wait.is_exclusive),
        );
    }
}

/// Whether the word is used as a lock and nothing ever releases it. Consuming a flag that the host sets looks
/// much the same, but waits for a value other than zero.
fn is_abandoned(linter: &Linter<'_>, lock: &Lock<'_>) -> bool {
    let program = linter.program;
    let is_usual = lock.waits.iter().all(|wait| {
        wait.turn.is_some()
            || wait.free == Some(TrialValue::number(0))
                && locks::is_try_lock(program, program.access(wait.entry()))
    });
    let is_contended = lock
        .usage
        .acquires
        .iter()
        .any(|&acquire| linter.lanes.crowd(program.block_of(acquire)).is_several());
    let has_other_writer = program.accesses().any(|(id, access)| {
        let is_own = lock.is_ticket(id) || lock.usage.acquires.contains(&id);
        let may_free = || match lock.word.overlap(program, access) {
            // Another thread of the holder's group may be the one to release it.
            Overlap::Certain => {
                lock.usage.acquires.iter().any(|&it| program.precedes(it, id))
                    && !lock.usage.held.contains_key(&id)
                    && !lock.usage.relocks.contains_key(&id)
            }
            overlap => overlap == Overlap::Possible,
        };
        access.writes() && !is_own && may_free() && access.scope != Scope::Thread
    });
    is_usual
        && !has_other_writer
        && !lock.usage.may_release_elsewhere
        && (is_contended || lock.usage.first_store.is_some())
}
