//! The JSON report. Fields are only ever added.

use serde::Serialize;
use serde_json::{Value, json};
use warplock_sass::{Finding, Instruction};

use super::{Report, findings::UNKNOWN_LABEL};
use crate::{
    KernelReview, Review,
    fingerprint::Identity,
    frames::{Frame, Frames},
};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<&'a str>,
    input: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'a str>,
    target: String,
    assembler: &'a str,
    verdict: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<LabelEntry<'a>>,
    /// That of its being `unknown`.
    #[serde(flatten)]
    identity: Option<IdentityEntry<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    assumptions: &'a [String],
    findings: Vec<FindingEntry<'a>>,
}

#[derive(Serialize)]
struct FindingEntry<'a> {
    rule: &'a str,
    level: &'a str,
    #[serde(flatten)]
    identity: IdentityEntry<'a>,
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
    frames: Vec<Value>,
}

#[derive(Serialize)]
struct IdentityEntry<'a> {
    fingerprint: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    accepted: Option<&'a str>,
}

impl<'a> From<&'a Identity> for IdentityEntry<'a> {
    fn from(identity: &'a Identity) -> Self {
        Self { fingerprint: &identity.fingerprint, accepted: identity.accepted.as_deref() }
    }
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

fn kernel_entry<'a>(review: &'a Review, kernel: &'a KernelReview) -> KernelEntry<'a> {
    KernelEntry {
        name: kernel.name(),
        symbol: kernel.symbol(),
        callee: kernel.callee(),
        variant: review.variant.as_deref(),
        input: review.file.display().to_string(),
        unit: kernel.unit.as_deref(),
        target: kernel.target_name(),
        assembler: kernel.assembler(),
        verdict: kernel.verdict().name(),
        reason: kernel.unknown_reason(),
        place: kernel.unknown_place().map(|place| label_entry(kernel, place, UNKNOWN_LABEL)),
        identity: kernel.unknown_reason().map(|_| kernel.identity(None).into()),
        assumptions: kernel.assumptions(),
        findings: kernel.findings().iter().map(|finding| finding_entry(kernel, finding)).collect(),
    }
}

fn finding_entry<'a>(kernel: &'a KernelReview, finding: &'a Finding) -> FindingEntry<'a> {
    let labels =
        kernel.labelled(finding).map(|(instruction, text)| label_entry(kernel, instruction, text));
    FindingEntry {
        rule: finding.rule().name(),
        level: finding.level().name(),
        identity: kernel.identity(Some(finding)).into(),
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
    let frames = Frames::of(kernel, instruction);
    let (file, line) = frames.lead().map(|it| (it.file.display().to_string(), it.line)).unzip();
    let frame = |Frame { place, is_library }: &Frame| json!({ "file": place.file.to_string_lossy(), "line": place.line, "library": is_library });
    LabelEntry {
        address: instruction.address(),
        instruction: instruction.text(),
        message,
        file,
        line,
        frames: frames.0.iter().map(frame).collect(),
    }
}
