//! Which of the races in the runs are the kernel's fault, and not that of their made-up inputs.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Alibi;
use crate::facts::values::{Access, EventId, Space};
use crate::limits;
use crate::machine::input::Scenario;
use crate::machine::race::{Doubt, Lack, Race, Side};
use crate::machine::run::{Fit, Record, Trace};
use crate::machine::{Evidence, Pass, Setup};

/// What the runs in one shape saw of the kernel's use of memory.
#[derive(Debug, Default)]
pub(crate) struct Sightings {
    pub races: Vec<Sighting>,
    /// Stores that race unless they store the same value, which was not computed.
    pub overwrites: BTreeSet<EventId>,
    /// The scenarios that showed those.
    pub overwriting: Vec<Scenario>,
    /// Accesses that met others only because of made-up values.
    pub unjudged: BTreeSet<EventId>,
    /// The uses of global memory before `griddepcontrol.wait`.
    pub early_uses: BTreeMap<EventId, Evidence>,
    /// The polls whose waits no block of the run ended.
    pub foreign_waits: BTreeSet<EventId>,
    /// The runs that wrote the most shared memory: of those that stayed within its variables, and of the others.
    pub fullest: [Option<(Fit, Scenario)>; 2],
    /// Whether a race was put down to arrays that overlap.
    pub has_overlaps: bool,
    /// Whether any run could be judged.
    pub has_sound_run: bool,
    alibis: Vec<Alibi>,
}

#[derive(Debug)]
pub(crate) struct Sighting {
    pub race: Race,
    /// For an early release, the signal that does not wait for the race's write.
    pub early_signal: Option<EventId>,
    pub evidence: Evidence,
    pub scenario: Scenario,
    /// Whether that run was [crowded](crate::machine::race::Meetings::is_crowded).
    pub is_crowded: bool,
}

impl Sightings {
    pub(super) fn add(
        &mut self,
        setup: &Setup<'_>,
        record: &Record,
        scenario: &Scenario,
        evidence: impl FnOnce() -> Evidence,
    ) {
        let Record { fit, trace, races, .. } = record;
        let fullest = &mut self.fullest[usize::from(fit.overflows)];
        if record.is_sound()
            && fullest.as_ref().is_none_or(|it| fit.written_bytes() > it.0.written_bytes())
        {
            *fullest = Some((*fit, scenario.clone()));
        }
        if !record.is_sound() || fit.overflows {
            return;
        }
        self.has_sound_run = true;
        let is_crowded = record.meetings.is_crowded;
        self.foreign_waits.extend(&trace.foreign_waits);
        let evidence = LazyCell::new(evidence);
        for &event in &trace.early_uses {
            self.early_uses.entry(event).or_insert_with(|| evidence.clone());
        }
        // Blocks that overwrite each other's data, and only for these arguments, show that those are too small.
        let are_crowded = races.iter().any(|race| {
            race.lack == Lack::Sync
                && race.doubt == Some(Doubt::Arguments)
                && race.is_between_writes()
        });
        // A thread may read what another stores, if it has stored the same value itself.
        let overwrites = races.iter().filter(|race| race.doubt == Some(Doubt::Values));
        let overwrites: FxHashSet<_> = overwrites.flat_map(Race::events).collect();
        let is_of_overwrite = |race: &Race| {
            setup.pass == Pass::Races
                && race.sides.iter().any(|side| side.writes && overwrites.contains(&side.event))
        };
        // A counter may only hand out work, but nobody spins unless something is handed over.
        let is_waiting =
            setup.subject.waits.iter().any(|wait| wait.poll.word.space == Space::Global);
        for race in races.iter().filter(|race| is_of_interest(setup, race)) {
            let early_signal = early_signal(setup, trace, race, evidence.shape.warps());
            // Blocks that have signalled to each other are meant to meet in their data.
            let is_handed_over = setup.pass == Pass::Grid
                && (race.lack != Lack::Sync || early_signal.is_some() && trace.has_blocks_met)
                && !are_crowded
                && (race.doubt.is_none() || is_waiting || !has_fields(setup, &evidence));
            // Data may let only one of the threads through, as when the holder of a maximum stores its index.
            let is_by_data =
                |event| !setup.subject.controllers([event]).is_disjoint(&trace.data_branches);
            let may_be_exclusive =
                || race.sides.iter().all(|side| side.writes && is_by_data(side.event));
            let is_plausible = match race.doubt {
                _ if self.races.iter().filter(|known| known.race.key() == race.key()).count()
                    >= limits::SIGHTINGS =>
                {
                    continue;
                }
                _ if is_handed_over => true,
                // Arguments may pick the element that is read, as long as they do not lay two arrays over each other.
                Some(Doubt::Arguments) => setup.pass == Pass::Races && !is_crowded,
                Some(Doubt::Data) => false,
                // Blocks that differ only along y or z, and do the same work, are not meant to be launched.
                _ if evidence.shape.is_grid_guessed
                    && is_crowded
                    && evidence.shape.grid.is_some_and(|it| it[0] == 1) =>
                {
                    false
                }
                // Arguments pick the mode of a kernel, and with it which grids it may be given.
                _ if setup.pass == Pass::Grid
                    && (has_fields(setup, &evidence) || !scenario.is_seed()) =>
                {
                    false
                }
                _ => !may_be_exclusive(),
            };
            if !is_plausible {
                self.unjudged.extend(race.events());
            } else if race.doubt == Some(Doubt::Values) || is_of_overwrite(race) {
                let known = self.overwrites.len();
                self.overwrites
                    .extend(race.sides.iter().filter(|side| side.writes).map(|side| side.event));
                if self.overwrites.len() > known && self.overwriting.last() != Some(scenario) {
                    self.overwriting.push(scenario.clone());
                }
            } else {
                let (evidence, scenario) = (evidence.clone(), scenario.clone());
                self.races.push(Sighting {
                    race: *race,
                    early_signal,
                    evidence,
                    scenario,
                    is_crowded,
                });
            }
        }
        self.alibis.extend(Alibi::of(record));
        self.acquit(setup);
    }

