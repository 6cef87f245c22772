//! The view of one kernel, which shows one target at a time.

use std::sync::Arc;

use itertools::Itertools;
use maud::{Markup, html};

use super::{Entry, cell::Cell, findings, graph, listing, overview::pick_one, source::Lines};
use crate::{
    code::{Detail, Row},
    review::gather,
    sources::Sources,
};

pub(super) fn view(entry: &Entry<'_>) -> Markup {
    let by_module = gather(entry.cells.iter().map(|cell| {
        (cell.kernel.module.as_ref().map(Arc::as_ptr), (cell, cell.rows(Detail::Full)))
    }));
    let modules = by_module.into_iter().map(|(_, cells)| (ptx_rows(&cells), cells)).collect_vec();

    let cells = || modules.iter().flat_map(|(_, cells)| cells);
    let labelled = cells()
        .flat_map(|(cell, rows)| cell.labels().filter_map(|it| row_of(rows, it.instruction())));
    let sass = cells().flat_map(|(_, rows)| rows);
    let lines = Lines::of(labelled, sass.chain(modules.iter().flat_map(|(ptx, _)| ptx)));
    let sources = Sources::of(entry.review);
    html! {
        section .kernel {
            @for (ptx, cells) in &modules {
                div .module {
                    @for (cell, sass) in cells {
                        div .cell #(cell.id) {
                            (header(entry, cell))
                            (findings::all(cell, &entry.cells))
                            (code(cell, sass, &lines))
                        }
                    }
                    @let worst = cells.iter().rev().max_by_key(|(cell, _)| cell.kernel.verdict());
                    (listing::ptx(ptx, worst.and_then(|(cell, sass)| row_of(sass, cell.focus)), &lines))
                }
            }
            (lines.pane(&sources))
        }
    }
}

fn row_of(rows: &[Row], instruction: usize) -> Option<&Row> {
    rows.iter().filter(|row| row.address.is_some()).nth(instruction)
}

/// The PTX that these cells share, if any of them shows code.
fn ptx_rows(cells: &[(&Cell<'_>, Vec<Row>)]) -> Vec<Row> {
    let with_code = cells.iter().find(|(_, sass)| !sass.is_empty());
    with_code.map(|(cell, _)| cell.rows(Detail::Ptx)).unwrap_or_default()
}

fn header(entry: &Entry<'_>, current: &Cell<'_>) -> Markup {
    html! {
        header {
            a .back href="#" { "← All kernels" }
            h2 { (current.kernel.title()) @if let Some(variant) = &entry.review.variant { " [" (variant) "]" } }
            span .file { (entry.review.file.display()) }
            nav {
                @for cell in &entry.cells {
                    @let state = (cell.id == current.id).then_some("page");
                    a .verdict.(cell.kernel.verdict()) href={ "#" (cell.id) } aria-current=[state] { (cell.kernel.target_name()) }
                }
            }
            (findings::index(current))
        }
    }
}

fn code(cell: &Cell<'_>, rows: &[Row], lines: &Lines<'_>) -> Markup {
    html! {
        @match cell.kernel.sass().filter(|_| !rows.is_empty()) {
            Some(sass) => {
                @let skeleton = cell.skeleton(sass);
                @let blocks = sass.blocks();
                (listing::sass(cell, rows, &skeleton, &blocks, lines))
                (graph::pane(cell, sass, &skeleton, &blocks))
            }
            None => p .pane.sass.note { "This kernel's code is not on the page. " (pick_one()) },
        }
    }
}
