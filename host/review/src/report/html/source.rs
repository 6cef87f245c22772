//! A kernel's source lines, and the classes that tie its PTX and SASS to them.

use std::{collections::HashSet, path::Path};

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
const HUES: u32 = 12;

/// One inlined copy of a source line.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Site<'a> {
    place: &'a Place,
    chain: &'a [Place],
}

impl<'a> Site<'a> {
    pub(super) fn of(row: &'a Row) -> Option<Self> {
        Some(Self { place: row.place.as_ref().filter(|it| it.line > 0)?, chain: &row.chain })
    }
}

/// The lines that became code.
pub(super) struct Lines<'a> {
    /// Each with the marks of its instructions.
    sites: IndexMap<Site<'a>, Vec<Mark>>,
    /// How many more there are.
    left_out: usize,
}

/// For each site's class: that pointing at it in one pane, or at its instruction's address, lights it in all.
pub(super) fn link_styles() -> String {
    // Steps of five twelfths keep the hues of neighbours apart.
    let hues = (0..HUES).map(|hue| format!(".h{hue}{{--hue:{}}}", hue * 150 % 360));
    let rules = |site| {
        format!(
            ":where(.kernel:has(.l{site} :target,.cell:target .l{site} .focus)) .l{site}{{--light:var(--addressed);--find:find}}\
             .kernel:has(.l{site}:hover) .l{site}{{--light:var(--hovered)}}\
             .kernel:has(.l{site}:focus) .l{site}{{--light:var(--chosen);--seek:seek}}\n"
        )
    };
    hues.chain((0..MAX_LINES).map(rules)).collect()
}

impl<'a> Lines<'a> {
    /// Where there are too many, those of `labelled` rows are kept first, and then those with marks.
    pub(super) fn of(
        labelled: impl Iterator<Item = &'a Row>,
        rows: impl Iterator<Item = &'a Row>,
    ) -> Self {
        let labelled: HashSet<_> = labelled.filter_map(Site::of).collect();
        let mut sites = IndexMap::<_, Vec<_>>::new();
        for (site, row) in rows.filter_map(|row| Some((Site::of(row)?, row))) {
            let marks =
                row.marks.iter().filter(|mark| matches!(mark, Mark::Acquire | Mark::Release));
            sites.entry(site).or_default().extend(marks);
        }
        sites.sort_by_cached_key(|site, marks| (!labelled.contains(site), marks.is_empty()));
        let left_out = sites.len().saturating_sub(MAX_LINES);
        sites.truncate(MAX_LINES);
        Self { sites, left_out }
    }

    /// The classes that a site's code shares with its line.
    pub(super) fn class(&self, site: Site<'a>) -> Option<String> {
        let index = self.sites.get_index_of(&site)?;
        Some(format!("line h{} l{index}", site.place.line % HUES))
    }

    pub(super) fn pane(&self, sources: &Sources<'_>) -> Markup {
        let files = gather(self.sites.keys().map(|it| (it.place.file.as_path(), it.place.line)));
        let note = match self.left_out {
            0 => "choose a line to find its code".to_owned(),
            more => format!("{MAX_LINES} lines of {}", MAX_LINES + more),
        };
        html! {
            @if !files.is_empty() {
                (pane("source", "Source", &note, &html! {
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
        let sites = || self.sites.iter().filter(|(site, _)| site.place == place);
        let classes = sites().filter_map(|(&site, _)| self.class(site)).reduce(|a, b| a + " " + &b);
        let class = classes.map(|classes| classes + " first");
        let marks = sites().flat_map(|(_, marks)| marks).sorted().dedup();
        html! {
            div class=[&class] tabindex=[class.as_ref().map(|_| 0)] {
                i { (place.line) }
                (code)
                @for &mark in marks { em .(class_of(mark)) { (mark) } }
            }
        }
    }
}
