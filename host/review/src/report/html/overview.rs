//! The kernel-by-target table.

use std::collections::BTreeSet;

use itertools::Itertools;
use maud::{Markup, html};
use warplock_sass::Finding;
use warplock_toolchain::Target;

use super::Entry;
use crate::{
    Review,
    report::{Omission, Report, summary::summary},
    review::gather,
};

pub(super) fn overview(report: Report<'_>, entries: &[Entry<'_>], left_out: usize) -> Markup {
    let Report { reviews, omissions, .. } = report;
    let built = entries.iter().flat_map(|entry| &entry.cells).map(|cell| cell.kernel.target);
    let refused = reviews.iter().flat_map(Review::unchecked).map(|(target, _)| Some(*target));
    let targets: BTreeSet<_> = built.chain(refused).collect();
    let by_file = entries.chunk_by(|a, b| std::ptr::eq(a.review, b.review));

    html! {
        main {
            h1 { "warplock" }
            p #summary { (anstream::adapter::strip_str(&summary(report))) }
            @for failure in omissions.iter().filter(|it| it.has_failed) { (omission(failure)) }
            @if left_out > 0 {
                p .note { "The " (entries.len()) " kernels with the worst verdicts are listed, and " (left_out) " are not. " (pick_one()) }
            }
            table {
                thead {
                    tr {
                        th { "File" } th { "Kernel" }
                        @for &target in &targets { (heading(target)) }
                        th { "Rules" }
                    }
                }
                @for entries in by_file {
                    tbody {
                        @for (index, entry) in entries.iter().enumerate() {
                            tr {
                                @if index == 0 { th .file rowspan=(entries.len()) { (file_name(entry.review)) } }
                                (row(entry, &targets))
                            }
                        }
                    }
                }
            }
            @for review in reviews { (unsupported(review)) }
            @for skipped in omissions.iter().filter(|it| !it.has_failed) { (omission(skipped)) }
            p .note { "Choose a verdict to see its code. On a legacy target, the lanes of a warp reconverge as they did before Volta." }
        }
    }
}

/// How to see what a limit kept off the page.
pub(super) fn pick_one() -> Markup {
    html! { "Make a page of one kernel with " code { "warplock check --kernel" } "." }
}

fn omission(omission: &Omission) -> Markup {
    html! {
        p .omission.error[omission.has_failed] {
            b { (omission.outcome()) } " "
            @if let Some(input) = &omission.input { code { (input.display()) } ": " }
            (omission.reason)
        }
    }
}

fn unsupported(review: &Review) -> Markup {
    html! {
        @for (reason, targets) in gather(review.unchecked().map(|(target, reason)| (reason, target))) {
            p .unsupported { (file_name(review)) " is unsupported on " (targets.iter().join(", ")) ": " (reason) }
        }
    }
}

fn file_name(review: &Review) -> Markup {
    let name = review.file.file_name().unwrap_or_default();
    html! { span title=(review.file.display()) { (name.display()) } }
}

fn heading(target: Option<Target>) -> Markup {
    let Some(target) = target else { return html! { th .target { "unknown" } } };
    html! {
        th .target title=(target) {
            (target.sass())
            small { "PTX " (target.ptx().number()) @if target.is_legacy() { ", legacy" } }
        }
    }
}

fn row(entry: &Entry<'_>, targets: &BTreeSet<Option<Target>>) -> Markup {
    let findings = entry.cells.iter().flat_map(|cell| cell.kernel.findings());
    html! {
        th .name scope="row" { (entry.review.title_of(entry.cells[0].kernel)) }
        @for &target in targets { td { (verdict(entry, target)) } }
        td .rules { (findings.map(Finding::rule).sorted().dedup().join(", ")) }
    }
}

fn verdict(entry: &Entry<'_>, target: Option<Target>) -> Markup {
    let cells = entry.cells.iter().filter(|cell| cell.kernel.target == target);
    let refusal = entry.review.unchecked().find(|(refuser, _)| Some(*refuser) == target);
    html! {
        @if let Some(cell) = cells.max_by_key(|cell| cell.kernel.verdict()) {
            a .verdict.(cell.kernel.verdict()) href={ "#" (cell.id) } title=(cell.kernel.outcome()) { (cell.kernel.verdict()) }
        } @else if let Some((_, reason)) = refusal {
            span .verdict title=(reason) { "unsupported" }
        }
    }
}
