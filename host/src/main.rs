//! The `warplock` command: one module per subcommand, each with an `Args` that can `run`.
//!
//! A subcommand returns [`ExitCode::SUCCESS`] when all is well, [`ExitCode::FAILURE`] when it has found
//! a fault, and an error when the job could not be done. It prints with `anstream`'s macros, which drop
//! colour where it is unwanted and, unlike `std`'s, do not panic when the reader has closed the pipe.

mod completions;

use std::process::ExitCode;

use anstream::eprintln;
use anstyle::AnsiColor;
use clap::{Parser, Subcommand};

/// The exit status when the job could not be done. `clap` uses the same for a bad command line.
const NOT_DONE: u8 = 2;

const AFTER_HELP: &str = "\
Exit status:
  0  all is well
  1  a finding of level error, or an unexpected result
  2  the job could not be done";

#[derive(Debug, Parser)]
#[command(version, about, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Completions(args) => args.run(),
    };
    outcome.unwrap_or_else(|error| {
        let red = AnsiColor::Red.on_default().bold();
        eprintln!("{red}error{red:#}: {error:#}");
        ExitCode::from(NOT_DONE)
    })
}
