//! A changed snapshot on the screen.

use anstream::println;
use anstyle::{AnsiColor, Style};
use sass_snapshots::Change;
use similar::{ChangeTag, TextDiff};

pub(super) fn show(Change { name, reviewed, current }: &Change) {
    let bold = Style::new().bold();
    let Some(current) = current else { return println!("{bold}orphaned: {name}.snap{bold:#}\n") };
    println!(
        "{bold}{}: {name}.snap{bold:#}",
        if reviewed.is_some() { "changed" } else { "missing" }
    );

    let diff = TextDiff::from_lines(reviewed.as_deref().unwrap_or_default(), current);
    for hunk in diff.unified_diff().iter_hunks() {
        // The heading above a hunk says which targets it is about.
        let start =
            hunk.iter_changes().take_while(|change| change.tag() == ChangeTag::Equal).last();
        let above = current
            .lines()
            .take(start.and_then(|change| change.new_index()).map_or(0, |index| index + 1));
        let heading = above.filter(|line| line.starts_with("## ")).last().unwrap_or_default();
        println!("{bold}@@ {}{bold:#}", heading.trim_start_matches("## "));
        for change in hunk.iter_changes() {
            let style = match change.tag() {
                ChangeTag::Delete => AnsiColor::Red.on_default(),
                ChangeTag::Insert => AnsiColor::Green.on_default(),
                ChangeTag::Equal => Style::new(),
            };
            println!("{style}{}{}{style:#}", change.tag(), change.value().trim_end());
        }
    }
    println!();
}
