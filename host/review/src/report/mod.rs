//! Reviews in the forms that people and programs read.
//!
//! Text for a terminal has ANSI styles. Print it with `anstream`, which drops them where they are unwanted.

mod annotated;
mod findings;
mod hang;
#[cfg(feature = "__html")]
mod html;
mod json;
mod sarif;
mod side_by_side;
mod summary;

pub use crate::code::Detail;
pub use annotated::{annotated, around};
pub use findings::findings;
pub use hang::HangReport;
#[cfg(feature = "__html")]
pub use html::HtmlFile;
pub use side_by_side::side_by_side;

use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use warplock_sass::{Mark, Verdict};

use crate::{Review, code::Row, names::printable};

/// All that a check has to say. Every form of it has the reviews, and the inputs that have none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report<'a> {
    /// One for each input that was checked.
    pub reviews: &'a [Review],
    /// The other inputs.
    pub omissions: &'a [Omission],
    /// Whether the reviews were compared with a baseline.
    pub has_baseline: bool,
}

/// An input that was not checked.
#[derive(Debug)]
pub struct Omission {
    /// `None` where the whole check failed.
    pub input: Option<PathBuf>,
    /// The cause and the remedy.
    pub reason: String,
    /// Whether it failed. Otherwise it was skipped, as a file with no kernels is.
    pub has_failed: bool,
}

impl Omission {
    fn outcome(&self) -> &'static str {
        if self.has_failed { "failed" } else { "skipped" }
    }
}

impl Report<'_> {
    /// The findings and a summary, for a terminal.
    pub fn text(self) -> String {
        findings(self.reviews) + &summary::summary(self)
    }
}

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Clean => AnsiColor::Green.on_default(),
        Verdict::Warning | Verdict::Unknown => AnsiColor::Yellow.on_default(),
        Verdict::Error => AnsiColor::Red.on_default().bold(),
    }
}

/// Its marks, and the warps that run it.
fn paint_notes(row: &Row) -> String {
    let style = |mark| match mark {
        Mark::SpinLoop | Mark::Acquire | Mark::MbarrierWait => AnsiColor::Magenta.on_default(),
        Mark::Reconvergence => AnsiColor::Yellow.on_default(),
        Mark::Release | Mark::MbarrierSignal => AnsiColor::Green.on_default(),
        Mark::Fence | Mark::Yield => AnsiColor::Cyan.on_default(),
        _ => PLAIN,
    };
    let marks = row.marks.iter().map(|&mark| paint(style(mark), mark));
    marks.chain(row.role.iter().map(|role| paint(DIM, role))).join(", ")
}

/// `text` in a style, on one line.
fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{}{style:#}", one_line(text))
}

/// What came from a file is not to drive the terminal.
fn one_line(text: impl std::fmt::Display) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// A table of aligned columns with no lines.
fn columns() -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table
}
