//! Which of the races in the runs are the kernel's fault, and not that of their made-up inputs.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::Alibi;
use super::plausibility::Witness;
use crate::facts::values::{EventId, Sources};
use crate::limits;
use crate::machine::input::Scenario;
use crate::machine::race::{Lack, Race, Side};
use crate::machine::run::{Fit, Record};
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
    /// See [`Trace::untimely_uses`](crate::machine::run::Trace::untimely_uses).
    pub untimely_uses: BTreeMap<EventId, Evidence>,
    /// The polls whose waits no block of the run ended.
    pub foreign_waits: BTreeSet<EventId>,
    /// The runs that wrote the most shared memory: of those that stayed within its variables, and of the others.
    pub fullest: [Option<(Fit, Scenario)>; 2],
    /// Whether a race was put down to arrays that overlap.
    pub has_overlaps: bool,
    /// Whether the blocks of a run did the same work, so that the grid is not one that the kernel is meant for.
    has_copies: bool,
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
    /// Whether made-up data picked an address of the race, or decided whether one of its accesses or a sync was run.
    pub is_steered_by_data: bool,
    /// Whether a made-up count took one of its accesses on through a loop without syncs.
    is_in_long_loop: bool,
    /// Whether a run without it would differ only in its timing or its data, and so be no alibi.
    is_beyond_alibis: bool,
}

impl Sighting {
    /// Whether data or arguments may have sent an access out of its array.
    fn may_stray(&self) -> bool {
        let Race { sides, doubt, .. } = self.race;
        doubt.is_some()
            || self.is_in_long_loop
            || sides.iter().any(|it| it.is_picked_by_data && !it.writes)
    }

    /// Whether a run that keeps its accesses apart would clear it.
    pub(super) fn may_come_of_sizes(&self) -> bool {
        self.is_crowded || self.may_stray()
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
        let fullest = &mut self.fullest[usize::from(fit.overflows)];
        if record.is_sound()
            && fullest.as_ref().is_none_or(|it| fit.written_bytes() > it.0.written_bytes())
        {
            *fullest = Some((*fit, scenario.clone()));
        }
        if !record.has_ended_well() || fit.overflows {
            return;
        }
        let evidence = LazyCell::new(evidence);
        if record.is_sound() {
            self.has_sound_run = true;
            self.foreign_waits.extend(&trace.foreign_waits);
            for &event in &trace.untimely_uses {
                self.untimely_uses.entry(event).or_insert_with(|| evidence.clone());
            }
        }
        if !races.is_empty() {
            self.add_races(&Witness { setup, record, scenario, evidence: &evidence });
        }
        // A run with a race of its own may have the same fault in other instructions.
        let is_believed =
            |it: &Alibi| setup.pass == Pass::Grid || it.is_peaceful && !scenario.has_large_data();
        self.alibis.extend(Alibi::of(record).filter(is_believed));
        self.acquit(setup);
    }

    fn add_races(&mut self, witness: &Witness<'_>) {
        let Witness { record, scenario, evidence, .. } = *witness;
        self.has_copies |= witness.are_blocks_copies();
        for race in record.races.iter().filter(|race| witness.is_of_interest(race)) {
            let known = self.races.iter().filter(|known| known.race.key() == race.key());
            if known.count() >= limits::SIGHTINGS {
                continue;
            }
            if !witness.is_plausible(race) {
                self.unjudged.extend(race.events());
            } else if witness.depends_on_values(race) {
                let known = self.overwrites.len();
                self.overwrites.extend(race.sides.iter().filter(|it| it.writes).map(|it| it.event));
                if self.overwrites.len() > known && self.overwriting.last() != Some(scenario) {
                    self.overwriting.push(scenario.clone());
                }
            } else {
                self.races.push(Sighting {
                    race: *race,
                    early_signal: witness.early_signal(race),
                    evidence: evidence.clone(),
                    scenario: scenario.clone(),
                    is_crowded: record.meetings.is_crowded,
                    is_steered_by_data: witness.is_steered_by_data(race),
                    is_in_long_loop: witness.is_in_long_loop(race),
                    is_beyond_alibis: witness.is_beyond_alibis(race),
                });
            }
        }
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
            let Race { sides, lack, .. } = it.race;
            // The host derives fields, indices and the grid from each other, so one launch without the race is enough.
            let is_derived = it.evidence.has_derived_fields(setup)
                || it.scenario.has_chosen_data() && sides.iter().all(|it| is_indirect(setup, it))
                || setup.pass == Pass::Grid && sides.iter().any(|it| it.is_picked_by_data)
                || it.evidence.shape.is_grid_guessed
                    && lack == Lack::Sync
                    && it.early_signal.is_none();
            unfit.contains(&it.scenario)
                || self.has_copies && lack == Lack::Sync && it.early_signal.is_none()
                || setup.pass == Pass::Races && it.may_stray() && is_kept_apart(it)
                || is_derived
                    && !it.is_beyond_alibis
                    && self
                        .alibis
                        .iter()
                        .any(|alibi| alibi.clears(it) && alibi.has_warps_of(&it.race))
        };
        self.unjudged.extend(self.races.extract_if(.., is_cleared).flat_map(|it| it.race.events()));
    }
}

/// Whether a loaded value plays a part in an address.
fn is_indirect(setup: &Setup<'_>, side: &Side) -> bool {
    let program = setup.subject.program;
    let footprint = program.event(side.event).kind.footprint();
    footprint.into_iter().any(|it| program.summaries.sources(it).has(Sources::MEMORY))
}
