//! SARIF 2.1.0, which code-scanning services read.

use std::path::Path;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use warplock_sass::{Instruction, Rule};

use super::findings::{Occurrence, distinct_findings, labelled, whereabouts};
use crate::{KernelReview, Review, review::gather, sources::Place};

/// Each finding once as a result, and each kernel that could not be analysed as a notification.
pub fn sarif(reviews: &[Review]) -> String {
    let by_kernel = || {
        reviews.iter().flat_map(|review| review.by_kernel().map(move |kernels| (review, kernels)))
    };
    let results = by_kernel().flat_map(|(review, kernels)| {
        distinct_findings(kernels).into_iter().map(move |occurrences| result(review, &occurrences))
    });
    let notifications = by_kernel().flat_map(|(review, kernels)| {
        let unknown = gather(kernels.iter().filter_map(|kernel| Some((kernel.unknown_reason()?, kernel))));
        unknown.into_iter().map(move |(reason, kernels)| {
            json!({ "level": "warning", "message": { "text": format!("unknown {}: {reason}", whereabouts(review, &kernels)) } })
        })
    });
    let log = json!({
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "warplock",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Rule::ALL.iter().map(|&each| rule(each)).collect_vec(),
            } },
            "invocations": [{ "executionSuccessful": true, "toolExecutionNotifications": notifications.collect_vec() }],
            "results": results.collect_vec(),
        }],
    });
    format!("{log:#}\n")
}

fn rule(rule: Rule) -> Value {
    json!({
        "id": rule.name(),
        "shortDescription": { "text": rule.summary() },
        "help": { "text": rule.explanation(), "markdown": rule.explanation() },
        "defaultConfiguration": { "level": rule.level().name() },
    })
}

fn result(review: &Review, occurrences: &[Occurrence<'_>]) -> Value {
    let (kernel, finding) = occurrences[0];
    let kernels = occurrences.iter().map(|(kernel, _)| *kernel).collect_vec();
    let mut locations = labelled(kernel, finding)
        .map(|(instruction, text)| location(review, kernel, instruction, text));
    let notes = finding.notes().iter().map(|note| format!("; {note}")).join("");
    json!({
        "ruleId": finding.rule().name(),
        "level": finding.level().name(),
        "message": { "text": format!("{}, {}{notes}. Remedy: {}", finding.message(), whereabouts(review, &kernels), finding.remedy()) },
        "locations": locations.next().into_iter().collect_vec(),
        "relatedLocations": locations.unique().collect_vec(),
        "properties": { "targets": kernels.iter().map(|kernel| kernel.target_name()).unique().collect_vec() },
    })
}

fn location(
    review: &Review,
    kernel: &KernelReview,
    instruction: &Instruction,
    text: &str,
) -> Value {
    let place = Place::of(kernel, instruction).filter(|place| place.line > 0);
    let mut physical = json!({
        "artifactLocation": { "uri": uri(place.as_ref().map_or(&review.file, |place| &place.file)) },
        "address": { "relativeAddress": instruction.address() },
    });
    if let Some(place) = place {
        physical["region"] = json!({ "startLine": place.line });
    }
    json!({
        "physicalLocation": physical,
        "logicalLocations": [{ "name": kernel.name(), "decoratedName": kernel.symbol(), "kind": "function" }],
        "message": { "text": text },
    })
}

fn uri(path: &Path) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_encoded_bytes(), RESERVED))
}
