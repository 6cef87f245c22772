//! The repository's chores: `cargo xtask --help`.

mod bundle;
mod corpus;
mod dumps;
mod fixtures;
mod lint;
mod sass;
mod triton;

use std::{path::Path, process::ExitCode};

use anstream::eprintln;
use clap::Parser;

/// The repository's chores
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Sass(sass::Args),
    Bundle(bundle::Args),
    Lint(lint::Args),
    Fixtures(fixtures::Args),
    Dumps(dumps::Args),
    Corpus(corpus::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Sass(args) => args.run(),
        Task::Bundle(args) => args.run(),
        Task::Lint(args) => args.run(),
        Task::Fixtures(args) => args.run(),
        Task::Dumps(args) => args.run(),
        Task::Corpus(args) => args.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

/// The root of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}
