//! The JSON report. Fields are only ever added.

use serde::Serialize;
use serde_json::{Value, json};
use warplock_sass::{Finding, Instruction};

use super::{
    Report,
    findings::{UNKNOWN_LABEL, labelled},
};
use crate::{KernelReview, Review, sources::Place};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    kernels: Vec<KernelEntry<'a>>,
    unsupported: Vec<Value>,
    failed: Vec<Value>,
    skipped: Vec<Value>,
}

#[derive(Serialize)]
struct KernelEntry<'a> {
    name: &'a str,
    symbol: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    callee: Option<&'a str>,
    input: String,
    target: String,
    assembler: &'a str,
    verdict: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<LabelEntry<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    assumptions: &'a [String],
    findings: Vec<FindingEntry<'a>>,
}

#[derive(Serialize)]
struct FindingEntry<'a> {
    rule: &'a str,
    level: &'a str,
    address: u32,
    message: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
    remedy: &'a str,
    labels: Vec<LabelEntry<'a>>,
}

#[derive(Serialize)]
struct LabelEntry<'a> {
    address: u32,
    instruction: &'a str,
    message: &'a str,
    file: Option<String>,
    line: Option<u32>,
}

impl Report<'_> {
    /// Every kernel on every target, with its verdict and findings.
    pub fn json(self) -> String {
        let kernels = (self.reviews.iter())
            .flat_map(|review| review.kernels.iter().map(|kernel| kernel_entry(review, kernel)));
        let unsupported = self.reviews.iter().flat_map(|review| {
            let input = review.file.display().to_string();
            review.unchecked().map(
                move |(target, reason)| json!({ "input": input, "target": target, "reason": reason }),
            )
        });
        let omitted = |has_failed| {
            let omissions = self.omissions.iter().filter(|it| it.has_failed == has_failed);
            let entries = omissions.map(|it| {
                json!({ "input": it.input.as_ref().map(|it| it.to_string_lossy()), "reason": it.reason })
            });
            entries.collect()
        };
        let document = Document {
            schema: 1,
            kernels: kernels.collect(),
            unsupported: unsupported.collect(),
            failed: omitted(true),
            skipped: omitted(false),
        };
        serde_json::to_string_pretty(&document).expect("the report is valid JSON") + "\n"
    }
}

fn kernel_entry<'a>(review: &Review, kernel: &'a KernelReview) -> KernelEntry<'a> {
    KernelEntry {
        name: kernel.name(),
        symbol: kernel.symbol(),
        callee: kernel.callee(),
        input: review.file.display().to_string(),
        target: kernel.target_name(),
        assembler: kernel.assembler(),
        verdict: kernel.verdict().name(),
        reason: kernel.unknown_reason(),
        place: kernel.unknown_place().map(|place| label_entry(kernel, place, UNKNOWN_LABEL)),
        assumptions: kernel.assumptions(),
        findings: kernel.findings().iter().map(|finding| finding_entry(kernel, finding)).collect(),
    }
}

fn finding_entry<'a>(kernel: &'a KernelReview, finding: &'a Finding) -> FindingEntry<'a> {
    let labels =
        labelled(kernel, finding).map(|(instruction, text)| label_entry(kernel, instruction, text));
    FindingEntry {
        rule: finding.rule().name(),
        level: finding.level().name(),
        address: finding.address(),
        message: finding.message(),
        notes: finding.notes(),
        remedy: finding.remedy(),
        labels: labels.collect(),
    }
}

fn label_entry<'a>(
    kernel: &KernelReview,
    instruction: &'a Instruction,
    message: &'a str,
) -> LabelEntry<'a> {
    let place = Place::of(kernel, instruction);
    let (file, line) = place.map(|place| (place.file.display().to_string(), place.line)).unzip();
    LabelEntry {
        address: instruction.address(),
        instruction: instruction.text(),
        message,
        file,
        line,
    }
}
