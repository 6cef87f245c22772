//! Reads `cases.tsv`, whose header explains the columns.

use std::{ops::Range, sync::LazyLock};

use itertools::Itertools;
use warplock_sass::{BlockShape, Rule};
use warplock_toolchain::Arch;

pub(crate) static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let parse = |row| Case::parse(row).unwrap_or_else(|| panic!("bad row in cases.tsv: {row}"));
    rows(include_str!("../cases.tsv")).map(parse).collect()
});

/// The lines of a table, without its comments and its heading.
pub(crate) fn rows(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter(|line| !line.starts_with('#')).skip(1)
}

/// A kernel, which takes two buffers of zeros.
#[derive(Debug)]
pub struct Case {
    pub(crate) build: &'static str,
    /// Its symbol.
    pub kernel: &'static str,
    /// The number of blocks to launch.
    pub grid: u32,
    /// The threads of each.
    pub block: BlockShape,
    /// What frees it if it stalls. Without one, the watchdog must end it.
    pub rescue: Option<Rescue>,
    pub(crate) legacy: Expectation,
    pub(crate) native: Expectation,
}

/// What is true of a case on one kind of target.
#[derive(Debug)]
pub struct Expectation {
    /// Each with the first GPU for which it holds.
    required: Vec<(Rule, u32)>,
    optional: Vec<Rule>,
    /// What it does on a GPU, or `None` if it must not be launched.
    pub fate: Option<Fate>,
    /// Whether the checker is known to get it wrong on some GPU.
    pub is_missed: bool,
}

/// What a kernel does when it is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It ends.
    Finishes,
    /// It ends, and in some runs leaves other data than its mended twin does.
    Miscounts,
    /// It runs until it is rescued, or the watchdog ends it.
    Stalls,
    /// The GPU ends it with an error.
    Fails,
}

impl Fate {
    /// The inner `None` is a fate that the table leaves open.
    pub(crate) fn parse(text: &str) -> Option<Option<Self>> {
        Some(match text {
            "finishes" => Some(Self::Finishes),
            "miscounts" => Some(Self::Miscounts),
            "stalls" => Some(Self::Stalls),
            "fails" => Some(Self::Fails),
            "-" => None,
            _ => return None,
        })
    }
}

/// Writes into the first buffer that free a kernel, if they are repeated.
#[derive(Debug)]
pub struct Rescue {
    /// The indices of the 32-bit words.
    pub words: Range<u32>,
    /// What to write into each, in turn.
    pub values: Range<u32>,
}

impl Case {
    fn parse(row: &'static str) -> Option<Self> {
        let [build, kernel, grid, block, legacy, native, legacy_fate, native_fate, rescue] =
            row.split('\t').collect_array()?;
        let rescue = match rescue {
            "-" => None,
            writes => {
                let (words, values) = writes.split_once('=')?;
                Some(Rescue { words: range(words)?, values: range(values)? })
            }
        };
        Some(Self {
            build,
            kernel,
            grid: grid.parse().ok()?,
            block: block.parse().ok()?,
            rescue,
            legacy: Expectation::parse(legacy, legacy_fate)?,
            native: Expectation::parse(native, native_fate)?,
        })
    }
}

impl Expectation {
    fn parse(rules: &str, fate: &str) -> Option<Self> {
        let fate = Fate::parse(fate)?;
        let mut expectation = Self { required: vec![], optional: vec![], fate, is_missed: false };
        for word in rules.split(' ') {
            match (word, word.strip_suffix('?')) {
                ("clean" | "-", _) => {}
                ("MISSED", _) => expectation.is_missed = true,
                (_, Some(rule)) => expectation.optional.push(rule.parse().ok()?),
                (_, None) => {
                    let (rule, first_gpu) = word.split_once('@').unwrap_or((word, "0"));
                    expectation.required.push((rule.parse().ok()?, first_gpu.parse().ok()?));
                }
            }
        }
        Some(expectation)
    }

    /// The rules that must be reported for this GPU.
    pub fn rules(&self, gpu: Arch) -> Vec<Rule> {
        let holding = self.required.iter().filter(|(_, first)| *first <= gpu.number());
        holding.map(|&(rule, _)| rule).collect()
    }

    /// Whether `found` has every rule that it must, and none that it must not.
    pub fn is_met_by(&self, found: &[Rule], gpu: Arch) -> bool {
        let required = self.rules(gpu);
        required.iter().all(|rule| found.contains(rule))
            && found.iter().all(|rule| required.contains(rule) || self.optional.contains(rule))
    }
}

/// `3` or `0..32`.
fn range(text: &str) -> Option<Range<u32>> {
    match text.split_once("..") {
        Some((start, end)) => Some(start.parse().ok()?..end.parse().ok()?),
        None => text.parse().ok().map(|only: u32| only..only + 1),
    }
}
