//! The part of a race's [plausibility](super::plausibility) that is about blocks: whether they are meant to meet in that data.

use super::plausibility::Witness;
use crate::facts::values::{Access, EventId};
use crate::facts::words;
use crate::machine::Pass;
use crate::machine::race::{Doubt, Lack, Race, Side};
use crate::machine::run::Record;

impl Witness<'_> {
    /// An array that is filled with zeros and added to is meant to be cleared first, whichever elements the data picks.
    pub(super) fn is_cleared_under_sums(&self, race: &Race) -> bool {
        let subject = self.setup.subject;
        let is_sum = |side: Side| subject.array_uses().sums.iter().any(|it| it.event == side.event);
        let is_clearing = |side: Side| {
            subject.program.event(side.event).access().is_some_and(Access::is_reset)
                && !side.is_picked_by_data
                && subject.controllers([side.event]).is_disjoint(&self.record.trace.data_branches)
        };
        let [first, second] = race.sides;
        !self.evidence.has_derived_fields(self.setup)
            && !self.scenario.has_large_data()
            && (is_sum(first) && is_clearing(second) || is_sum(second) && is_clearing(first))
    }

    /// Whether a run without the race would differ only in its timing or its data.
    pub(super) fn is_beyond_alibis(&self, race: &Race) -> bool {
        race.doubt != Some(Doubt::Arguments) && self.is_unawaited(race)
            || self.setup.pass == Pass::Grid && self.is_cleared_under_sums(race)
    }

    /// Whether made-up sizes took an access out of its own allocation and into another.
    pub(super) fn has_overrun(&self, race: &Race) -> bool {
        let program = self.setup.subject.program;
        let arrays = |id| Some(words::arrays(program, program.event(id).access()?.address));
        let are_apart = || match race.events().map(arrays) {
            [Some(first), Some(second)] => !first.iter().any(|it| second.contains(it)),
            _ => false,
        };
        race.doubt.is_some()
            && !self.setup.subject.arguments.are_all_given
            && self.setup.pointer_loads.is_empty()
            && are_apart()
    }

    /// Blocks that have signalled to each other are meant to meet in their data.
    pub(super) fn is_handed_over(&self, race: &Race) -> bool {
        let Record { trace, races, .. } = self.record;
        // Blocks that overwrite each other's data, and only for these arguments, show that those are too small.
        let overlaps = |it: &Race| {
            it.lack == Lack::Sync && it.doubt == Some(Doubt::Arguments) && it.is_between_writes()
        };
        // A counter may only hand out work, and a lock may guard links that made-up data breaks. Any other spin is for
        // something that is handed over.
        let spins = self.setup.subject.global_waits().any(|it| !it.is_for_lock());
        let is_early = || race.sides[0].is_asynchronous || self.early_signal(race).is_some();
        (race.lack != Lack::Sync || self.is_unawaited(race) || trace.has_blocks_met && is_early())
            && !races.iter().any(overlaps)
            && (spins || !self.may_contradict_host(race))
    }

    /// The host derives fields from each other, sorts indices and links nodes, as the search does not.
    fn may_contradict_host(&self, race: &Race) -> bool {
        let is_made_up =
            self.evidence.has_derived_fields(self.setup) || self.scenario.has_filled_memory();
        race.doubt.is_some() && is_made_up || self.scenario.has_chosen_data()
    }

    /// Blocks that spin on each other's signals, or count each other, do so to read what the others have written. Arguments that
    /// the search has picked, though, may not suit the grid.
    pub(super) fn is_unawaited(&self, race: &Race) -> bool {
        let subject = self.setup.subject;
        if self.setup.pass != Pass::Grid
            || !self.record.trace.has_blocks_met
            || race.is_between_writes()
            || race.is_scatter()
        {
            return false;
        }
        let is_evident = self.scenario.is_seed() && race.doubt != Some(Doubt::Arguments);
        if self.evidence.has_derived_fields(self.setup) {
            return subject.waits_for_blocks() && is_evident;
        }
        (subject.waits_for_blocks() || subject.array_uses().counts_blocks)
            && (is_evident || !self.record.meetings.is_crowded && self.is_announced(race))
    }

    /// Whether the code has a signal after the race's write, and a poll before its read.
    fn is_announced(&self, race: &Race) -> bool {
        let (program, uses) = (self.setup.subject.program, self.setup.subject.array_uses());
        let [write, read] = race.write_first().map(|side| side.event);
        let is_awaited =
            |poll| program.access(poll).is_atomic() || self.setup.subject.wait_at(poll).is_some();
        uses.signals.iter().any(|it| program.precedes(write, it.event))
            && uses.polls.iter().any(|it| is_awaited(it.event) && program.precedes(it.event, read))
    }

    /// Blocks that differ only along y or z, and make the same stores, are not meant to be launched unless they take turns.
    pub(super) fn are_blocks_copies(&self) -> bool {
        let shape = self.evidence.shape;
        let axis = shape.grid.and_then(|grid| grid.iter().position(|&it| it > 1));
        let is_repeated = |it: &Race| {
            matches!((it.lack, it.doubt), (Lack::Sync, None | Some(Doubt::Values)))
                && it.is_between_writes()
                && it.sides[0].event == it.sides[1].event
        };
        shape.is_grid_guessed
            && self.record.races.iter().any(is_repeated)
            && axis.is_some_and(|it| it > 0 && !self.setup.subject.takes_turns_along(it as u8))
    }

    pub(super) fn suits_the_grid(&self, race: &Race) -> bool {
        let shape = self.evidence.shape;
        // Arguments pick the mode of a kernel, and with it which grids it may be given.
        let may_pick_mode = self.evidence.has_derived_fields(self.setup)
            || !self.scenario.is_seed()
            || shape.is_grid_guessed && self.setup.subject.is_launch_whole();
        // Made-up data need not agree with the offsets that were given for it, and can send a store out of its buffer.
        let may_stray = self.setup.subject.is_launch_whole() && race.is_scatter();
        matches!(race.doubt, None | Some(Doubt::Values)) && !may_pick_mode && !may_stray
    }

    /// The signal that another warp gives after a race's write, with no barrier between the two.
    pub(super) fn early_signal(&self, race: &Race) -> Option<EventId> {
        let (program, trace) = (self.setup.subject.program, &self.record.trace);
        let write = race.sides.iter().find(|side| side.writes);
        let write = write.filter(|_| self.setup.pass == Pass::Grid && race.lack == Lack::Sync)?;
        let later = program.events().filter(|&(id, _)| id > write.event && trace.events[id] != 0);
        let later = later.filter(|&(id, _)| program.precedes(write.event, id));
        let mut unsynced = later.take_while(|(_, event)| !event.kind.waits_for_warps());
        let warp = write.warp % self.evidence.shape.warps();
        let uses = self.setup.subject.array_uses();
        let signal = unsynced
            .find(|&(id, _)| uses.is_polled_signal(id) && trace.events[id] >> warp & 1 == 0);
        Some(signal?.0)
    }
}
