//! The verdicts at a glance.

use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};
use warplock_toolchain::Target;

use super::outcome::Outcome;

/// A row for each kernel, a column for each target, and the rules that fired.
pub(super) fn of(outcomes: &[Outcome]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    let mut add_row = |first: &str, cell: &dyn Fn(&Target) -> String, last: &str| {
        let cells = Target::MATRIX.iter().map(cell);
        table.add_row([first.to_owned()].into_iter().chain(cells).chain([last.to_owned()]));
    };
    add_row("PTX", &|target| target.ptx().to_string(), "");
    add_row("GPU", &|target| target.sass().to_string(), "rules");
    for row in outcomes.iter().flat_map(|outcome| &outcome.rows) {
        let verdict =
            |target: &Target| paint(row.verdicts.get(target).map_or("unsupported", String::as_str));
        add_row(&row.name, &verdict, &row.rules);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 1));
    }
    table.trim_fmt()
}

fn paint(verdict: &str) -> String {
    let style = match verdict {
        "clean" => AnsiColor::Green.on_default(),
        "error" => AnsiColor::Red.on_default().bold(),
        "unsupported" => Style::new().dimmed(),
        _ => AnsiColor::Yellow.on_default(),
    };
    format!("{style}{verdict}{style:#}")
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn the_readme_shows_real_rows() {
        let readme = std::fs::read_to_string(crate::root().join("README.md")).unwrap();
        let shown = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
        let mut sources = sass_snapshots::kernels().unwrap();
        sources.retain(|source| shown.contains(&format!("\n{} ", source.name())));

        let table =
            of(&Outcome::of_reviews(&sources, &sass_snapshots::review(&sources).unwrap()).unwrap());
        let words =
            |text: &str| text.lines().map(|line| line.split_whitespace().join(" ")).collect_vec();
        assert_eq!(words(&anstream::adapter::strip_str(&table).to_string()), words(shown));
    }
}
