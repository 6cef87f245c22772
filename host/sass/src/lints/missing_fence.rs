//! `missing-fence`: data under a lock or behind a signal, without an acquire or a release.

use itertools::Itertools;

use super::Linter;
use crate::facts::values::{EventKind, Scope, Space};
use crate::facts::waits::Wait;
use crate::lints::fences::{Fences, Others};
use crate::lints::locks::Lock;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    findings.extend(linter.locks.iter().filter_map(|lock| of_lock(linter, lock)));
    if linter.has_several_blocks() {
        findings.extend(linter.waits.iter().filter_map(|wait| of_plain_poll(linter, wait)));
    }
}

/// A release that other warps have not been waited for is an `early-release`, which no fence mends.
fn is_unfenced(fences: Fences) -> bool {
    fences.published == Scope::Thread && fences.others != Others::AtWork
}

fn of_lock(linter: &Linter<'_>, lock: &Lock<'_>) -> Option<Finding> {
    let (program, usage) = (linter.program, &lock.usage);
    // Within a block an acquire takes no instruction, so its absence shows nothing.
    let shows_acquire =
        |acquire| lock.word.space == Space::Global && program.access(acquire).scope != Scope::Block;
    let stale = usage.loads.iter().find(|&(_, &(acquire, scope))| {
        scope == Scope::Thread && shows_acquire(acquire) && !usage.releases.is_empty()
    });
    let early = usage.releases.iter().find(|&(_, &(_, fences))| is_unfenced(fences));
    let message = match (stale, early) {
        (Some(_), Some(_)) => {
            "this lock has no fences, so its holders can read stale data and lose updates"
        }
        (Some(_), None) => {
            "no fence that acquires follows the taking of this lock, so its holder can read stale data"
        }
        (None, _) => {
            "no fence comes before the release of this lock, so the next holder can miss what was written"
        }
    };
    let remedy =
        remedy(linter, [stale.map(|_| "take the lock"), early.map(|_| "release the lock")]);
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
    Some(Finding::new(Rule::MissingFence, message, labels.next()?, remedy).with(labels))
}

/// A wait on a plain load that the compilers have left in its loop.
fn of_plain_poll(linter: &Linter<'_>, wait: &Wait) -> Option<Finding> {
    let (program, poll) = (linter.program, wait.poll.event);
    let mut round = wait.losers().iter().flat_map(|&block| program.events_in(block));
    let refreshes = |kind: &EventKind| match kind {
        EventKind::Access(access) => {
            access.is_signal() && wait.poll.word.is_touched_by(program, access)
        }
        kind => matches!(kind, EventKind::Invalidate | EventKind::Fence(Scope::Device)),
    };
    let is_cached = wait.poll.word.space == Space::Global
        && program.access(poll).scope == Scope::Thread
        && !round.any(|(_, event)| refreshes(&event.kind));
    let mut writes = program.accesses().filter(|(_, access)| access.writes());
    (is_cached && writes.any(|(write, _)| !linter.footprints.meetings(poll, write).is_empty())).then(|| {
        Finding::new(
            Rule::MissingFence,
            "this loop waits for another block with a plain load, which a stale cache line can serve for ever",
            program.label(poll, "nothing makes this see the write"),
            remedy(linter, [Some("read the word"), None]),
        )
    })
}

fn remedy(linter: &Linter<'_>, [read, write]: [Option<&str>; 2]) -> String {
    let language = linter.language;
    let steps = [read.zip(Some(language.acquire())), write.zip(Some(language.release()))];
    steps.into_iter().flatten().map(|(what, how)| format!("{what} {how}")).join("; ")
}
