//! `cargo xtask sass`.

mod diff;
mod outcome;
mod table;

use std::process::ExitCode;

use anstream::{eprint, print, println};
use anyhow::{Result, ensure};
use itertools::Itertools;
use sass_snapshots::{Change, Store};
use warplock_review::{
    Review,
    report::{self, Detail},
};
use warplock_toolchain::Source;

use self::outcome::Outcome;

/// Build the kernels for every target, and show the verdicts and what has changed in the SASS
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cargo xtask sass            a summary of the verdicts, and a diff for each changed snapshot
  cargo xtask sass spin       one kernel's SASS beside its Rust lines, and why it can deadlock
  cargo xtask sass --accept   keep the changes, once you have read them")]
pub(crate) struct Args {
    /// Show the code of the kernel with this name, or else of those with this in their names
    filter: Option<String>,
    /// Print the verdict of every kernel on every target, and not only a summary
    #[arg(long)]
    all: bool,
    /// With a filter, show every instruction and not only the skeleton
    #[arg(long, requires = "filter")]
    full: bool,
    /// Also write a page with the verdicts, the code and its control-flow graph
    #[cfg(feature = "everything")]
    #[arg(long, value_name = "FILE")]
    html: Option<report::HtmlFile>,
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
        let outcomes = self.review(&sources)?;
        outcomes.iter().for_each(|outcome| eprint!("{}", outcome.warnings));
        let is_whole = self.all || self.filter.is_some();
        println!(
            "{}\n",
            if is_whole { table::whole(&outcomes) } else { table::summary(&outcomes) }
        );

        let store = Store::of_repository();
        let snapshots = outcomes.into_iter().flat_map(|outcome| outcome.snapshots).collect_vec();
        let is_covered = |name: &str| {
            self.filter.is_none() || sources.iter().any(|source| source.name() == name)
        };
        let changes = store.changes(&snapshots, is_covered)?;
        if !self.accept {
            changes.iter().try_for_each(Change::ensure_comparable)?;
        }
        changes.iter().for_each(diff::show);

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

    fn review(&self, sources: &[Source]) -> Result<Vec<Outcome>> {
        #[cfg(feature = "everything")]
        let has_page = self.html.is_some();
        #[cfg(not(feature = "everything"))]
        let has_page = false;
        if self.filter.is_none() && !has_page {
            return Outcome::remembered(sources);
        }
        let reviews = sass_snapshots::review(sources)?;
        self.show_code(&reviews);
        #[cfg(feature = "everything")]
        if let Some(file) = &self.html {
            file.write(report::Report { reviews: &reviews, ..Default::default() })?;
        }
        Outcome::of_reviews(sources, &reviews)
    }

    fn show_code(&self, reviews: &[Review]) {
        if self.filter.is_some() {
            let detail = if self.full { Detail::Full } else { Detail::Skeleton };
            reviews.iter().for_each(|review| print!("{}", report::annotated(review, detail)));
            print!("{}", report::findings(reviews));
        }
    }

    fn conclude(&self, snapshots: usize, changes: usize) -> ExitCode {
        if changes == 0 {
            let hint = if self.filter.is_none() {
                "\n`cargo xtask sass spin` shows why that lock hangs, and `--all` prints every verdict."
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
