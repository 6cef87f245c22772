//! SARIF 2.1.0, which code-scanning services read.

use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use warplock_sass::{Instruction, Rule};

use super::{
    Omission, Report,
    findings::{Occurrence, distinct_findings, labelled, whereabouts},
};
use crate::{KernelReview, Review, review::gather, sources::Place};

impl Report<'_> {
    /// Each finding once as a result, and what could not be analysed or read as notifications.
    pub fn sarif(self) -> String {
        format!("{:#}\n", log(self))
    }
}

fn log(Report { reviews, omissions }: Report<'_>) -> Value {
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
        findings.iter().map(move |occurrences| result(review, parent, occurrences))
    });
    let notifications = by_kernel().flat_map(|(review, kernels)| {
        let unknown = gather(kernels.iter().filter_map(|kernel| Some((kernel.unknown_reason()?, kernel))));
        unknown.into_iter().map(move |(reason, kernels)| {
            json!({ "level": "warning", "message": { "text": format!("unknown {}: {reason}", whereabouts(review, &kernels)) } })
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
    let mut locations = labelled(kernel, finding)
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
        "properties": { "targets": kernels.iter().map(|kernel| kernel.target_name()).unique().collect_vec() },
    })
}

fn location(
    review: &Review,
    kernel: &KernelReview,
    parent: usize,
    instruction: &Instruction,
    text: &str,
) -> Value {
    let place = Place::of(kernel, instruction).filter(|place| place.line > 0);
    let (file, line) = place.as_ref().map_or((&review.file, 1), |place| (&place.file, place.line));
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
