//! The repository's chores: `cargo xtask --help`.

#[cfg(feature = "everything")]
mod bundle;
#[cfg(feature = "everything")]
mod corpus;
#[cfg(feature = "everything")]
mod dumps;
#[cfg(feature = "everything")]
mod fixtures;
mod lint;
mod sass;
#[cfg(feature = "everything")]
mod triton;

use std::{path::Path, process::ExitCode};

use anstream::eprintln;
use clap::Parser;

/// The repository's chores
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Sass(sass::Args),
    #[cfg(feature = "everything")]
    Bundle(bundle::Args),
    Lint(lint::Args),
    #[cfg(feature = "everything")]
    Fixtures(fixtures::Args),
    #[cfg(feature = "everything")]
    Dumps(dumps::Args),
    #[cfg(feature = "everything")]
    Corpus(corpus::Args),
}

fn main() -> ExitCode {
    forget_package();
    let outcome = match task() {
        Task::Sass(args) => args.run(),
        #[cfg(feature = "everything")]
        Task::Bundle(args) => args.run(),
        Task::Lint(args) => args.run(),
        #[cfg(feature = "everything")]
        Task::Fixtures(args) => args.run(),
        #[cfg(feature = "everything")]
        Task::Dumps(args) => args.run(),
        #[cfg(feature = "everything")]
        Task::Corpus(args) => args.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

/// Removes what `cargo run` says of this package. ring's build script watches those variables, so a cargo that inherited
/// them would rebuild it and all that uses it.
fn forget_package() {
    for (name, _) in std::env::vars_os() {
        let starts_with = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if starts_with("CARGO_PKG_") || starts_with("CARGO_MANIFEST_") {
            // SAFETY: no other thread has started.
            unsafe { std::env::remove_var(&name) };
        }
    }
}

#[cfg(feature = "everything")]
fn task() -> Task {
    Task::parse()
}

/// Leaves whatever this build does not understand, `--help` included, to the build that has everything.
#[cfg(not(feature = "everything"))]
fn task() -> Task {
    use std::{os::unix::process::CommandExt, process::Command};

    Task::try_parse().unwrap_or_else(|_| {
        let error = Command::new(env!("CARGO"))
            .args(["run", "--package=xtask", "--example=xtask", "--"])
            .args(std::env::args_os().skip(1))
            .exec();
        eprintln!("error: cannot run cargo: {error}");
        std::process::exit(2)
    })
}

/// The root of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}
