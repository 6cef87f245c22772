//! Picks the shape of block in which to look for races, where that is not known.
//!
//! Too large a block makes threads collide that never would, and too small a one hides real collisions. So a shape
//! must *suit* the kernel's shared memory, and a race counts only if no shape that suits it makes the same accesses in peace.

use itertools::Itertools;

use super::hangs::Working;
use crate::facts::flow::BlockId;
use crate::facts::lanes::{BlockLayout, Lanes};
use crate::facts::values::{EventId, EventKind, Op, Sources};
use crate::limits;
use crate::machine::input::Scenario;
use crate::machine::run::{self, Fit, Record};
use crate::machine::search::{self, Alibi, Sightings, Survey};
use crate::machine::{Setup, Shape, Subject};

/// The threads that most kernels are launched with.
const LIKELIEST_THREADS: u32 = 256;
/// Two warps show what one warp leaves undone for the others.
const FEW_THREADS: u32 = 64;
/// How many more of the words that it reads a shape may find unwritten than the best does, in percent.
const BLIND_TOLERANCE: u32 = 15;

pub(super) struct ShapeSearch<'a> {
    pub setup: &'a Setup<'a>,
    pub steps_left: u64,
}

impl ShapeSearch<'_> {
    /// `shapes` are those that the kernel may be launched with. The search starts from `first`, and from the scenarios `hints`.
    pub(super) fn survey_best(
        &mut self,
        shapes: &[Shape],
        first: Shape,
        hints: &[Scenario],
    ) -> Survey {
        let survey = self.survey_suitable(shapes, first, hints);
        let other = self.shape_for_the_rest(shapes, &survey);
        let other = other.map(|(shape, probe)| self.survey_suitable(shapes, shape, &[probe]));
        other.filter(|it| !it.sightings.races.is_empty()).unwrap_or(survey)
    }

    /// A kernel that tests `blockDim` has code for several shapes. This finds one that runs what `survey` could not.
    fn shape_for_the_rest(
        &mut self,
        shapes: &[Shape],
        survey: &Survey,
    ) -> Option<(Shape, Scenario)> {
        let (subject, program) = (self.setup.subject, self.setup.subject.program);
        (shapes.len() > 1 && survey.sightings.races.is_empty()).then_some(())?;
        let probe = survey.tours.longest()?;
        let tests_shape = |&branch: &BlockId| {
            let sources =
                program.values.blocks[branch].choice().map(|it| program.summaries.sources(it));
            sources.is_some_and(|it| it.has(Sources::BLOCK_SIZE) && !it.has(Sources::THREAD))
        };
        let mut rest = survey.coverage.out_of_reach(self.setup);
        rest.retain(|&id| subject.controllers([id]).iter().any(tests_shape));
        let others = shapes.iter().copied().filter(|&it| !rest.is_empty() && it != survey.shape);
        let shape =
            likeliest_first(others).into_iter().take(limits::RACE_SHAPES).find(|&shape| {
                self.run(shape, &probe)
                    .is_some_and(|it| rest.iter().any(|&id| it.trace.events[id] != 0))
            })?;
        Some((shape, probe))
    }

    fn survey_suitable(&mut self, shapes: &[Shape], first: Shape, hints: &[Scenario]) -> Survey {
        let mut survey = self.survey(first, hints);
        let [within, overflowing] = survey.sightings.fullest.clone();
        let Some((fit, mut probe)) = overflowing.or(within.clone()) else { return survey };
        // A launch bound is taken for the block, unless that runs past the variables. Dynamic shared memory has no end, so
        // there it is enough that arrays overlap, or that the rows are a guess.
        let Sightings { races, has_overlaps, .. } = &survey.sightings;
        let is_in_doubt =
            *has_overlaps || races.iter().any(|it| it.is_crowded) || first.is_block_guessed;
        let may_be_smaller = fit.overflows || fit.bytes > fit.static_bytes && is_in_doubt;
        let shapes =
            if may_be_smaller { self.with_smaller_blocks(shapes) } else { shapes.to_vec() };
        if shapes.len() == 1 {
            return survey;
        }
        let is_snug = !fit.overflows
            && fit.blind_percent() <= BLIND_TOLERANCE
            && 2 * fit.static_bytes >= self.declared_bytes();
        if survey.sightings.races.is_empty()
            && !survey.sightings.has_overlaps
            && (is_snug || !survey.shape.is_block_guessed && !fit.overflows)
        {
            return survey;
        }
        let mut suitable = self.suitable(&shapes, &probe);
        // If it overflows in every shape, it is the arguments that are too large.
        if let Some((_, smaller)) = within.filter(|_| suitable.is_empty() && fit.overflows) {
            probe = smaller;
            suitable = self.suitable(&shapes, &probe);
        }
        let is_unfit = survey.shape.is_block_guessed || fit.overflows;
        if let Some(&best) =
            suitable.first().filter(|_| is_unfit && !suitable.contains(&survey.shape))
        {
            let other = self.survey(best, std::slice::from_ref(&probe));
            if fit.overflows || survey.sightings.has_overlaps || !other.sightings.has_overlaps {
                survey = other;
            }
        }
        for _ in 0..limits::RACE_SHAPES {
            suitable.retain(|&shape| shape != survey.shape);
            let Some(race) = survey.sightings.races.first() else { break };
            let clears = |&&shape: &&Shape| {
                // With one row, the rows cannot race. That shows the block to be a row only if they overwrote each other.
                if shape.block[1] == 1 && survey.shape.block[1] > 1 && !race.is_crowded {
                    return false;
                }
                let alibi = self.run(shape, &race.scenario).as_ref().and_then(Alibi::of);
                // A smaller block goes round its loops at least as often, though fewer of its warps may do so.
                let is_smaller = shape.threads() < survey.shape.threads();
                alibi.is_some_and(|it| it.clears(race) || is_smaller && it.is_spotless(race))
            };
            let Some(&rival) = suitable.iter().find(clears) else { break };
            survey = self.survey(rival, &[race.scenario.clone(), probe.clone()]);
        }
        survey
    }

    /// Launch bounds give only the most threads that a block may have.
    fn with_smaller_blocks(&self, shapes: &[Shape]) -> Vec<Shape> {
        let subject = self.setup.subject;
        let is_bound = subject.block.is_none()
            && subject.attributes.is_some_and(|it| it.most_threads.is_some());
        let has_warpgroups = subject
            .program
            .events()
            .any(|(_, it)| matches!(it.kind, EventKind::WarpgroupSync { .. }));
        let unit = if has_warpgroups { 128 } else { 32 };
        let halve = |shape: &Shape| {
            let mut block = shape.block;
            *block.iter_mut().rfind(|side| side.is_multiple_of(2))? /= 2;
            let half = Shape { block, is_block_guessed: true, ..*shape };
            (is_bound && half.threads().is_multiple_of(unit)).then_some(half)
        };
        let all = shapes.iter().flat_map(|&shape| std::iter::successors(Some(shape), halve));
        all.unique_by(|shape| (shape.block, shape.cluster)).collect()
    }

    /// The shapes in which one run stays within the kernel's variables, fills them, and reads little that it has not written.
    fn suitable(&mut self, shapes: &[Shape], probe: &Scenario) -> Vec<Shape> {
        let shapes = likeliest_first(shapes.iter().copied());
        let (usual, odd): (Vec<_>, Vec<_>) =
            shapes.iter().partition(|it| it.threads().is_power_of_two());
        let mut fits = self.fits(&usual, probe);
        // Dynamic shared memory has no end to run past, so it cannot speak for an unusual size.
        if fits
            .iter()
            .all(|(_, fit)| fit.blind_percent() > BLIND_TOLERANCE && fit.bytes == fit.static_bytes)
        {
            fits.extend(self.fits(&odd, probe));
        }
        let least = fits.iter().map(|(_, fit)| fit.blind_percent()).min().unwrap_or_default();
        fits.retain(|(_, fit)| fit.blind_percent() <= least + BLIND_TOLERANCE);
        let most = |bytes: fn(&Fit) -> u32| {
            fits.iter().map(|(_, fit)| bytes(fit)).max().unwrap_or_default()
        };
        let (static_bytes, bytes) = (most(|fit| fit.static_bytes), most(|fit| fit.written_bytes()));
        fits.retain(|(_, fit)| static_bytes == 0 || 2 * fit.static_bytes > static_bytes);
        // One warp hides every race between warps. So it counts only if more warps would fill no more memory, and the
        // kernel does not adapt to their number.
        let adapts = self.setup.slice.program.graph().has_leaf(Op::BlockSize(0))
            && fits.iter().any(|(shape, _)| shape.warps() > 1);
        fits.retain(|(shape, fit)| shape.warps() > 1 || fit.written_bytes() == bytes && !adapts);
        fits.into_iter().map(|(shape, _)| shape).collect()
    }

    /// It leaves half of the steps for what follows.
    fn fits(&mut self, shapes: &[Shape], probe: &Scenario) -> Vec<(Shape, Fit)> {
        let reserve = self.steps_left / 2;
        let fits = shapes.iter().filter_map(|&shape| {
            let record = (self.steps_left > reserve).then(|| self.run(shape, probe))??;
            (record.is_sound() && !record.fit.overflows).then_some((shape, record.fit))
        });
        fits.collect()
    }

    pub(super) fn has_race(&mut self, shape: Shape, scenario: &Scenario) -> bool {
        self.run(shape, scenario).is_none_or(|it| it.races.iter().any(|race| race.doubt.is_none()))
    }

    fn run(&mut self, shape: Shape, scenario: &Scenario) -> Option<Record> {
        let most_steps = Some(self.steps_left.min(limits::RUN_STEPS)).filter(|&steps| steps > 0)?;
        let record = run::run(self.setup, shape, scenario, most_steps);
        self.steps_left = self.steps_left.saturating_sub(record.steps);
        Some(record)
    }

    fn survey(&mut self, shape: Shape, hints: &[Scenario]) -> Survey {
        let mut steps = (self.steps_left / 2).max(limits::RUN_STEPS);
        let survey = search::survey(self.setup, shape, hints, &mut steps);
        self.steps_left = self.steps_left.saturating_sub(survey.steps);
        survey
    }

    /// From `sm_90` on, the section of a kernel's shared variables starts with a KiB of the system's.
    fn declared_bytes(&self) -> u32 {
        let subject = self.setup.subject;
        let reserved = if subject.program.kernel.architecture >= 90 { 1 << 10 } else { 0 };
        subject.static_shared_end().saturating_sub(reserved)
    }
}

