//! Finds what goes wrong between threads, by running them.
//!
//! Each of four [`passes`] picks the events that matter to it. [`mod@slice`] keeps the code that those depend on, [`run`]
//! runs that once, and [`search`] chooses the arguments and data for the next run. This is concolic testing.
//! `docs/checker.md` says what is approximated.

mod addresses;
mod arguments;
mod arrays;
mod fault;
mod floats;
mod gate;
mod guards;
mod high_words;
mod input;
mod late;
mod launch;
mod passes;
mod race;
mod register_use;
mod remainder;
mod rules;
mod run;
mod search;
mod setup;
mod signals;
mod slice;
mod switch;
mod tables;
mod term;
mod vector;

use arguments::Arguments;
use fault::{History, Misuse, MisuseKind, Stall, Waiters, WrongTurn};
use input::{Input, Schedule};
use launch::Shape;
use setup::{Pass, Setup, Subject, Vetted};

use crate::facts::lanes::Lanes;
use crate::facts::program::Program;
use crate::facts::values::EventId;
use crate::facts::waits::Wait;
use crate::undecided::Undecided;
use crate::{BlockShape, Finding, Options, Rule};

/// What the machine found.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub findings: Vec<Finding>,
    /// Those that it takes a grid to show.
    pub between_blocks: Vec<Finding>,
    pub undecided: Option<Undecided>,
    /// What it took to be so without knowing.
    pub assumptions: Vec<String>,
    /// The warps of a block, as bits, that ran each sync.
    pub roles: Vec<(EventId, u32)>,
    shapes: Vetted,
}

#[derive(Debug)]
struct Deadlock {
    stall: Stall,
    evidence: Evidence,
    /// Whether it needs nothing that was made up.
    is_certain: bool,
}

/// The launch in which a fault showed.
#[derive(Clone, Debug)]
struct Evidence {
    shape: Shape,
    schedule: Schedule,
    /// The made-up inputs that played a part.
    values: Vec<(Input, u32)>,
    /// How many of those, from the first, set it apart from a run without the fault.
    decisive: usize,
    /// Whether the fault needs none of them but the index of a block of the given grid.
    has_given_values: bool,
    /// Whether a tensor copy was taken to bring what its mbarrier was owed.
    has_unsized_copy: bool,
}

impl Evidence {
    /// Whether a made-up field of a structure played a part.
    fn has_fields(&self, setup: &Setup<'_>) -> bool {
        self.values.iter().any(|&(input, _)| setup.subject.arguments.is_field(input))
    }

    /// Whether one that the host [derives](Arguments::is_derived) did.
    fn has_derived_fields(&self, setup: &Setup<'_>) -> bool {
        self.values.iter().any(|&(input, _)| setup.subject.arguments.is_derived(input))
    }

    fn decisive_values(&self) -> &[(Input, u32)] {
        &self.values[..self.decisive]
    }

    /// Whether nothing about it was guessed or made up.
    fn is_of_the_launch(&self) -> bool {
        let Shape { is_block_guessed, is_cluster_guessed, is_grid_guessed, .. } = self.shape;
        self.has_given_values && !is_block_guessed && !is_cluster_guessed && !is_grid_guessed
    }
}

impl Outcome {
    fn undecided(undecided: Undecided) -> Self {
        Self { undecided: Some(undecided), ..Self::default() }
    }

    pub(crate) fn add(&mut self, later: Self) {
        self.findings.extend(later.findings);
        self.between_blocks.extend(later.between_blocks);
        self.undecided = self.undecided.take().or(later.undecided);
        self.assumptions.extend(later.assumptions);
        if self.roles.is_empty() {
            self.roles = later.roles;
        }
    }
}

/// `block` is the shape that the caller or the code requires. The neighbours of a launch differ from it in its numbers.
pub(crate) fn examine(
    program: &Program<'_>,
    lanes: &Lanes<'_>,
    waits: &[Wait],
    block: Option<BlockShape>,
    options: &Options<'_>,
    tries_neighbours: bool,
) -> Outcome {
    let mut subject = match Subject::new(program, lanes, waits, block, options) {
        Ok(subject) => subject,
        Err(undecided) => return Outcome::undecided(undecided),
    };
    let (mut outcome, working) = passes::hangs::examine(&subject);
    subject.vetted = std::mem::take(&mut outcome.shapes);
    // Where the syncs are broken or were not understood, the order that they give means nothing.
    let is_broken = |it: &Finding| matches!(it.rule(), Rule::BarrierDeadlock | Rule::BarrierMisuse);
    if outcome.undecided.is_none() && !outcome.findings.iter().any(is_broken) {
        outcome.add(passes::races::examine(&subject, working.as_ref()));
        outcome.add(passes::exchanges::examine(&subject, working.as_ref()));
        outcome.add(passes::grid::examine(&subject, working.as_ref()));
    }
    if tries_neighbours
        && subject.arguments.are_all_given
        && outcome.findings.is_empty()
        && outcome.undecided.is_none()
    {
        subject.arguments.vary_numbers();
        outcome.findings = passes::hangs::examine_neighbours(&subject);
    }
    outcome
}

#[cfg(test)]
mod tests;