    /// Drops the races that other runs show to be the fault of their made-up inputs.
    fn acquit(&mut self, setup: &Setup<'_>) {
        let is_kept_apart =
            |it: &Sighting| self.alibis.iter().any(|alibi| alibi.keeps_apart(setup, &it.race));
        // Inputs that make arrays overlap are too large for the kernel, so nothing that happens with them counts.
        let overlaps =
            |it: &&Sighting| setup.pass == Pass::Races && it.is_crowded && is_kept_apart(it);
        let unfit = self.races.iter().filter(overlaps).map(|it| it.scenario.clone()).collect_vec();
        self.has_overlaps |= !unfit.is_empty();
        let is_cleared = |it: &mut Sighting| {
            let Race { sides, lack, doubt, .. } = it.race;
            // Data or arguments may also send a read out of its array.
            let may_stray =
                doubt.is_some() || sides.iter().any(|it| it.is_picked_by_data && !it.writes);
            // The host derives fields and the grid from each other, so one launch without the race is enough.
            let is_derived = has_fields(setup, &it.evidence)
                || setup.pass == Pass::Grid && sides.iter().any(|it| it.is_picked_by_data)
                || it.evidence.shape.is_grid_guessed
                    && lack == Lack::Sync
                    && it.early_signal.is_none();
            unfit.contains(&it.scenario)
                || setup.pass == Pass::Races && may_stray && is_kept_apart(it)
                || is_derived && self.alibis.iter().any(|alibi| alibi.clears(it))
        };
        self.unjudged.extend(self.races.extract_if(.., is_cleared).flat_map(|it| it.race.events()));
    }
}

fn has_fields(setup: &Setup<'_>, evidence: &Evidence) -> bool {
    evidence.values.iter().any(|&(input, _)| setup.subject.arguments.is_field(input))
}

fn is_of_interest(setup: &Setup<'_>, race: &Race) -> bool {
    let is_atomic = |side: &Side| {
        setup.subject.program.event(side.event).access().is_some_and(Access::is_atomic)
    };
    let [first, second] = race.sides;
    // The blocks of a guessed grid may all store to a place that is meant for one.
    setup.pass != Pass::Grid
        || race.location.space() == Space::Global
            && (race.lack != Lack::Sync || setup.subject.is_for_grid())
            && (first.writes != second.writes || is_atomic(&first) != is_atomic(&second))
}

/// The signal that another warp gives after a race's write, with no barrier between the two.
fn early_signal(setup: &Setup<'_>, trace: &Trace, race: &Race, warps: usize) -> Option<EventId> {
    let program = setup.subject.program;
    let write = race.sides.iter().find(|side| side.writes);
    let write = write.filter(|_| setup.pass == Pass::Grid && race.lack == Lack::Sync)?;
    let later = program.events().filter(|&(id, _)| id > write.event && trace.events[id] != 0);
    let later = later.filter(|&(id, _)| program.precedes(write.event, id));
    let mut unsynced = later.take_while(|(_, event)| !event.kind.waits_for_warps());
    let is_of_others = |id: EventId| trace.events[id] >> (write.warp % warps) & 1 == 0;
    let is_signal = |access: &Access| access.is_signal() && access.writes();
    Some(unsynced.find(|&(id, event)| event.access().is_some_and(is_signal) && is_of_others(id))?.0)
}
