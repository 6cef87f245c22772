//! One kernel on one target.

use std::{collections::BTreeMap, ops::Range};

use itertools::Itertools;
use warplock_sass::{Finding, Kernel, Label, Mark};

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
    pub(super) fn new(kernel: &'a KernelReview, id: String) -> Self {
        let len = kernel.sass().map_or(0, |sass| sass.instructions().len());
        let found = kernel.findings().first().map(|finding| finding.labels()[0].instruction());
        let waits = |&index: &usize| kernel.analysis.marks(index).contains(&Mark::SpinLoop);
        let focus = found.or_else(|| (0..len).find(waits)).unwrap_or_default();
        Self { kernel, id, shown: window(len, focus, MAX_LISTING), focus }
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

    /// The id of an instruction of the skeleton, or of one that starts a block.
    pub(super) fn anchor(&self, instruction: usize) -> String {
        format!("{}/{instruction}", self.id)
    }

    /// The id of a label, such as `…/relock-1/2`. The first stands for its finding, and has no number.
    pub(super) fn label_anchor(&self, finding: usize, label: usize) -> String {
        let findings = &self.kernel.findings()[..=finding];
        let rule = findings[finding].rule();
        let nth = findings.iter().filter(|other| other.rule() == rule).count();
        let label = if label == 0 { String::new() } else { format!("/{}", label + 1) };
        format!("{}/{rule}-{nth}{label}", self.id)
    }

    /// The labels on an instruction, each as the index of its finding and its own.
    pub(super) fn labels_on(&self, instruction: usize) -> impl Iterator<Item = (usize, usize)> {
        self.kernel.findings().iter().enumerate().flat_map(move |(index, finding)| {
            let on_it =
                finding.labels().iter().positions(move |it| it.instruction() == instruction);
            on_it.map(move |label| (index, label))
        })
    }

    /// The address of that anchor, if it is on the page.
    pub(super) fn link(&self, instruction: usize) -> Option<String> {
        self.shown.contains(&instruction).then(|| format!("#{}", self.anchor(instruction)))
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = &'a Label> {
        self.kernel.findings().iter().flat_map(Finding::labels)
    }

    /// The class of an instruction's most telling mark, or else of its part in a finding.
    pub(super) fn class(&self, instruction: usize) -> &'static str {
        let mut classes = self.kernel.analysis.marks(instruction).map(class_of);
        let unmarked = || self.labels_on(instruction).next().map_or("aside", |_| "fault");
        classes.find(|&class| class != "aside").unwrap_or_else(unmarked)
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
}
