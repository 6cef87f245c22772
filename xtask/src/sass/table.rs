//! The verdicts at a glance.

use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};
use warplock_toolchain::Target;

use super::outcome::{Outcome, Row};

/// The textbook lock, the same on `core`'s atomics, and the library's.
const EXAMPLES: [&str; 3] = ["spin", "core_atomic", "mutex"];
/// One GPU from old and new PTX.
const EXAMPLE_TARGETS: [&str; 2] = ["compute_52:sm_90", "sm_90"];

/// Every kernel on every target.
pub(super) fn whole(outcomes: &[Outcome]) -> String {
    table(rows(outcomes), Target::MATRIX)
}

/// Three locks on two targets, and a count of the rest.
pub(super) fn summary(outcomes: &[Outcome]) -> String {
    let has = |row: &Row, verdict| row.verdicts.values().any(|it| it == verdict);
    let errors = rows(outcomes).filter(|row| has(row, "error")).count();
    let clean = rows(outcomes).filter(|row| row.verdicts.values().all(|it| it == "clean")).count();
    format!(
        "{}\n\nOf {} kernels on {} targets, {clean} are clean wherever they build, and {errors} have an error on purpose.",
        examples(outcomes),
        rows(outcomes).count(),
        Target::MATRIX.len(),
    )
}

fn examples(outcomes: &[Outcome]) -> String {
    let shown = EXAMPLES.iter().filter_map(|name| rows(outcomes).find(|row| row.name == *name));
    table(shown, &Vec::from_iter(EXAMPLE_TARGETS.into_iter().flat_map(str::parse)))
}

fn rows(outcomes: &[Outcome]) -> impl Iterator<Item = &Row> {
    outcomes.iter().flat_map(|outcome| &outcome.rows)
}

/// A row for each kernel, a column for each target, and the rules that fired.
fn table<'a>(rows: impl Iterator<Item = &'a Row>, targets: &[Target]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    let mut add_row = |first: &str, cell: &dyn Fn(&Target) -> String, last: &str| {
        let cells = targets.iter().map(cell);
        table.add_row([first.to_owned()].into_iter().chain(cells).chain([last.to_owned()]));
    };
    add_row("PTX", &|target| target.ptx().to_string(), "");
    add_row("GPU", &|target| target.sass().to_string(), "rules");
    for row in rows {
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

        let table = examples(
            &Outcome::of_reviews(&sources, &sass_snapshots::review(&sources).unwrap()).unwrap(),
        );
        let words =
            |text: &str| text.lines().map(|line| line.split_whitespace().join(" ")).collect_vec();
        assert_eq!(words(&anstream::adapter::strip_str(&table).to_string()), words(shown));
    }
}
