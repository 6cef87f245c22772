//! `missed-signal`: blocks wait for a value that can come and go before a slow one looks.

use super::Linter;
use crate::facts::flow::BlockId;
use crate::facts::paths::{self, Facts, Observer, Path};
use crate::facts::values::{EventId, Sources};
use crate::facts::waits::Wait;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    for wait in linter.waits.iter().filter(|wait| is_broadcast(linter, wait)) {
        let Some(free) = wait.free else { continue };
        let own = program.accesses().filter(|(_, it)| wait.poll.word.is_touched_by(program, it));
        let start = program.block_before(&own.map(|(id, _)| id).collect::<Vec<_>>());
        let free = free.contents(program, &Facts::default(), wait.poll.word.size);
        let mut signaller = Signaller { linter, wait, free, withdrawal: None };
        paths::explore(
            program,
            start,
            Path { state: false, facts: Facts::at(program, start) },
            &mut signaller,
        );
        let Some(write) = signaller.withdrawal else { continue };
        let finding = Finding::new(
            Rule::MissedSignal,
            "the value that this loop waits for can be gone again before a slow block has seen it",
            program.label(wait.poll.event, "a slow block stays here for ever"),
            "wait for a count that only grows, take turns between two words, or let every block answer before the word changes again",
        );
        findings.push(finding.with([program.label(write, "a quick one changes the word here")]));
    }
}

/// Whether several blocks wait for one word to hold the same thing.
fn is_broadcast(linter: &Linter<'_>, wait: &Wait) -> bool {
    let (program, poll) = (linter.program, wait.poll.event);
    let common =
        Sources::PARAMETER.and(Sources::GRID_SIZE).and(Sources::BLOCK_SIZE).and(Sources::PHI);
    linter.has_several_blocks()
        && !wait.takes()
        && program.access(poll).is_signal()
        && wait.comparands.iter().all(|&it| program.summaries.sources(it).is_within(common))
        && !linter.footprints.meetings(poll, poll).is_empty()
}

struct Signaller<'a> {
    linter: &'a Linter<'a>,
    wait: &'a Wait,
    free: u64,
    withdrawal: Option<EventId>,
}

impl Observer for Signaller<'_> {
    /// Whether the value has come, and the thread has heard from no other since.
    type State = bool;

    fn event(&mut self, id: EventId, mut path: Path<bool>, next: &mut Vec<Path<bool>>) {
        let (program, wait) = (self.linter.program, self.wait);
        if let Some(access) = program.event(id).access() {
            let lets_through = |before| {
                let after =
                    wait.poll.word.execute(program, access, Some(before), &mut path.facts.clone());
                after.map(|after| !wait.is_blocked_by(program, after))
            };
            if access.writes() && wait.poll.word.is_touched_by(program, access) {
                // A count that only grows is not taken to wrap round.
                let near = [self.free, self.free.saturating_sub(1)].into_iter();
                let mut awaited =
                    near.filter(|&it| it == self.free || !wait.is_blocked_by(program, it));
                if path.state && awaited.all(|it| lets_through(it) == Some(false)) {
                    self.withdrawal.get_or_insert(id);
                }
                path.state = !access.is_atomic() && lets_through(wait.busy) == Some(true);
            } else if access.is_signal() && program.is_tested(access) {
                path.state = false;
            }
        }
        next.push(path);
    }

    fn edge(&mut self, from: BlockId, to: BlockId, path: &mut Path<bool>) -> bool {
        let (program, wait) = (self.linter.program, self.wait);
        path.state |= wait.exits.contains(&(from, to));
        path.state &= to > from || !wait.poll.word.moves_in(program, to);
        self.withdrawal.is_none()
    }
}
