//! What is said of one kernel on one target, above its code.

use itertools::Itertools;
use maud::{Markup, html};
use warplock_sass::{Finding, Label, Verdict};

use super::cell::Cell;
use crate::{KernelReview, frames::Frames, sources::Place};

const DECISIVE: [&str; 5] = ["YIELD", "NANOSLEEP", "BSYNC", "SYNC", "WARPSYNC"];

/// For each of the first `count` findings: that the address of one of its labels lights it and scrolls to it.
pub(super) fn link_styles(count: usize) -> String {
    let rules = |finding| {
        format!(
            ".cell:has(.f{finding}:target) .f{finding}:not(a){{--ring:var(--blue);--find:find}}\n"
        )
    };
    (0..count).map(rules).collect()
}

/// A link to each finding, since not all may be above the edge.
pub(super) fn index(cell: &Cell<'_>) -> Markup {
    let findings = cell.kernel.findings();
    html! {
        @if findings.len() > 1 {
            p .index {
                (findings.len()) " findings:"
                @for (index, finding) in findings.iter().enumerate() {
                    " " a .(finding.level().name()) href={ "#" (cell.label_anchor(index, 0)) } { (finding.rule()) }
                }
            }
        }
    }
}

/// `others` are the same kernel on all its targets.
pub(super) fn all(cell: &Cell<'_>, others: &[Cell<'_>]) -> Markup {
    html! {
        div .findings {
            @for (index, each) in cell.kernel.findings().iter().enumerate() { (finding(cell, index, each)) }
            @if let Some(reason) = cell.kernel.unknown_reason() {
                article .unknown { h3 { b { "unknown" } " " (reason) } }
            }
            @if cell.kernel.verdict() == Verdict::Clean {
                article .clean {
                    h3 { b { "clean" } " no rule found a fault" }
                    @if let Some(difference) = difference(cell.kernel, others) { p { (prose(&difference)) } }
                }
            }
            @for assumption in cell.kernel.assumptions() {
                article { h3 { b { "assumed" } " " (prose(assumption)) } }
            }
        }
    }
}

fn finding(cell: &Cell<'_>, index: usize, finding: &Finding) -> Markup {
    html! {
        article .(finding.level().name()).(format!("f{index}")) {
            h3 {
                a href={ "#" (cell.label_anchor(index, 0)) } title=(finding.rule().summary()) {
                    b { (finding.level().name()) "[" (finding.rule()) "]" }
                }
                " " (prose(finding.message()))
                @if cell.kernel.is_accepted(Some(finding)) { " " small { "(accepted by the baseline)" } }
            }
            p .labels {
                @for (number, each) in finding.labels().iter().enumerate() { (label(cell, index, number, each)) }
            }
            @for note in finding.notes() { p { (prose(note)) } }
            p { b { "Remedy:" } " " (prose(finding.remedy())) }
        }
    }
}

/// Its address leads to its instruction, or to itself if that is not on the page.
fn label(cell: &Cell<'_>, finding: usize, number: usize, label: &Label) -> Markup {
    let anchor = cell.label_anchor(finding, number);
    let frames = cell.kernel.cited.get(&label.instruction()).map(|it| Frames::of(cell.kernel, it));
    let short =
        |it: &Place| format!("{}:{}", it.file.file_name().unwrap_or_default().display(), it.line);
    let chain = frames.map(|frames| frames.folded(short)).unwrap_or_default();
    html! {
        a .(cell.class(label.instruction())) href={ "#" (anchor) } {
            code { (format!("{:04x}", label.address())) } " " (label.text())
            @if !chain.is_empty() { " " small { (chain.join(", inlined at ")) } }
            @if !cell.shown.contains(&label.instruction()) { span .(format!("f{finding}")) #(anchor) {} }
        }
    }
}

/// How a clean kernel's skeleton differs from that of the nearest target with a finding.
fn difference(clean: &KernelReview, others: &[Cell<'_>]) -> Option<String> {
    let gpu = |kernel: &KernelReview| kernel.target.map_or(0, |it| it.sass().number());
    let faulty = others.iter().map(|cell| cell.kernel).filter(|it| !it.findings().is_empty());
    let faulty = faulty.min_by_key(|&it| gpu(it).abs_diff(gpu(clean)))?;
    let [ours, theirs] = [mnemonics(clean)?, mnemonics(faulty)?].map(|it| it.into_iter().counts());
    // Whether lanes yield and where they reconverge is what decides a deadlock.
    let rank = |name: &str| DECISIVE.iter().position(|&it| it == name).unwrap_or(DECISIVE.len());
    let all = ours.keys().chain(theirs.keys()).sorted_by_key(|&name| (rank(name), name)).dedup();
    let changes = all.filter_map(|name| {
        let [ours, theirs] = [&ours, &theirs].map(|counts| counts.get(name).copied().unwrap_or(0));
        let way = if ours > theirs { "more" } else { "fewer" };
        (ours != theirs).then(|| format!("{} {way} `{name}`", ours.abs_diff(theirs)))
    });
    let changes = match changes.collect_vec() {
        none if none.is_empty() => "the same instructions".to_owned(),
        some => some.join(", "),
    };
    Some(format!(
        "Beside {}, which is {}, its skeleton has {changes}.",
        faulty.target_name(),
        faulty.outcome()
    ))
}

fn mnemonics(kernel: &KernelReview) -> Option<Vec<String>> {
    let skeleton = kernel.sass()?.skeleton();
    let instructions = skeleton.lines().iter().filter(|line| line.instruction.is_some());
    let words =
        instructions.filter_map(|line| line.text.split(' ').find(|it| !it.starts_with('@')));
    Some(words.filter_map(|word| word.split('.').next()).map(str::to_owned).collect())
}

/// A sentence with what is in backticks set as code.
fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
