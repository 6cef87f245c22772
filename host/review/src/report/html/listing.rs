//! The PTX and the SASS, in runs that each come from one source line.

use std::collections::HashSet;

use itertools::Itertools;
use maud::{Markup, html};
use warplock_sass::Block;

use super::{
    MAX_LISTING,
    cell::{Cell, Skeleton},
    source::{Lines, Site},
    window,
};
use crate::code::Row;

/// A column of the view, which scrolls by itself.
pub(super) fn pane(class: &str, title: &str, note: &str, content: &Markup) -> Markup {
    html! {
        div .pane.(class) {
            h3 { (title) " " small { (note) } }
            div .scroll { div .content { (content) } }
        }
    }
}

/// Where it is too long, the part around the code of the SASS row `focus`.
pub(super) fn ptx(rows: &[Row], focus: Option<&Row>, lines: &Lines<'_>) -> Markup {
    let focus =
        focus.and_then(|focus| rows.iter().position(|row| Site::of(row) == Site::of(focus)));
    let shown = rows[window(rows.len(), focus.unwrap_or(0), MAX_LISTING)].iter();
    let note = match rows.len() {
        0 => return html! {},
        1..=MAX_LISTING => String::new(),
        all => format!("{MAX_LISTING} lines of {all}"),
    };
    pane("ptx", "PTX", &note, &runs(shown.map(|row| (row, html! { (row.text) "\n" })), lines))
}

pub(super) fn sass(
    cell: &Cell<'_>,
    rows: &[Row],
    skeleton: &Skeleton,
    blocks: &[Block],
    lines: &Lines<'_>,
) -> Markup {
    // A label has the index of the instruction after it.
    let mut count = 0;
    let indexed = rows.iter().map(|row| {
        let index = count;
        count += usize::from(row.address.is_some());
        (index, row)
    });
    let shown = indexed.filter(|(index, _)| cell.shown.contains(index));
    let starts: HashSet<_> = blocks.iter().map(|block| block.instructions.start).collect();
    let draw = |(index, row)| {
        let matters = skeleton.contains_key(&index);
        (row, instruction(cell, index, row, matters, starts.contains(&index)))
    };
    let content = runs(shown.map(draw), lines);

    let mut note = cell.kernel.assembler().to_owned();
    if cell.shown.len() < count {
        note += &format!("; {} instructions of {count}", cell.shown.len());
    }
    pane("sass", "SASS", &note, &content)
}

/// Arithmetic is bare text, which keeps the page small.
fn instruction(
    cell: &Cell<'_>,
    index: usize,
    row: &Row,
    matters: bool,
    starts_block: bool,
) -> Markup {
    let Some(address) = row.address else { return html! { (row.text) "\n" } };
    let text = format!("{address:04x}{}", row.text);
    if !matters && row.marks.is_empty() {
        return html! { @if starts_block { p .plain #(cell.anchor(index)) { (text) } } @else { (text) "\n" } };
    }
    let caption = cell.caption(index);
    html! {
        p .(cell.class(index)).focus[index == cell.focus] #(cell.anchor(index)) {
            @for (finding, label) in cell.labels_on(index) {
                span .(format!("f{finding}")) #(cell.label_anchor(finding, label)) {}
            }
            (text)
            @if !caption.is_empty() { em .telling[cell.is_telling(index)] { (caption) } }
        }
    }
}

fn runs<'a>(rows: impl Iterator<Item = (&'a Row, Markup)>, lines: &Lines<'a>) -> Markup {
    let mut seen = HashSet::new();
    let runs = rows.chunk_by(|(row, _)| Site::of(row));
    html! {
        @for (site, run) in &runs {
            @let class = site.and_then(|site| lines.class(site));
            @let class = class.map(|class| if seen.insert(site) { class + " first" } else { class });
            div class=[&class] tabindex=[class.as_ref().map(|_| -1)] {
                @for (_, row) in run { (row) }
            }
        }
    }
}
