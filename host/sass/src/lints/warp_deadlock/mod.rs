//! `warp-deadlock`: lanes spin without yielding for a write that a parked lane would make.
//!
//! A lane is *parked* while it waits at a reconvergence point for the rest of its warp ([`parking`]). The write
//! is either the release of a lock, which [`winner`] finds, or any other write that ends the wait, which
//! [`flags`] does.

mod flags;
mod parking;
mod winner;

use super::{Language, Linter, stale_expected};
use crate::facts::lanes::Uniformity;
use crate::facts::values::{EventId, EventKind, Space};
use crate::facts::waits::Wait;
use crate::{Finding, Rule};

pub(crate) use parking::reconvergence_points;

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    for wait in linter.waits.iter().filter(|wait| {
        linter.is_reachable(wait.poll.event) && stale_expected::stale_read(linter, wait).is_none()
    }) {
        let releases = winner::first_releases(linter, wait);
        let (write, message, text) = if releases.is_empty() {
            let Some(write) = flags::stuck_write(linter, wait) else { continue };
            (
                write,
                "lanes spin for a write that a parked lane of their warp would make",
                "this write is never reached",
            )
        } else {
            let Some(release) = parked_release(linter, wait) else { continue };
            (
                release,
                "lanes spin without yielding for a lock whose holder is parked",
                "this release is never reached",
            )
        };
        let park = parking::barrier_between(program, wait, write)
            .filter(|_| wait.yields(program))
            .or_else(|| parking::join_between(program, wait, write));
        let is_barrier =
            park.is_some_and(|park| !matches!(program.event(park).kind, EventKind::Join(_)));
        let (message, remedy) = if is_barrier {
            (
                "threads spin for a write that comes after a barrier which waits for them",
                "make the write before the barrier, or wait after it".to_owned(),
            )
        } else {
            (message, linter.or_give_block(remedy(linter, wait)))
        };
        let finding = Finding::new(
            Rule::WarpDeadlock,
            message,
            program.label(wait.entry(), "lanes spin here"),
            remedy,
        );
        let park = park.map(|park| {
            program.label(
                park,
                if releases.is_empty() {
                    "the writer waits here for them"
                } else {
                    "the holder waits here for them"
                },
            )
        });
        findings.push(finding.with(park).with([program.label(write, text)]));
    }
}

/// A release that the winner of a lock cannot reach while other lanes of its warp spin.
pub(super) fn parked_release(linter: &Linter<'_>, wait: &Wait) -> Option<EventId> {
    let (program, lanes, word) = (linter.program, linter.lanes, &wait.poll.word);
    let block = wait.contention_block(program);
    let parts_lanes = |&(from, _): &_| {
        program
            .condition(from)
            .is_none_or(|condition| lanes.uniformity(condition) == Uniformity::Divergent)
    };
    if wait.yields(program)
        || !lanes.crowd(block).lanes
        || wait.claim.is_some() && !wait.exits.iter().any(parts_lanes)
    {
        return None;
    }
    let mut releases = winner::first_releases(linter, wait).into_iter();
    let (release, _) = releases.find(|&(release, is_parked)| {
        is_parked || !parking::is_let_through(program, wait, release)
    })?;
    // A word for each lane is not enough: a warp then parks holders that another warp needs.
    (!lanes.is_private(word.address, block, word.space == Space::Global)).then_some(release)
}

fn remedy(linter: &Linter<'_>, wait: &Wait) -> String {
    const REWRITE: &str =
        "let one lane of each warp wait, or do the work and the write inside the loop";
    let architecture = linter.program.kernel.architecture;
    let mut round = wait.losers().iter().flat_map(|&block| linter.program.events_in(block));
    let sleeps = round.any(|(_, event)| matches!(event.kind, EventKind::Yield { .. }));
    match linter.ptx_target {
        _ if architecture < 70 => {
            format!("lanes cannot yield to each other before sm_70: {REWRITE}")
        }
        Some(ptx) if ptx < 70 && linter.language == Language::Rust => format!(
            "built from PTX for sm_{ptx}: build it for sm_{architecture}, or use `Mutex::with`"
        ),
        Some(ptx) if ptx < 70 => {
            format!("built from PTX for sm_{ptx}: pass -arch=sm_{architecture}")
        }
        Some(_) if sleeps => {
            format!("sleep in every round of the loop or in none, so that it yields; or {REWRITE}")
        }
        Some(_) => format!(
            "decide the loop by an atomic or volatile read, for which the assembler makes it yield; or {REWRITE}"
        ),
        None => format!(
            "if this was built from PTX below sm_70, pass -arch=sm_{architecture}; or {REWRITE}"
        ),
    }
}
