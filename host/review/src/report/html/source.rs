//! A kernel's source lines, and the classes that tie its PTX and SASS to them.

use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use maud::{Markup, html};
use warplock_sass::Mark;

use super::{MAX_LINES, class_of, listing::pane};
use crate::{
    code::Row,
    review::gather,
    sources::{Place, Sources},
};

/// The lines shown on each side of one that has code.
const CONTEXT: u32 = 6;
/// Generated source can have a whole file on one line.
const MAX_COLUMNS: usize = 300;

/// The lines that became code, each with the marks of its instructions.
pub(super) struct Lines<'a>(IndexMap<&'a Place, Vec<Mark>>);

/// For each line's class: its colour, and that pointing at it in one pane lights it in all.
pub(super) fn link_styles() -> String {
    // The golden angle keeps the hues of neighbours apart.
    let rules = |line| {
        format!(
            ".l{line}{{--hue:{hue}}}\
             .kernel:has(.l{line}:hover) .l{line}{{--light:var(--hovered)}}\
             .kernel:has(.l{line}:focus) .l{line}{{--light:var(--chosen);--seek:seek}}\n",
            hue = line * 137 % 360
        )
    };
    (0..MAX_LINES).map(rules).collect()
}

impl<'a> Lines<'a> {
    /// Where there are too many, lines with marks are kept first.
    pub(super) fn of(rows: impl Iterator<Item = &'a Row>) -> Self {
        let mut lines = IndexMap::<_, Vec<_>>::new();
        for row in rows {
            let Some(place) = row.place.as_ref().filter(|place| place.line > 0) else { continue };
            let marks =
                row.marks.iter().filter(|mark| matches!(mark, Mark::Acquire | Mark::Release));
            lines.entry(place).or_default().extend(marks);
        }
        lines.sort_by_cached_key(|_, marks| marks.is_empty());
        lines.truncate(MAX_LINES);
        Self(lines)
    }

    /// The class that a line shares with its code.
    pub(super) fn class(&self, place: &Place) -> Option<String> {
        self.0.get_index_of(place).map(|index| format!("line l{index}"))
    }

    pub(super) fn pane(&self, sources: &Sources<'_>) -> Markup {
        let files = gather(self.0.keys().map(|place| (place.file.as_path(), place.line)));
        html! {
            @if !files.is_empty() {
                (pane("source", "Source", "choose a line to find its code", &html! {
                    @for (file, lines) in files { (self.file(file, &lines, sources)) }
                }))
            }
        }
    }

    fn file(&self, file: &Path, lines: &[u32], sources: &Sources<'_>) -> Markup {
        let text = sources.file(file);
        let text = text.as_deref().map(|text| text.lines().collect_vec()).unwrap_or_default();
        let around =
            |&line: &u32| line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT);
        let context = lines.iter().flat_map(around).filter(|&line| line as usize <= text.len());
        let shown = context.chain(lines.iter().copied()).sorted().dedup().collect_vec();
        html! {
            h4 { (file.display()) @if text.is_empty() { " (not found)" } }
            @for (index, run) in shown.chunk_by(|a, b| b - a == 1).enumerate() {
                @if index > 0 { hr; }
                @for &line in run {
                    @let code = text.get(line as usize - 1).copied().unwrap_or_default();
                    (self.line(&Place { file: file.to_owned(), line }, code))
                }
            }
        }
    }

    fn line(&self, place: &Place, code: &str) -> Markup {
        let class = self.class(place).map(|class| class + " first");
        let marks = self.0.get(place).into_iter().flatten().sorted().dedup();
        html! {
            div class=[&class] tabindex=[class.as_ref().map(|_| 0)] {
                i { (place.line) }
                (code[..code.floor_char_boundary(MAX_COLUMNS)])
                @for &mark in marks { em .(class_of(mark)) { (mark) } }
            }
        }
    }
}
