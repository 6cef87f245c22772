//! `cargo xtask sass`.

use std::process::ExitCode;

use anstream::{eprint, print, println};
use anstyle::{AnsiColor, Style};
use anyhow::{Result, ensure};
use itertools::Itertools;
use sass_snapshots::{Change, Store};
use similar::{ChangeTag, TextDiff};
use warplock_review::{
    Input, Review, Reviewer,
    report::{self, Detail, HtmlFile},
};
use warplock_toolchain::{Source, Toolchain};

/// Build the kernels for every target, and show the verdicts and what has changed in the SASS
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cargo xtask sass            the verdicts, and a diff for each changed snapshot
  cargo xtask sass spin       one kernel's SASS beside its Rust lines, and why it can deadlock
  cargo xtask sass --accept   keep the changes, once you have read them")]
pub(crate) struct Args {
    /// Show the code of the kernel with this name, or else of those with this in their names
    filter: Option<String>,
    /// With a filter, show every instruction and not only the skeleton
    #[arg(long, requires = "filter")]
    full: bool,
    /// Also write a page with the verdicts, the code and its control-flow graph
    #[arg(long, value_name = "FILE")]
    html: Option<HtmlFile>,
    /// Write no snapshot; only say by the exit status whether a snapshot is changed, missing or orphaned
    #[arg(long)]
    check: bool,
    /// Store the snapshots as they are now, and remove orphans
    #[arg(long, conflicts_with = "check")]
    accept: bool,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let sources = self.choose(sass_snapshots::kernels()?)?;
        let inputs = sources.iter().cloned().map(Input::from).collect_vec();
        let reviews = Reviewer::new(Toolchain::new()?).show_progress().review_all(&inputs)?;
        self.show(&reviews);
        self.html.iter().try_for_each(|file| file.write(&reviews))?;

        let store = Store::of_repository();
        let snapshots = sass_snapshots::take(&sources, &reviews)?;
        let is_covered = |name: &str| {
            self.filter.is_none() || sources.iter().any(|source| source.name() == name)
        };
        let changes = store.changes(&snapshots, is_covered)?;
        if !self.accept {
            changes.iter().try_for_each(Change::ensure_comparable)?;
        }
        changes.iter().for_each(show_change);

        if !self.check {
            snapshots.iter().try_for_each(|snapshot| store.withdraw(&snapshot.name))?;
            let keep = if self.accept { Store::accept } else { Store::propose };
            changes.iter().try_for_each(|change| keep(&store, change))?;
        }
        Ok(self.conclude(snapshots.len(), changes.len()))
    }

    fn choose(&self, all: Vec<Source>) -> Result<Vec<Source>> {
        let Some(filter) = &self.filter else { return Ok(all) };
        let wanted = filter.replace('-', "_");
        let names = all.iter().map(Source::name).join(", ");
        let is_exact = all.iter().any(|source| source.name() == wanted);
        let is_wanted = |source: &Source| {
            if is_exact { source.name() == wanted } else { source.name().contains(&wanted) }
        };
        let chosen = all.into_iter().filter(is_wanted).collect_vec();
        ensure!(
            !chosen.is_empty(),
            "no kernel has `{filter}` in its name; the kernels are {names}"
        );
        Ok(chosen)
    }

    fn show(&self, reviews: &[Review]) {
        reviews
            .iter()
            .flat_map(Review::compiler_warnings)
            .for_each(|warnings| eprint!("{warnings}"));
        if self.filter.is_some() {
            let detail = if self.full { Detail::Full } else { Detail::Skeleton };
            reviews.iter().for_each(|review| print!("{}", report::annotated(review, detail)));
            print!("{}", report::findings(reviews));
        }
        println!("{}", report::table(reviews));
    }

    fn conclude(&self, snapshots: usize, changes: usize) -> ExitCode {
        if changes == 0 {
            let hint = if self.filter.is_none() {
                " `cargo xtask sass NAME` shows a kernel's code, and why it fails."
            } else {
                ""
            };
            println!("No snapshot has changed, of {snapshots}.{hint}");
        } else if self.accept {
            println!("Changes accepted: {changes}.");
        } else {
            println!(
                "Changes to review: {changes}. Keep them with `cargo xtask sass --accept` or `cargo insta review`."
            );
            return ExitCode::FAILURE;
        }
        ExitCode::SUCCESS
    }
}

fn show_change(Change { name, reviewed, current }: &Change) {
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
