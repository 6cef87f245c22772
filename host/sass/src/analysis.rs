//! Runs the layers and the rules over one kernel.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use crate::facts::flow::{Flow, Pointees};
use crate::facts::lanes::{BlockLayout, Lanes};
use crate::facts::program::Program;
use crate::facts::waits::Waits;
use crate::isa::{self, Class};
use crate::lints::Linter;
use crate::marks::{self, Mark};
use crate::ptx::Hazards;
use crate::undecided::Undecided;
use crate::{Finding, Instruction, Kernel, Label, Level, Options, Rule, launch, machine, recorded};

const ARCHITECTURES: std::ops::RangeInclusive<u32> = 50..=121;

const EACH_CALLEE_ALONE: &str =
    "a launch calls only one of the functions named: they are too large to follow together";
const POINTER_CONDITION: &str = "it depends on where a function pointer leads, which is taken to be any function whose address is taken";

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
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Analysis {
    findings: Vec<Finding>,
    undecided: Option<Undecided>,
    /// What the machine left open.
    undecided_barrier: Option<Undecided>,
    assumptions: Vec<String>,
    /// By instruction.
    roles: BTreeMap<usize, String>,
    /// Sorted.
    marks: Vec<(usize, Mark)>,
    parameter_count: usize,
}

impl Analysis {
    /// The outcome for a kernel whose code could not be had.
    pub fn unknown(reason: String) -> Self {
        Self { undecided: Some(Undecided::everywhere(reason)), ..Self::default() }
    }

    /// Drops the findings of `rule`, or only those about the parameter at a position, counted from 1.
    pub fn allow(&mut self, rule: Rule, parameter: Option<usize>) {
        self.findings.retain(|finding| {
            finding.rule() != rule || parameter.is_some() && finding.parameter != parameter
        });
    }

    /// How many parameters the cubin gives the kernel. It is 0 if no rule had to look at it.
    pub fn parameter_count(&self) -> usize {
        self.parameter_count
    }

