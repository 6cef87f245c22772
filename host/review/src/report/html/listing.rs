//! The PTX and the SASS, in runs that each come from one source line.

use std::collections::HashSet;

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    MAX_LISTING,
    cell::{Cell, Skeleton},
    source::Lines,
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

pub(super) fn ptx(rows: &[Row], lines: &Lines<'_>) -> Markup {
    let shown = rows.iter().take(MAX_LISTING).map(|row| (row, html! { (row.text) "\n" }));
    let note = match rows.len() {
        0 => return html! {},
        1..=MAX_LISTING => String::new(),
        all => format!("the first {MAX_LISTING} lines of {all}"),
    };
    pane("ptx", "PTX", &note, &runs(shown, lines))
}

pub(super) fn sass(
    cell: &Cell<'_>,
    rows: &[Row],
    skeleton: &Skeleton,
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
    let content =
        runs(shown.map(|(index, row)| (row, instruction(cell, index, row, skeleton))), lines);

    let mut note = cell.kernel.assembler().to_owned();
    if cell.shown.len() < count {
        note += &format!("; {} instructions of {count}", cell.shown.len());
    }
    pane("sass", "SASS", &note, &content)
}

/// Arithmetic is bare text, which keeps the page small.
fn instruction(cell: &Cell<'_>, index: usize, row: &Row, skeleton: &Skeleton) -> Markup {
    let Some(address) = row.address else { return html! { (row.text) "\n" } };
    let text = format!("{address:04x}{}", row.text);
    if !skeleton.contains_key(&index) && row.marks.is_empty() {
        return html! { (text) "\n" };
    }
    let caption = cell.caption(index);
    html! {
        p .(cell.class(index)).focus[index == cell.focus] #(cell.anchor(index)) {
            (text)
            @if !caption.is_empty() { em .telling[cell.is_telling(index)] { (caption) } }
        }
    }
}

fn runs<'a>(rows: impl Iterator<Item = (&'a Row, Markup)>, lines: &Lines<'_>) -> Markup {
    let mut seen = HashSet::new();
    let runs = rows.chunk_by(|(row, _)| row.place.as_ref());
    html! {
        @for (place, run) in &runs {
            @let class = place.and_then(|place| lines.class(place));
            @let class = class.map(|class| if seen.insert(place) { class + " first" } else { class });
            div class=[&class] tabindex=[class.as_ref().map(|_| -1)] {
                @for (_, row) in run { (row) }
            }
        }
    }
}
