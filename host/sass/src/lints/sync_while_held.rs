//! `sync-while-held`: the holder of a lock waits for threads that are waiting for the lock.

use super::{Linter, warp_deadlock};

use crate::facts::values::{Collective, EventId, EventKind, Op, Sources, Space, Value};
use crate::facts::waits::{Turn, Wait};
use crate::lints::locks::Lock;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    for lock in linter.locks.iter().filter(|lock| !lock.usage.releases.is_empty()) {
        let mut held = lock.usage.held.iter();
        let found = held.find_map(|(&sync, &acquire)| {
            Some((sync, acquire, fault(linter, lock, lock.wait_for(acquire)?, sync)?))
        });
        let Some((sync, acquire, what)) = found else { continue };
        let finding = Finding::new(
            Rule::SyncWhileHeld,
            format!("a {what} inside a lock waits for threads that are waiting for the lock"),
            program.label(sync, "the holder waits here for the others"),
            linter.or_give_block(format!(
                "move the {what} out of the critical section, or let one thread take the lock for all"
            )),
        );
        let release = lock.usage.releases.keys().find(|&&release| release > sync);
        let release =
            release.map(|&release| program.label(release, "this release is never reached"));
        findings.push(
            finding
                .with([program.label(acquire, "the others wait here for the lock")])
                .with(release)
                .conditional_unless(lock.is_exclusive_at(acquire)),
        );
    }
}

/// If `sync` waits for a thread that can be stuck in `wait`, the name for it in the message.
fn fault(linter: &Linter<'_>, lock: &Lock<'_>, wait: &Wait, sync: EventId) -> Option<&'static str> {
    let (program, lanes) = (linter.program, linter.lanes);
    let event = program.event(sync);
    if !event.kind.waits_for_warps()
        && !matches!(event.kind, EventKind::WarpSync { .. } | EventKind::Collective(_))
    {
        return None;
    }
    let block = wait.contention_block(program);
    let mut crowd = lanes.crowd(block);
    // Threads that share a turn go through together.
    crowd.lanes &= wait.turn.is_none() || linter.is_uneven(wait);
    if let Some(Turn::Ticket(ticket)) = wait.turn {
        crowd.warps &= lanes.crowd(program.block_of(ticket)).warps;
    }
    let (what, waits_for_rival) = match event.kind {
        // The sync is inside the wait's loop, so the waiting threads reach it too.
        _ if wait.losers().contains(&event.block) => {
            ("vote", crowd.lanes && needs_every_lane(linter, wait, sync))
        }
        _ if event.kind.waits_for_block() => ("barrier", crowd.is_several()),
        EventKind::Barrier(_) => ("barrier", crowd.lanes),
        EventKind::WarpSync { mask, .. } => {
            ("warp sync", crowd.lanes && names_rival(linter, lock, wait, mask))
        }
        // Where lanes are sure to have reconverged, the compiler emits a vote or a shuffle with no `WARPSYNC`.
        EventKind::Collective(Collective { result, .. }) => (
            "vote or shuffle",
            crowd.lanes
                && is_written_by_hand(linter, result)
                && warp_deadlock::parked_release(linter, wait).is_some(),
        ),
        _ => return None,
    };
    (waits_for_rival
        && !lanes.is_private(lock.word.address, block, lock.word.space == Space::Global))
    .then_some(what)
}

/// Whether a warp sync's mask can include a lane that is still waiting for the lock.
fn names_rival(linter: &Linter<'_>, lock: &Lock<'_>, wait: &Wait, mask: Value) -> bool {
    let (program, graph) = (linter.program, linter.program.graph());
    let parts = program.slice([mask], |value| !matches!(graph[value].op, Op::Ballot | Op::Match));
    let is_taken_since = |&part: &Value| {
        let mut events = program.events_in(graph[part].defined_in);
        events.any(|(id, event)| {
            matches!(event.kind, EventKind::Collective(Collective { result, .. }) if result == part)
                && lock.usage.held.contains_key(&id)
        })
    };
    let (masks, rivals) =
        (linter.lanes.thread_values.of(mask), linter.lanes.threads(wait.contention_block(program)));
    let names_another = |thread: usize| {
        (0..32).any(|lane| {
            lane != thread % 32
                && masks[thread] >> lane & 1 == 1
                && rivals.contains(thread & !31 | lane)
        })
    };
    !parts.iter().any(is_taken_since) && rivals.ones().any(names_another)
}

/// Whether a vote or a shuffle is from the source. ptxas adds its own to aggregate atomics, and those are based
/// on the mask of active lanes.
fn is_written_by_hand(linter: &Linter<'_>, result: Value) -> bool {
    let (graph, summaries) = (linter.program.graph(), &linter.program.summaries);
    let [first, second, _] = graph[result].args;
    match graph[result].op {
        Op::Ballot => first != Value::ONE,
        Op::Shuffle { .. } => !summaries.sources(second).has(Sources::VOTE),
        _ => false,
    }
}

/// Whether `sync` is a vote that keeps the lock's holder in the loop until every lane holds the lock.
fn needs_every_lane(linter: &Linter<'_>, wait: &Wait, sync: EventId) -> bool {
    let (program, graph) = (linter.program, linter.program.graph());
    let EventKind::Collective(Collective { result, .. }) = program.event(sync).kind else {
        return false;
    };
    wait.unanimous_vote(program).is_some_and(|vote| {
        (graph[vote].args, graph[vote].defined_in) == (graph[result].args, graph[result].defined_in)
    })
}
