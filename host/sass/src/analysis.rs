//! Runs the layers and the rules over one kernel.

use std::fmt;

use crate::{Finding, Kernel, Level, Options};

/// The outcome for one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    /// No rule found anything.
    Clean,
    /// There are warnings and no errors.
    Warning,
    /// Part of the kernel could not be analysed, and the rest has no errors.
    Unknown,
    /// There is at least one error.
    Error,
}

impl Verdict {
    /// `clean`, `warning`, `unknown` or `error`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Warning => "warning",
            Self::Unknown => "unknown",
            Self::Error => "error",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The part that an instruction plays in synchronisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Mark {
    /// It takes a lock.
    Acquire,
    /// It gives a lock back.
    Release,
    /// Lanes that leave a spin loop wait here for the others.
    Reconvergence,
    /// It orders memory, or drops stale cache lines.
    Fence,
    /// It lets the warp's other lanes run.
    Yield,
    /// It reads or writes memory while a lock is held.
    GuardedAccess,
    /// It is part of a loop that waits for another thread.
    SpinLoop,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Acquire => "acquire",
            Self::Release => "release",
            Self::Reconvergence => "reconvergence",
            Self::Fence => "fence",
            Self::Yield => "yield",
            Self::GuardedAccess => "guarded access",
            Self::SpinLoop => "spin loop",
        })
    }
}

/// What [`Kernel::analyse`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Analysis {
    findings: Vec<Finding>,
    unknown: Option<String>,
    /// Sorted.
    marks: Vec<(usize, Mark)>,
}

impl Analysis {
    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        match self.findings.iter().map(Finding::level).max() {
            Some(Level::Error) => Verdict::Error,
            _ if self.unknown.is_some() => Verdict::Unknown,
            Some(Level::Warning) => Verdict::Warning,
            None => Verdict::Clean,
        }
    }

    /// Why part of the kernel could not be analysed, if that is so.
    pub fn unknown_reason(&self) -> Option<&str> {
        self.unknown.as_deref()
    }

    /// The findings, in the order of [`Rule::ALL`](crate::Rule::ALL) and then of the code.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The marks on the instruction with this index, the most telling first.
    pub fn marks(&self, instruction: usize) -> impl Iterator<Item = Mark> + '_ {
        let first = self.marks.partition_point(|&(at, _)| at < instruction);
        let marks = self.marks[first..].iter().take_while(move |&&(at, _)| at == instruction);
        marks.map(|&(_, mark)| mark)
    }
}

impl Kernel {
    /// Applies every rule.
    pub fn analyse(&self, _options: &Options<'_>) -> Analysis {
        Analysis { unknown: Some("no rule has run".to_owned()), ..Analysis::default() }
    }
}
