//! Follows a thread that has won a lock to the write that releases it.

use std::collections::BTreeSet;

use super::parking;
use crate::facts::flow::BlockId;
use crate::facts::paths::{self, Facts, Observer, Path};
use crate::facts::values::{EventId, EventKind};
use crate::facts::waits::{Turn, Wait};
use crate::lints::Linter;

struct Winner<'a> {
    linter: &'a Linter<'a>,
    wait: &'a Wait,
    releases: BTreeSet<(EventId, bool)>,
}

/// The first write to the lock on each path of its holder, with whether the holder is parked on the way there.
pub(super) fn first_releases(linter: &Linter<'_>, wait: &Wait) -> BTreeSet<(EventId, bool)> {
    let program = linter.program;
    let mut winner = Winner { linter, wait, releases: BTreeSet::new() };
    if wait.claim.is_some() || wait.turn.is_some() && linter.is_uneven(wait) {
        for &(from, to) in &wait.exits {
            let facts = Facts::across(program, from, to);
            paths::explore(program, to, Path { state: false, facts }, &mut winner);
        }
    }
    winner.releases
}

impl Observer for Winner<'_> {
    /// Whether it has met a reconvergence point that waits for the spinning lanes.
    type State = bool;

    fn event(&mut self, id: EventId, mut path: Path<bool>, next: &mut Vec<Path<bool>>) {
        let (program, word) = (self.linter.program, &self.wait.poll.word);
        match &program.event(id).kind {
            EventKind::Access(access) if access.writes() && word.is_touched_by(program, access) => {
                let is_attempt = |other: &Wait| {
                    let is_polling = other.poll.word.key() == word.key()
                        && other.cycle.blocks.contains(&program.block_of(id));
                    is_polling || other.entry() == id || other.turn == Some(Turn::Ticket(id))
                };
                let index = &self.linter.wait_index;
                if !index.at(id).chain(index.near(program.block_of(id))).any(is_attempt) {
                    self.releases.insert((id, path.state));
                    return;
                }
            }
            &EventKind::Join(point) => {
                path.state |= parking::parks_winner(program, self.wait, point);
            }
            _ => {}
        }
        next.push(path);
    }

    fn edge(&mut self, _: BlockId, _: BlockId, _: &mut Path<bool>) -> bool {
        true
    }
}
