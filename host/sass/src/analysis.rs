//! Runs the layers and the rules over one kernel.

use std::fmt;

use crate::flow::Flow;
use crate::isa::Class;
use crate::lanes::{Lanes, Shape};
use crate::marks::{self, Mark};
use crate::program::Program;
use crate::ptx::Hazards;
use crate::rules::Context;
use crate::waits::Waits;
use crate::{Finding, Kernel, Level, Options, Rule};

const ARCHITECTURES: std::ops::RangeInclusive<u32> = 50..=121;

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

/// What [`Kernel::analyse`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Analysis {
    findings: Vec<Finding>,
    unknown: Option<String>,
    /// Sorted.
    marks: Vec<(usize, Mark)>,
}

impl Analysis {
    /// The outcome for a kernel whose code could not be had.
    pub fn unknown(reason: String) -> Self {
        Self { unknown: Some(reason), ..Self::default() }
    }

    /// Drops the findings of `rule`.
    pub fn allow(&mut self, rule: Rule) {
        self.findings.retain(|finding| finding.rule() != rule);
    }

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

    /// The findings, in the order of [`Rule::ALL`] and then of the code.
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
    pub fn analyse(&self, options: &Options<'_>) -> Analysis {
        let mut analysis =
            Analysis { marks: marks::by_opcode(self).collect(), ..Analysis::default() };
        if !ARCHITECTURES.contains(&self.architecture) {
            let (first, last) = ARCHITECTURES.into_inner();
            analysis.unknown = Some(format!(
                "sm_{} is not supported: only sm_{first} to sm_{last} are",
                self.architecture
            ));
            return analysis;
        }
        let flow = Flow::new(self);
        let hazards = options.ptx.and_then(|ptx| ptx.hazards(&self.symbol));
        let has_suspects = self.instructions.iter().any(|instruction| {
            matches!(instruction.class, Class::Atomic | Class::Trap | Class::Unknown)
                || instruction.class == Class::Call && instruction.targets.is_empty()
        });
        if flow.loops.is_empty()
            && !has_suspects
            && hazards.is_none_or(|hazards| hazards == Hazards::default())
        {
            analysis.unknown = flow.gap;
            return analysis;
        }

        let program = Program::new(self, flow);
        let waits = Waits::new(&program);
        let block = options.block.or_else(|| options.ptx?.required_block(&self.symbol));
        let lanes = Lanes::new(&program, Shape::new(&program, block));
        let context = Context::new(&program, &lanes, &waits, options);
        let report = context.check();
        let gap = program.flow.gap.clone().or_else(|| program.values.gap.clone());
        if program.spend(0) {
            analysis.marks.extend(marks::by_role(&context));
            analysis.marks.sort_unstable();
            analysis.marks.dedup();
            analysis.findings = report.findings;
            analysis.unknown = gap.or(report.doubt);
        } else {
            analysis.unknown =
                Some("it has too many paths through its locks and waits to follow".to_owned());
        }
        analysis
    }
}
