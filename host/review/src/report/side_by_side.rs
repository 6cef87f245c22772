//! Two builds of a kernel, line against line.

use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use itertools::{EitherOrBoth, Itertools};
use similar::{Algorithm, DiffTag};

use super::{BOLD, PLAIN, columns, paint, paint_notes, style_of};
use crate::{
    KernelReview,
    code::{Detail, Row},
    names::shortened,
};

/// Past this, two long listings get a coarser diff.
const PATIENCE: Duration = Duration::from_secs(5);

/// A diff of two kernels, each under its heading. `<`, `>` and `|` mark the lines that differ.
pub fn side_by_side(sides: [(&str, &KernelReview); 2], detail: Detail) -> String {
    let mut table = columns();
    let mut add_heading =
        |[left, right]: [String; 2]| _ = table.add_row([left, String::new(), right]);
    add_heading(sides.map(|(heading, _)| paint(BOLD, heading)));
    add_heading(sides.map(|(_, kernel)| {
        paint(BOLD, format!("{} on {}", shortened(&kernel.title()), kernel.target_name()))
    }));
    add_heading(sides.map(|(_, kernel)| paint(style_of(kernel.verdict()), kernel.outcome())));

    let [left, right] = sides.map(|(_, kernel)| kernel.rows(detail));
    let [old, new] = [&left, &right].map(|rows| rows.iter().map(|row| &row.text).collect_vec());
    let deadline = Some(Instant::now() + PATIENCE);
    for change in similar::capture_diff_slices_deadline(Algorithm::Patience, &old, &new, deadline) {
        let (tag, old, new) = change.as_tag_tuple();
        for pair in left[old].iter().zip_longest(&right[new]) {
            let (sign, [removed, added]) = match (tag, &pair) {
                (DiffTag::Equal, _) => ("", [PLAIN; 2]),
                (_, pair) => {
                    (sign(pair), [AnsiColor::Red.on_default(), AnsiColor::Green.on_default()])
                }
            };
            let (left, right) = pair.left_and_right();
            table.add_row([cell(left, removed), sign.to_owned(), cell(right, added)]);
        }
    }
    table.trim_fmt() + "\n\n"
}

fn sign<T>(pair: &EitherOrBoth<T>) -> &'static str {
    match pair {
        EitherOrBoth::Left(_) => "<",
        EitherOrBoth::Right(_) => ">",
        EitherOrBoth::Both(..) => "|",
    }
}

fn cell(row: Option<&Row>, style: Style) -> String {
    match row {
        None => String::new(),
        Some(row) if row.marks.is_empty() && row.role.is_none() => paint(style, &row.text),
        Some(row) => format!("{}  ({})", paint(style, &row.text), paint_notes(row)),
    }
}