pub(super) fn likeliest_first(shapes: impl Iterator<Item = Shape>) -> Vec<Shape> {
    shapes
        .sorted_by_key(|shape| shape.threads().ilog2().abs_diff(LIKELIEST_THREADS.ilog2()))
        .collect()
}

/// The shape in which the syncs were seen to work, or else a small one that has a thread for each of `events`.
pub(super) fn small(
    subject: &Subject<'_>,
    working: Option<&Working>,
    events: &[EventId],
) -> Option<Shape> {
    working.map(|it| it.shape).or_else(|| {
        let program = subject.program;
        let blocks = events.iter().map(|&id| program.block_of(id)).dedup().collect_vec();
        let reaches = |lanes: &Lanes<'_>, block| !lanes.threads(block).is_clear();
        // The last thread often publishes a block's total, and is named by a constant.
        let has_roles = |shape: &&Shape| {
            let lanes = Lanes::new(program, BlockLayout { sizes: shape.block, is_given: false });
            blocks.iter().all(|&it| reaches(&lanes, it) || !reaches(subject.lanes, it))
        };
        let mut shapes = subject.shapes().ok()?;
        // A second row that no address tells from the first would only repeat its accesses.
        let parts = program.slice(program.accesses().map(|(_, it)| it.address), |_| true);
        let has_rows = parts.iter().any(|&it| program.graph()[it].op == Op::Thread(1));
        let rows = |Shape { block: [_, y, z], .. }: Shape| if has_rows { z } else { y * z };
        shapes.sort_by_key(|&it| (it.threads().abs_diff(FEW_THREADS), rows(it)));
        let usual = shapes.iter().filter(|it| it.threads().is_power_of_two());
        usual.unique_by(|it| it.threads()).find(has_roles).or(shapes.first()).copied()
    })
}