    /// Has the findings call the parameters by these names, where they have only had their positions.
    pub fn name_parameters(&mut self, names: &[Option<String>]) {
        self.findings.iter_mut().for_each(|finding| finding.name_parameters(names));
    }

    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        match self.findings.iter().map(Finding::level).max() {
            Some(Level::Error) => Verdict::Error,
            _ if self.undecided().is_some() => Verdict::Unknown,
            Some(Level::Warning) => Verdict::Warning,
            None => Verdict::Clean,
        }
    }

    /// Why part of the kernel could not be analysed, if that is so.
    pub fn unknown_reason(&self) -> Option<&str> {
        Some(&self.undecided()?.reason)
    }

    /// The index of the instruction that that reason is about, if it is about one.
    pub fn unknown_place(&self) -> Option<usize> {
        self.undecided()?.instruction
    }

    /// A kernel that hangs on a lock is not expected to get through its barriers, nor one that may hang somewhere
    /// through the syncs from there on.
    fn undecided(&self) -> Option<&Undecided> {
        let is_explained = |open: &Undecided| {
            self.findings.iter().any(|finding| {
                let is_before = |label: &Label| Some(label.instruction()) <= open.instruction;
                finding.level() == Level::Error
                    || finding.rule() == Rule::ConditionalDeadlock
                        && finding.labels().iter().any(is_before)
            })
        };
        self.undecided.as_ref().or(self.undecided_barrier.as_ref().filter(|it| !is_explained(it)))
    }

    /// What the verdict takes to be so, though the code does not show it.
    pub fn assumptions(&self) -> &[String] {
        &self.assumptions
    }

    /// The warps that run the barrier or mbarrier instruction with this index, such as `warps 4 to 7`.
    /// It is known where the checker had to run the block.
    pub fn role(&self, instruction: usize) -> Option<&str> {
        self.roles.get(&instruction).map(String::as_str)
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
        match options
            .attributes
            .and_then(|all| all.of(&self.symbol))
            .map(|it| &it.bulk_store_waits[..])
        {
            Some(waits @ [_, ..]) => Self { bulk_store_waits: waits.into(), ..self.clone() }
                .analyse_with_callees(options),
            _ => self.analyse_with_callees(options),
        }
    }

    fn analyse_with_callees(&self, options: &Options<'_>) -> Analysis {
        let pointees = Pointees::possible(self, options);
        let mut followed = self.analyse_with(&pointees, options);
        if pointees.is_empty() {
            return followed;
        }
        let passed_over = LazyCell::new(|| self.analyse_with(&Pointees::default(), options));
        // The machine tries each callee, but the other rules take every one to be called.
        let is_doubtful = |finding: &Finding| {
            pointees.is_ambiguous()
                && finding.level() == Level::Error
                && finding.rule() != Rule::BarrierDeadlock
                && !passed_over.findings.contains(finding)
        };
        let is_no_hang = |finding: &Finding| finding.rule() == Rule::LocalAtomic;
        // The reason is about the pointer, unless the user has asked about its callees.
        if followed.undecided().is_some() && options.callee.is_none()
            || followed.findings.iter().any(|finding| is_no_hang(finding) && is_doubtful(finding))
        {
            return passed_over.clone();
        }
        for finding in followed.findings.iter_mut().filter(|finding| is_doubtful(finding)) {
            *finding = finding.clone().conditional(POINTER_CONDITION);
        }
        followed.findings.sort_by_key(Finding::rule);
        followed.assumptions.push(match options.callee {
            Some(_) if options.has_other_callees => EACH_CALLEE_ALONE.to_owned(),
            Some(name) => format!("its function pointers lead only to functions called `{name}`"),
            None => "a function pointer holds the address of a function of this binary".to_owned(),
        });
        followed
    }

    fn analyse_with(&self, pointees: &Pointees, options: &Options<'_>) -> Analysis {
        let mut analysis =
            Analysis { marks: marks::by_opcode(self).collect(), ..Analysis::default() };
        if !ARCHITECTURES.contains(&self.architecture) {
            let (first, last) = ARCHITECTURES.into_inner();
            let number = self.architecture;
            let reason = format!("sm_{number} is not supported: only sm_{first} to sm_{last} are");
            return Analysis { undecided: Some(Undecided::everywhere(reason)), ..analysis };
        }
        let flow = Flow::new(self, pointees);
        if flow.loops.is_empty() && !self.has_suspects(options) {
            return Analysis { undecided: flow.undecided, ..analysis };
        }

        let program = Program::new(self, flow);
        let is_followed = program.undecided.get().is_none();
        let waits = Waits::new(&program);
        let attributes = options.attributes.and_then(|all| all.of(&self.symbol));
        let mut examine = |options: &Options<'_>, tries_neighbours| {
            let block = (options.launch.and_then(launch::block).or(options.block))
                .or_else(|| attributes?.required_block)
                .or_else(|| options.ptx?.required_block(&self.symbol));
            let bound = attributes.and_then(|it| it.most_threads);
            let lanes = Lanes::new(&program, BlockLayout::new(&program, block).within(bound));
            let outcome = is_followed.then(|| {
                machine::examine(&program, &lanes, &waits.waits, block, options, tries_neighbours)
            });
            let mut outcome = outcome.unwrap_or_default();
            let linter = Linter::new(&program, &lanes, &waits, options);
            outcome.findings = merge(
                linter.findings(),
                outcome.findings,
                std::mem::take(&mut outcome.between_blocks),
            );
            outcome.assumptions.extend(linter.assumption());
            analysis.marks.extend(marks::by_role(&linter));
            outcome
        };
        let outcome = match options.recorded {
            Some(recorded) => recorded::examine_each(recorded, |launch, tries_neighbours| {
                examine(&Options { launch: Some(launch), ..*options }, tries_neighbours)
            }),
            None => examine(options, false),
        };
        if !program.spend(0) {
            let reason = "it has too many paths through its locks and waits to follow";
            analysis.marks = marks::by_opcode(self).collect();
            return Analysis { undecided: Some(Undecided::everywhere(reason)), ..analysis };
        }
        analysis.marks.sort_unstable();
        analysis.marks.dedup();
        // Each copy of a callee finds its fault again, and so does each launch.
        let place = |finding: &Finding| (finding.rule(), finding.labels()[0].instruction());
        let findings = outcome.findings.into_iter().unique_by(place).sorted_by_key(Finding::rule);
        let mut analysis = Analysis {
            findings: findings.collect(),
            parameter_count: attributes.map_or(0, |it| it.parameters.len()),
            undecided: program.undecided.get().cloned(),
            roles: marks::roles(&program, &outcome.roles),
            assumptions: outcome.assumptions,
            undecided_barrier: outcome.undecided,
            ..analysis
        };
        analysis.name_parameters(options.ptx.map_or(&[], |ptx| ptx.parameters(&self.symbol)));
        analysis
    }

    /// Whether a rule could find something in it, even if it has no loop.
    fn has_suspects(&self, options: &Options<'_>) -> bool {
        let is_suspect = |instruction: &Instruction| match instruction.class {
            Class::Atomic
            | Class::Barrier
            | Class::Signal
            | Class::WarpSync
            | Class::Trap
            | Class::Unknown => true,
            Class::Load => instruction.text.contains(".STRONG"),
            Class::Store | Class::External | Class::Idle => {
                matches!(
                    isa::mnemonic(&instruction.text),
                    "ST" | "STS" | "STSM" | "LDGSTS" | "ACQBULK"
                )
            }
            Class::Call => instruction.targets.is_empty() || instruction.calls_through_pointer(),
            _ => false,
        };
        let hazards = options.ptx.and_then(|ptx| ptx.hazards(&self.symbol));
        // A kernel that has lost its only barrier still writes global memory that it may read.
        let has = |mnemonic| {
            let mut texts = self.instructions.iter().map(|it| &it.text);
            texts.any(|text| isa::mnemonic(text) == mnemonic && !text.contains(".CONSTANT"))
        };

        self.instructions.iter().any(is_suspect)
            || has("STG") && has("LDG")
            || options.recorded.is_some()
            || hazards.is_some_and(|it| it != Hazards::default())
    }
}

/// The findings of the lints and of the machine, less those that others explain.
fn merge(
    lints: Vec<Finding>,
    in_block: Vec<Finding>,
    between_blocks: Vec<Finding>,
) -> Vec<Finding> {
    // A faulty lock makes the machine stall or race too, and the lock's own rule explains that better.
    let errors = lints.iter().filter(|finding| finding.level() == Level::Error);
    let explained = errors.flat_map(Finding::labels).map(Label::instruction).collect_vec();
    let has_lint = |rule| lints.iter().any(|finding| finding.rule() == rule);
    let is_explained = |finding: &Finding| match finding.rule() {
        Rule::BarrierDeadlock | Rule::ConditionalDeadlock => {
            has_lint(Rule::SyncWhileHeld)
                || finding.labels().iter().any(|label| explained.contains(&label.instruction()))
        }
        Rule::DataRace | Rule::MissingFence => {
            !explained.is_empty() || has_lint(Rule::MissingFence)
        }
        _ => false,
    };
    let in_block = in_block.into_iter().filter(|finding| !is_explained(finding)).collect_vec();
    let between_blocks = between_blocks.into_iter().filter(|_| lints.is_empty()).collect_vec();
    [lints, in_block, between_blocks].concat()
}
