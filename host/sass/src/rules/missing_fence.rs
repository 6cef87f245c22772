//! `missing-fence`: guarded data without acquire after the lock or release before the unlock.

use super::Context;
use crate::values::{Scope, Space};
use crate::{Finding, Rule};

const REMEDY: &str = "take the lock with acquire ordering and release it with release ordering, or put `__threadfence()` after the lock and before the unlock";

pub(super) fn check(context: &Context<'_>, findings: &mut Vec<Finding>) {
    let program = context.program;
    for lock in context.locks.iter().filter(|lock| !lock.usage.releases.is_empty()) {
        // Within a block an acquire takes no instruction, so its absence shows nothing.
        let shows_acquire = |acquire| {
            lock.word.space == Space::Global && program.access(acquire).scope != Scope::Block
        };
        let stale = lock
            .usage
            .loads
            .iter()
            .find(|&(_, &(acquire, scope))| scope == Scope::Thread && shows_acquire(acquire));
        let early = lock.usage.releases.iter().find(|&(_, &(_, scope))| scope == Scope::Thread);
        let message = match (stale, early) {
            (Some(_), Some(_)) => {
                "this lock has no fences, so its holders can read stale data and lose updates"
            }
            (Some(_), None) => {
                "no fence follows the taking of this lock, so its holder can read stale data"
            }
            (None, Some(_)) => {
                "no fence comes before the release of this lock, so the next holder can miss what was written"
            }
            (None, None) => continue,
        };
        let stale = stale.into_iter().flat_map(|(&load, &(acquire, _))| {
            [
                program.label(acquire, "the lock is taken without an acquire"),
                program.label(load, "this can read a stale cache line"),
            ]
        });
        let early = early.map(|(&release, _)| {
            program.label(release, "this release can overtake the guarded stores")
        });
        let mut labels = stale.chain(early);
        findings.extend(labels.next().map(|primary| {
            Finding::new(Rule::MissingFence, message, primary, REMEDY).with(labels)
        }));
    }
}
