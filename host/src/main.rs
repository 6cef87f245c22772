//! The `warplock` command: one module per subcommand, each with an `Args` that can `run`.
//!
//! A subcommand returns [`ExitCode::SUCCESS`] when all is well, [`ExitCode::FAILURE`] when it has found
//! a fault, and an error when the job could not be done. It prints with `anstream`'s macros, which drop
//! colour where it is unwanted and, unlike `std`'s, do not panic when the reader has closed the pipe.

mod bench;
mod build;
mod built_in;
mod cache;
mod check;
mod completions;
mod doctor;
mod explain;
mod gpu;
mod inputs;
mod job;
mod list;
mod new;
mod omissions;
mod output;
mod prebuild;
mod record;
mod run;
mod sass;
mod scratch;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The exit status when the job could not be done. `clap` uses the same for a bad command line.
const NOT_DONE: u8 = 2;

const AFTER_HELP: &str = "\
Examples:
  warplock check ./app      why can this program's kernels hang?
  warplock record -o run -- pytest
                            keep what a job launches, for `warplock check run`
  warplock new lock         start an experiment in lock.rs
  warplock sass lock.rs     show its machine code beside its lines
  warplock run spin         watch the textbook lock stall on a GPU, and free it
  warplock why --pid 4242   say what the kernels of a running job wait for

Exit status:
  0  all is well
  1  an error or an undecided kernel, a thread that waits, or an unexpected result
  2  the job could not be done";

#[derive(Debug, Parser)]
#[command(version, about, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Check(check::Args),
    Record(record::Args),
    Sass(sass::Args),
    Build(build::Args),
    New(new::Args),
    Run(run::Args),
    Why(why::Args),
    Bench(bench::Args),
    List(list::Args),
    Explain(explain::Args),
    Doctor(doctor::Args),
    Cache(cache::Args),
    Completions(completions::Args),
    LoadPtx(check::jit::Args),
    Prebuild(prebuild::Args),
    Worker(run::worker::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Check(args) => scratch::with_folder(|| args.run()),
        Command::Record(args) => args.run(),
        Command::Sass(args) => scratch::with_folder(|| args.run()),
        Command::Build(args) => scratch::with_folder(|| args.run()),
        Command::New(args) => args.run(),
        Command::Run(args) => args.run(),
        Command::Why(args) => args.run(),
        Command::Bench(args) => args.run(),
        Command::List(args) => scratch::with_folder(|| args.run()),
        Command::Explain(args) => args.run(),
        Command::Doctor(args) => args.run(),
        Command::Cache(args) => args.run(),
        Command::Completions(args) => args.run(),
        Command::LoadPtx(args) => args.run(),
        Command::Prebuild(args) => args.run(),
        Command::Worker(args) => args.run(),
    };
    outcome.unwrap_or_else(|error| {
        output::print_error(&error);
        ExitCode::from(NOT_DONE)
    })
}
