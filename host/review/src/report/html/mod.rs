//! One page that works offline and has no script.
//!
//! The table links to a view of each cell, which the style sheet shows while it holds the page's `:target`.
//! A kernel's source is written once, its PTX once for each module, and its SASS once for each target.

mod address;
mod cell;
mod file;
mod findings;
mod graph;
mod kernel;
mod layout;
mod listing;
mod overview;
mod source;

use std::{cmp::Reverse, ops::Range};

use itertools::Itertools;
use maud::{DOCTYPE, PreEscaped, html};
use rayon::prelude::*;
use warplock_sass::Mark;

pub use file::HtmlFile;

use crate::{KernelReview, Review, names::some_of, report::Report};
use address::Addresses;
use cell::Cell;

/// The rows of the table.
const MAX_KERNELS: usize = 500;
/// The instructions of SASS on the whole page.
const MAX_INSTRUCTIONS: usize = 200_000;
/// The instructions of one kernel, in SASS or in PTX.
const MAX_LISTING: usize = 3000;
/// The blocks of one graph.
const MAX_BLOCKS: usize = 80;
/// The source lines of one kernel that are shown and linked.
const MAX_LINES: usize = 300;

/// A row of the table.
struct Entry<'a> {
    review: &'a Review,
    /// Never empty.
    cells: Vec<Cell<'a>>,
}

/// A page with the kernel-by-target table and, for each cell, the findings, the source, the PTX, the SASS
/// and the control-flow graph.
///
/// Past 500 kernels or 200,000 instructions, the page keeps those with the worst verdicts and says so.
fn html(report: Report<'_>) -> String {
    let reviews = report.reviews;
    let (entries, left_out) = choose(reviews);
    let views: Vec<_> = entries.par_iter().map(kernel::view).collect();
    let files = some_of(reviews.iter().map(|review| review.file.display()));
    let cells = entries.iter().flat_map(|entry| &entry.cells);
    let most_findings = cells.map(|cell| cell.kernel.findings().len()).max().unwrap_or(0);
    let links = source::link_styles() + &findings::link_styles(most_findings);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                (PreEscaped(file::SIGNATURE))
                meta name="viewport" content="width=device-width, minimum-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "warplock: " (files) }
                style { (PreEscaped(include_str!("style.css"))) (PreEscaped(links)) }
            }
            body {
                (overview::overview(report, &entries, left_out))
                (graph::definitions())
                @for view in views { (view) }
            }
        }
    };
    page.into_string()
}

/// The kernels that fit on the page, in their own order, and the number that do not.
fn choose(reviews: &[Review]) -> (Vec<Entry<'_>>, usize) {
    let all = reviews
        .iter()
        .flat_map(|review| review.by_kernel().map(move |kernels| (review, kernels)))
        .collect_vec();
    let worst = |&row: &usize| Reverse(all[row].1.iter().map(KernelReview::verdict).max());
    let rows = (0..all.len()).sorted_by_cached_key(worst).take(MAX_KERNELS).sorted();
    let mut addresses = Addresses::default();
    let entries = rows.map(|row| {
        let (review, kernels) = all[row];
        let cells = kernels.iter().map(|kernel| Cell::new(kernel, addresses.of(review, kernel)));
        Entry { review, cells: cells.collect() }
    });
    let mut entries = entries.collect_vec();

    let mut room = MAX_INSTRUCTIONS;
    let cells = entries.iter_mut().flat_map(|entry| &mut entry.cells);
    for cell in cells.sorted_by_key(|cell| Reverse(cell.kernel.verdict())) {
        match room.checked_sub(cell.shown.len()) {
            Some(rest) => room = rest,
            None => cell.shown = 0..0,
        }
    }
    let left_out = all.len() - entries.len();
    (entries, left_out)
}

/// At most `limit` of `0..len`, with `focus` as near the middle as it can be.
fn window(len: usize, focus: usize, limit: usize) -> Range<usize> {
    let start = focus.saturating_sub(limit / 2).min(len.saturating_sub(limit));
    start..len.min(start + limit)
}

/// The class that colours a mark.
fn class_of(mark: Mark) -> &'static str {
    match mark {
        Mark::SpinLoop | Mark::Acquire | Mark::MbarrierWait => "spin",
        Mark::Reconvergence => "park",
        Mark::Release | Mark::MbarrierSignal => "release",
        _ => "aside",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_as_full_as_it_can_be_and_holds_its_focus() {
        assert_eq!(window(3, 2, 10), 0..3);
        assert_eq!(window(100, 0, 10), 0..10);
        assert_eq!(window(100, 50, 10), 45..55);
        assert_eq!(window(100, 99, 10), 90..100);
    }
}
