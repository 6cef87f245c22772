//! What one run says in defence of two accesses that raced in another.

use index_vec::IndexVec;
use rustc_hash::FxHashSet;

use super::Sighting;
use crate::facts::values::{EventId, Op};
use crate::limits;
use crate::machine::race::{Lack, Meetings, Race, Side};
use crate::machine::run::Record;
use crate::machine::{Schedule, Setup};

#[derive(Debug)]
pub(crate) struct Alibi {
    schedule: Schedule,
    uses: IndexVec<EventId, Use>,
    racing: FxHashSet<[EventId; 2]>,
    meetings: Meetings,
    /// Whether it had no race but those that are in doubt.
    pub is_peaceful: bool,
}

/// How much a run made of one access.
#[derive(Debug)]
struct Use {
    rounds: u32,
    /// This and the next two have a bit for each that made it.
    blocks: u32,
    warps: u32,
    lanes: u32,
}

impl Alibi {
    pub(crate) fn of(record: &Record) -> Option<Self> {
        let Record { trace, races, .. } = record;
        let use_of = |id| Use {
            rounds: trace.rounds(id),
            blocks: trace.blocks[id],
            warps: trace.events[id],
            lanes: trace.lanes[id],
        };
        let has_seen_all = record.tile_sizes.is_empty();
        (record.is_sound() && !record.fit.overflows && has_seen_all).then(|| Self {
            schedule: record.schedule,
            uses: trace.events.indices().map(use_of).collect(),
            racing: races.iter().map(|race| race.key().0).collect(),
            meetings: record.meetings.clone(),
            is_peaceful: races.iter().all(|race| race.doubt.is_some()),
        })
    }

    /// Whether the run made both accesses, and had no race at all.
    pub(crate) fn is_spotless(&self, Sighting { race, .. }: &Sighting) -> bool {
        self.is_peaceful && race.events().iter().all(|&event| self.uses[event].rounds > 0)
    }

    /// Whether the run made both accesses in the same blocks, at least as often as it took them to race.
    pub(crate) fn clears(&self, Sighting { race, evidence, .. }: &Sighting) -> bool {
        self.schedule == evidence.schedule
            && !self.racing.contains(&race.key().0)
            && race.sides.iter().all(|side| {
                let Use { rounds, blocks, .. } = self.uses[side.event];
                rounds >= side.rounds && blocks >> side.block & 1 == 1
            })
    }

    /// Whether two warps made the accesses, if two of one block raced.
    pub(crate) fn has_warps_of(&self, race: &Race) -> bool {
        let [a, b] = race.sides;
        let warps = self.uses[a.event].warps | self.uses[b.event].warps;
        a.block != b.block || a.warp == b.warp || warps.count_ones() > 1
    }

    /// Whether several threads made both accesses, and never on each other's bytes.
    ///
    /// Two accesses that lack a sync are meant to share their data, so they meet in any run that is large enough. Two
    /// that meet only for some inputs belong to different arrays, one of which those inputs overrun.
    pub(crate) fn keeps_apart(&self, setup: &Setup<'_>, race: &Race) -> bool {
        let uses = race.events().map(|event| &self.uses[event]);
        // More rounds of a loop without syncs only go further into its array.
        let has_rounds = race.sides.iter().zip(uses).all(|(side, own)| {
            let most = if setup.is_in_synced_loop(side.event) { limits::ALIBI_ROUNDS } else { 1 };
            own.rounds >= side.rounds.clamp(1, most)
        });
        let may_be_any_element = |it: &Side| it.is_picked_by_data && is_lookup(setup, it.event);
        let are_apart = match [true, false].map(|it| self.meetings.has(race.events(), it)) {
            [true, _] => false,
            // Each warp may have its own part of an array.
            [_, true] => {
                race.lack == Lack::Sync
                    && uses.iter().all(|it| it.warps.count_ones() > 1)
                    && !race.sides.iter().any(may_be_any_element)
            }
            _ => uses.iter().any(|it| it.warps.count_ones() > 1 || it.lanes.count_ones() > 1),
        };
        // A read that found nothing written was itself out of range.
        let has_found_data = |side: &Side| side.writes || self.meetings.involves(side.event);
        has_rounds && are_apart && race.sides.iter().all(has_found_data)
    }
}

/// Whether the thread's index plays no part in an address, except through what the thread has loaded.
fn is_lookup(setup: &Setup<'_>, access: EventId) -> bool {
    let program = setup.subject.program;
    let parts =
        program.slice(program.event(access).kind.footprint(), |it| program.reader(it).is_none());
    !parts.iter().any(|&part| matches!(program.graph()[part].op, Op::Thread(_) | Op::Lane))
}
