//! Whether a race that one run shows would also be there in a real launch, as far as that run alone can tell.

use crate::facts::values::{Access, Scope, Space};
use crate::machine::input::Scenario;
use crate::machine::race::{Doubt, Lack, Race, Side};
use crate::machine::run::Record;
use crate::machine::{Evidence, Pass, Setup};

/// A run that had races.
pub(super) struct Witness<'a> {
    pub setup: &'a Setup<'a>,
    pub record: &'a Record,
    pub scenario: &'a Scenario,
    pub evidence: &'a Evidence,
}

impl Witness<'_> {
    /// In global memory, only the passing of data is judged.
    pub(super) fn is_of_interest(&self, race: &Race) -> bool {
        let subject = self.setup.subject;
        let is_atomic =
            |side: Side| subject.program.event(side.event).access().is_some_and(Access::is_atomic);
        let [first, second] = race.sides;
        let is_relaxed =
            |id| subject.program.event(id).access().is_none_or(|it| it.scope != Scope::Thread);
        // Relaxed accesses are allowed to race.
        let is_meant = || {
            race.lack == Lack::Sync
                && race.events().into_iter().all(is_relaxed)
                && self.early_signal(race).is_none()
                && !(race.doubt.is_none()
                    && self.scenario.is_seed()
                    && self.is_unawaited(race)
                    && !race.is_picked_by_data())
        };
        match self.setup.pass {
            Pass::Hangs | Pass::Races => true,
            _ if is_meant() => false,
            Pass::Exchanges => race.lack == Lack::Sync && first.writes != second.writes,
            // The blocks of a guessed grid may all store to a place that is meant for one.
            Pass::Grid => {
                race.location.space() == Space::Global
                    && !self.has_overrun(race)
                    && (race.lack != Lack::Sync || subject.is_for_grid())
                    && (first.writes != second.writes || is_atomic(first) != is_atomic(second))
            }
        }
    }

    pub(super) fn is_plausible(&self, race: &Race) -> bool {
        match self.setup.pass {
            Pass::Hangs | Pass::Races => {
                self.suits_the_arrays(race) && !self.may_be_exclusive(race)
            }
            Pass::Exchanges => {
                race.doubt.is_none()
                    && !self.record.meetings.is_crowded
                    && !race.is_picked_by_data()
            }
            Pass::Grid if self.is_cleared_under_sums(race) => true,
            // Such indices need not be those of a matrix that the kernel is meant for.
            Pass::Grid if self.scenario.has_large_data() && race.is_scatter() => false,
            Pass::Grid => {
                self.is_handed_over(race)
                    || self.suits_the_grid(race) && !self.may_be_exclusive(race)
            }
        }
    }

    /// Arguments may pick the element that is read, as long as they do not lay two arrays over each other.
    fn suits_the_arrays(&self, race: &Race) -> bool {
        let Record { meetings, races, .. } = self.record;
        let have_overlapped =
            || meetings.is_crowded && races.iter().any(|it| it.doubt == Some(Doubt::Arguments));
        // Made-up indices and fields together lead a look-up out of its table.
        let may_stray = race.is_picked_by_data()
            && self.scenario.has_filled_memory()
            && self.evidence.has_derived_fields(self.setup);
        match race.doubt {
            _ if may_stray => false,
            Some(Doubt::Data) => false,
            Some(Doubt::Arguments) => !have_overlapped(),
            _ => !race.is_between_writes() || !have_overlapped(),
        }
    }

    /// Data may let only one of two threads store, as when the holder of a maximum stores its index.
    fn may_be_exclusive(&self, race: &Race) -> bool {
        let by_data = &self.record.trace.data_branches;
        let is_by_data =
            |side: &Side| !self.setup.subject.controllers([side.event]).is_disjoint(by_data);
        race.is_between_writes() && race.sides.iter().all(is_by_data)
    }

    /// Whether an access has been repeated by a loop without syncs, whose exit made-up inputs decided.
    pub(super) fn is_in_long_loop(&self, race: &Race) -> bool {
        let (program, made_up) = (self.setup.subject.program, &self.record.trace.made_up_branches);
        race.sides.iter().filter(|side| side.rounds > 1).any(|side| {
            let within = program.flow.blocks[program.block_of(side.event)].innermost_loop;
            within.is_some_and(|it| {
                !self.setup.repeats_syncs(it)
                    && made_up.iter().any(|&branch| {
                        program.flow.is_inside(branch, it) && program.flow.leaves(branch, it)
                    })
            })
        })
    }

    pub(super) fn is_steered_by_data(&self, race: &Race) -> bool {
        let events = race.events().into_iter().chain(self.setup.criteria.syncs.iter().copied());
        race.is_picked_by_data()
            || !self.setup.subject.controllers(events).is_disjoint(&self.record.trace.data_branches)
    }

    /// Whether a race is none if some stores, whose values the run did not compute, store the same. A thread may also
    /// read what another stores, if it has stored that value itself.
    pub(super) fn depends_on_values(&self, race: &Race) -> bool {
        let overwrites = self.record.races.iter().filter(|it| it.doubt == Some(Doubt::Values));
        let is_own = |event| race.sides.iter().any(|side| side.writes && side.event == event);
        race.doubt == Some(Doubt::Values)
            || self.setup.pass == Pass::Races && overwrites.flat_map(Race::events).any(is_own)
    }
}
