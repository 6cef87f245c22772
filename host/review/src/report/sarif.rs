//! SARIF 2.1.0, which code-scanning services read.

use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use warplock_sass::{Instruction, Rule};

use super::{
    Omission, Report,
    findings::{Occurrence, distinct_findings, whereabouts},
};
use crate::{KernelReview, Review, frames::Frames, review::gather};

impl Report<'_> {
    /// Each finding once as a result, and what could not be analysed or read as notifications.
    pub fn sarif(self) -> String {
        format!("{:#}\n", log(self))
    }
}

fn log(Report { reviews, omissions, has_baseline }: Report<'_>) -> Value {
    let by_kernel = || {
        reviews.iter().flat_map(|review| review.by_kernel().map(move |kernels| (review, kernels)))
    };
    let found = by_kernel().map(|(review, kernels)| (review, distinct_findings(kernels)));
    let found = found.filter(|(_, findings)| !findings.is_empty()).collect_vec();
    // An instruction's address is relative to that of its kernel.
    let addresses = found.iter().enumerate().map(|(index, (_, findings))| {
        json!({ "index": index, "kind": "function", "name": findings[0][0].0.symbol() })
    });
    let results = found.iter().enumerate().flat_map(|(parent, (review, findings))| {
        findings.iter().map(move |occurrences| {
            let mut result = result(review, parent, occurrences);
            if has_baseline {
                compare_with_baseline(&mut result, occurrences);
            }
            result
        })
    });
    let notifications = by_kernel().flat_map(|(review, kernels)| {
        let unknown = gather(kernels.iter().filter_map(|kernel| Some((kernel.unknown_reason()?, kernel))));
        unknown.into_iter().map(move |(reason, kernels)| {
            let is_accepted = kernels.iter().all(|kernel| kernel.is_accepted(None));
            json!({
                "level": if is_accepted { "note" } else { "warning" },
                "message": { "text": format!("unknown {}: {reason}", whereabouts(review, &kernels)) },
                "properties": { "fingerprint": kernels[0].identity(None).fingerprint },
            })
        })
    });
    let unchecked = reviews.iter().flat_map(|review| {
        review.unchecked().map(|(target, reason)| {
            let text = format!("unsupported in {}, on {target}: {reason}", review.file.display());
            json!({ "level": "note", "message": { "text": text } })
        })
    });
    let notifications = notifications.chain(unchecked).chain(omissions.iter().map(omission));
    let is_successful = omissions.iter().all(|it| !it.has_failed);
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "warplock",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Rule::ALL.iter().map(|&each| rule(each)).collect_vec(),
            } },
            "invocations": [{ "executionSuccessful": is_successful, "toolExecutionNotifications": notifications.collect_vec() }],
            "addresses": addresses.collect_vec(),
            "results": results.collect_vec(),
        }],
    })
}

fn omission(omission: &Omission) -> Value {
    let input = omission.input.iter();
    let locations =
        input.map(|it| json!({ "physicalLocation": { "artifactLocation": { "uri": uri(it) } } }));
    json!({
        "level": if omission.has_failed { "error" } else { "note" },
        "message": { "text": format!("{}: {}", omission.outcome(), omission.reason) },
        "locations": locations.collect_vec(),
    })
}

fn rule(rule: Rule) -> Value {
    json!({
        "id": rule.name(),
        "shortDescription": { "text": rule.summary() },
        "fullDescription": { "text": rule.summary() },
        "help": { "text": rule.explanation(), "markdown": rule.explanation() },
        "defaultConfiguration": { "level": rule.level().name() },
    })
}

fn result(review: &Review, parent: usize, occurrences: &[Occurrence<'_>]) -> Value {
    let (kernel, finding) = occurrences[0];
    let kernels = occurrences.iter().map(|(kernel, _)| *kernel).collect_vec();
    let mut locations = kernel
        .labelled(finding)
        .map(|(instruction, text)| location(review, kernel, parent, instruction, text));
    let first = locations.next();
    let related = locations.unique().enumerate().map(|(id, mut location)| {
        location["id"] = id.into();
        location
    });
    let notes = finding.notes().iter().map(|note| format!("; {note}")).join("");
    json!({
        "ruleId": finding.rule().name(),
        "level": finding.level().name(),
        "message": { "text": format!("{}, {}{notes}. Remedy: {}", finding.message(), whereabouts(review, &kernels), finding.remedy()) },
        "locations": first.as_slice(),
        "relatedLocations": related.collect_vec(),
        "stacks": kernel.labelled(finding).filter_map(|(it, text)| stack(kernel, it, text)).unique().collect_vec(),
        "partialFingerprints": { "warplock/v1": kernel.identity(Some(finding)).fingerprint },
        "properties": { "targets": kernels.iter().map(|kernel| kernel.target_name()).unique().collect_vec() },
    })
}

/// A finding is new if the baseline lacks it on any of its targets.
fn compare_with_baseline(result: &mut Value, occurrences: &[Occurrence<'_>]) {
    let reasons = occurrences
        .iter()
        .map(|(kernel, finding)| kernel.identity(Some(finding)).accepted.as_ref());
    let reasons: Option<Vec<_>> = reasons.collect();
    result["baselineState"] = json!(if reasons.is_some() { "unchanged" } else { "new" });
    let suppression = reasons.map(|it| json!({ "kind": "external", "justification": it[0] }));
    result["suppressions"] = json!(suppression.as_slice());
}

/// The inlined calls that lead to a label, if there are any.
fn stack(kernel: &KernelReview, instruction: &Instruction, text: &str) -> Option<Value> {
    let frames = Frames::of(kernel, instruction).0.into_iter().map(|frame| {
        let (uri, line) = (uri(&frame.place.file), frame.place.line);
        let physical =
            json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": line } });
        json!({ "location": { "physicalLocation": physical } })
    });
    (frames.len() > 1)
        .then(|| json!({ "message": { "text": text }, "frames": frames.collect_vec() }))
}

fn location(
    review: &Review,
    kernel: &KernelReview,
    parent: usize,
    instruction: &Instruction,
    text: &str,
) -> Value {
    let frames = Frames::of(kernel, instruction);
    let (file, line) = frames.lead().map_or((&review.file, 1), |place| (&place.file, place.line));
    let physical = json!({
        "artifactLocation": { "uri": uri(file) },
        // GitHub refuses a result that has none, even in a binary.
        "region": { "startLine": line },
        "address": { "relativeAddress": instruction.address(), "parentIndex": parent },
    });
    json!({
        "physicalLocation": physical,
        "logicalLocations": [{ "name": kernel.name(), "decoratedName": kernel.symbol(), "kind": "function" }],
        "message": { "text": text },
    })
}

fn uri(path: &Path) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let path = without_dots(path);
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_encoded_bytes(), RESERVED))
}

/// The standard forbids `..`. A path that leaves the current folder becomes absolute.
fn without_dots(path: &Path) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    let mut plain = PathBuf::new();
    for component in here.join(path).components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            component => plain.push(component),
        }
    }
    plain.strip_prefix(&here).ok().filter(|_| path.is_relative()).unwrap_or(&plain).to_owned()
}
