//! Which of the races in the runs are the kernel's fault, and not that of their made-up inputs.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use crate::facts::values::{Access, EventId, Space};
use crate::machine::input::Scenario;
use crate::machine::race::{Doubt, Lack, Race};
use crate::machine::run::{Ending, Fit, Record, Trace};
use crate::machine::{Evidence, Pass, Schedule, Setup};

/// What the runs in one shape saw of the kernel's use of memory.
#[derive(Debug, Default)]
pub(crate) struct Sightings {
    pub races: Vec<Sighting>,
    /// Stores that race unless they store the same value, which was not computed.
    pub overwrites: BTreeSet<EventId>,
    /// Accesses that met others only because of made-up values.
    pub unjudged: BTreeSet<EventId>,
    /// The uses of global memory before `griddepcontrol.wait`.
    pub early_uses: BTreeMap<EventId, Evidence>,
    /// The polls whose waits no block of the run ended.
    pub foreign_waits: BTreeSet<EventId>,
    /// The run that used the most shared memory.
    pub fullest: Option<(Fit, Scenario)>,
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
}

/// What a run that finished says in defence of the accesses that did not race in it.
#[derive(Debug)]
pub(crate) struct Alibi {
    schedule: Schedule,
    rounds: Vec<u32>,
    racing: FxHashSet<[EventId; 2]>,
    is_peaceful: bool,
}

impl Alibi {
    pub(crate) fn of(record: &Record) -> Option<Self> {
        let is_whole = matches!(record.ending, Ending::Finished) && !record.fit.overflows;
        (is_whole && record.is_sound()).then(|| Self {
            schedule: record.schedule,
            rounds: record.trace.events.indices().map(|id| record.trace.rounds(id)).collect(),
            racing: record.races.iter().map(|race| race.key().0).collect(),
            is_peaceful: record.races.iter().all(|race| race.doubt.is_some()),
        })
    }

    /// Whether the run made both accesses, and had no race at all.
    pub(crate) fn is_spotless(&self, Sighting { race, .. }: &Sighting) -> bool {
        self.is_peaceful && race.events().iter().all(|event| self.rounds[event.index()] > 0)
    }

    /// Whether the run made both accesses at least as often as it took them to race.
    pub(crate) fn clears(&self, Sighting { race, evidence, .. }: &Sighting) -> bool {
        self.schedule == evidence.schedule
            && !self.racing.contains(&race.key().0)
            && race.sides.iter().all(|side| self.rounds[side.event.index()] >= side.rounds)
    }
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
        let is_fullest = self
            .fullest
            .as_ref()
            .is_none_or(|(fullest, _)| fit.written_bytes() > fullest.written_bytes());
        if record.is_sound() && is_fullest {
            self.fullest = Some((*fit, scenario.clone()));
        }
        if !record.is_sound() || fit.overflows {
            return;
        }
        self.has_sound_run = true;
        self.foreign_waits.extend(&trace.foreign_waits);
        let evidence = LazyCell::new(evidence);
        for &event in &trace.early_uses {
            self.early_uses.entry(event).or_insert_with(|| evidence.clone());
        }
        // Blocks that overwrite each other's data, and only for these arguments, show that those are too small.
        let are_crowded = races.iter().any(|race| {
            race.lack == Lack::Sync
                && race.doubt == Some(Doubt::Arguments)
                && race.sides.iter().all(|side| side.writes)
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
                _ if self.races.iter().any(|known| known.race.key() == race.key()) => continue,
                _ if is_handed_over => true,
                Some(Doubt::Arguments | Doubt::Data) => false,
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
                self.overwrites
                    .extend(race.sides.iter().filter(|side| side.writes).map(|side| side.event));
            } else {
                let (evidence, scenario) = (evidence.clone(), scenario.clone());
                self.races.push(Sighting { race: *race, early_signal, evidence, scenario });
            }
        }
        self.alibis.extend(Alibi::of(record));
        // A race for some made-up values proves nothing if those are fields, which the host derives from each other, or
        // if they let data pick an index that is out of range.
        let is_cleared = |it: &mut Sighting| {
            (has_fields(setup, &it.evidence)
                || it.race.is_picked_by_data
                || it.evidence.shape.is_grid_guessed
                    && it.race.lack == Lack::Sync
                    && it.early_signal.is_none())
                && self.alibis.iter().any(|alibi| alibi.clears(it))
        };
        self.unjudged.extend(self.races.extract_if(.., is_cleared).flat_map(|it| it.race.events()));
    }
}

fn has_fields(setup: &Setup<'_>, evidence: &Evidence) -> bool {
    evidence.values.iter().any(|&(input, _)| setup.subject.arguments.is_field(input))
}

fn is_of_interest(setup: &Setup<'_>, race: &Race) -> bool {
    let [first, second] = race.sides;
    // The blocks of a guessed grid may all store to a place that is meant for one.
    setup.pass != Pass::Grid
        || race.location.space() == Space::Global
            && first.block != second.block
            && (race.lack != Lack::Sync || setup.subject.is_for_grid())
            && first.writes != second.writes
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
