//! One kernel on one target.

use std::{collections::BTreeMap, ops::Range};

use itertools::Itertools;
use maud::{Markup, html};
use warplock_sass::{Finding, Kernel, Label, Mark, Verdict};

use super::{MAX_LISTING, class_of, window};
use crate::{
    KernelReview,
    code::{Detail, Row},
};

pub(super) struct Cell<'a> {
    pub(super) kernel: &'a KernelReview,
    pub(super) id: String,
    /// The instructions that the page has room for.
    pub(super) shown: Range<usize>,
    /// The instruction that the view opens at: the first finding's, or else the first that waits.
    pub(super) focus: usize,
}

/// The short text of each instruction that matters to synchronisation, by its index.
pub(super) type Skeleton = BTreeMap<usize, String>;

impl<'a> Cell<'a> {
    pub(super) fn new(kernel: &'a KernelReview, row: usize, column: usize) -> Self {
        let len = kernel.sass().map_or(0, |sass| sass.instructions().len());
        let found = kernel.findings().first().map(|finding| finding.labels()[0].instruction());
        let waits = |&index: &usize| kernel.analysis.marks(index).contains(&Mark::SpinLoop);
        let focus = found.or_else(|| (0..len).find(waits)).unwrap_or_default();
        Self {
            kernel,
            id: format!("k{row}-{column}"),
            shown: window(len, focus, MAX_LISTING),
            focus,
        }
    }

    /// All its rows, unless it shows no code.
    pub(super) fn rows(&self, detail: Detail) -> Vec<Row> {
        if self.shown.is_empty() { Vec::new() } else { self.kernel.rows(detail) }
    }

    pub(super) fn skeleton(&self, sass: &Kernel) -> Skeleton {
        let labelled = self.labels().map(|label| {
            (label.instruction(), sass.instructions()[label.instruction()].text().to_owned())
        });
        let outline = sass.skeleton_with_barriers();
        let lines = outline.lines().iter();
        labelled
            .chain(lines.filter_map(|line| Some((line.instruction?, line.text.clone()))))
            .collect()
    }

    /// The id of an instruction of the skeleton.
    pub(super) fn anchor(&self, instruction: usize) -> String {
        format!("{}-{instruction}", self.id)
    }

    /// The address of that anchor, if it is on the page.
    pub(super) fn link(&self, instruction: usize) -> Option<String> {
        self.shown.contains(&instruction).then(|| format!("#{}", self.anchor(instruction)))
    }

    fn labels(&self) -> impl Iterator<Item = &'a Label> {
        self.kernel.findings().iter().flat_map(Finding::labels)
    }

    /// The class of an instruction's most telling mark.
    pub(super) fn class(&self, instruction: usize) -> &'static str {
        let mut classes = self.kernel.analysis.marks(instruction).map(class_of);
        classes.find(|&class| class != "aside").unwrap_or("aside")
    }

    pub(super) fn spins(&self, instruction: usize) -> bool {
        self.kernel.analysis.marks(instruction).contains(&Mark::SpinLoop)
    }

    /// Whether an instruction is part of a finding, or takes, waits for or gives back a lock.
    pub(super) fn is_telling(&self, instruction: usize) -> bool {
        let is_part_of_lock =
            |mark| matches!(mark, Mark::Acquire | Mark::Reconvergence | Mark::Release);
        self.kernel.analysis.marks(instruction).any(is_part_of_lock)
            || self.labels().any(|label| label.instruction() == instruction)
    }

    /// The part that an instruction plays: in the words of the findings, or else by its marks.
    pub(super) fn caption(&self, instruction: usize) -> String {
        let labels = self.labels().filter(|label| label.instruction() == instruction);
        match labels.map(Label::text).unique().join("; ") {
            told if !told.is_empty() => told,
            _ => self
                .kernel
                .analysis
                .marks(instruction)
                .filter(|&mark| mark != Mark::SpinLoop)
                .map(|mark| match mark {
                    Mark::Reconvergence => "lanes park here".to_owned(),
                    mark => mark.to_string(),
                })
                .chain(self.kernel.analysis.role(instruction).map(str::to_owned))
                .join(", "),
        }
    }

    pub(super) fn findings(&self) -> Markup {
        html! {
            div .findings {
                @for finding in self.kernel.findings() { (self.finding(finding)) }
                @if let Some(reason) = self.kernel.unknown_reason() {
                    article .unknown { h3 { b { "unknown" } " " (reason) } }
                }
                @if self.kernel.verdict() == Verdict::Clean {
                    article .clean { h3 { b { "clean" } " no rule found a fault" } }
                }
                @for assumption in self.kernel.assumptions() {
                    article { h3 { b { "assumed" } " " (prose(assumption)) } }
                }
            }
        }
    }

    fn finding(&self, finding: &Finding) -> Markup {
        html! {
            article .(finding.level().name()) {
                h3 { b title=(finding.rule().summary()) { (finding.level().name()) "[" (finding.rule()) "]" } " " (prose(finding.message())) }
                p .labels {
                    @for label in finding.labels() {
                        a .(self.class(label.instruction())) href=[self.link(label.instruction())] {
                            code { (format!("{:04x}", label.address())) } " " (label.text())
                        }
                    }
                }
                @for note in finding.notes() { p { (prose(note)) } }
                p { b { "Remedy:" } " " (prose(finding.remedy())) }
            }
        }
    }
}

/// A sentence with what is in backticks set as code.
fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
