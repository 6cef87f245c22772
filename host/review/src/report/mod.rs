//! Reviews in the forms that people and programs read.
//!
//! Text for a terminal has ANSI styles. Print it with `anstream`, which drops them where they are unwanted.

mod annotated;
mod findings;
mod json;
mod sarif;
mod table;

pub use annotated::{Detail, annotated};
pub use findings::findings;
pub use json::json;
pub use sarif::sarif;
pub use table::{summary, table};

use anstyle::{AnsiColor, Style};
use warplock_sass::Verdict;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Clean => AnsiColor::Green.on_default(),
        Verdict::Warning | Verdict::Unknown => AnsiColor::Yellow.on_default(),
        Verdict::Error => AnsiColor::Red.on_default().bold(),
    }
}

/// `text` in a style. Control characters are replaced, so that a name in a file cannot drive the terminal.
fn paint(style: Style, text: impl ToString) -> String {
    format!("{style}{}{style:#}", text.to_string().replace(char::is_control, " "))
}

/// A table of aligned columns with no lines.
fn columns() -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table
}
