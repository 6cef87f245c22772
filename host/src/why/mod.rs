//! `warplock why`.

pub(crate) mod dumps;
mod processes;
mod program;

use std::{ffi::OsString, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::json;
use warplock_review::{Reviewer, printable, report::HangReport};
use warplock_toolchain::Toolchain;

use crate::{
    omissions::Omissions,
    output::{self, Format},
    scratch,
};

/// Say what the threads of a hung kernel wait for, from a GPU core dump
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  warplock why core.nvcudmp                   a dump that you have; this needs no GPU
  warplock why -- python train.py             run a program, and take a dump on Ctrl-C
  warplock why --after 30 -- ./app --size 8   or after 30 seconds")]
pub(crate) struct Args {
    /// A GPU core dump, or one for each process of a job
    #[arg(value_name = "DUMP", required_unless_present = "program", conflicts_with = "program")]
    dumps: Vec<PathBuf>,
    /// Take the dump after this long, if the program is still running
    #[arg(long, value_name = "SECONDS", requires = "program", conflicts_with = "dumps", value_parser = seconds)]
    after: Option<Duration>,
    /// How to print the answer
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// A CUDA program to run, with its arguments. Taking the dump ends it
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let dumps = match self.program.split_first() {
            None => self.dumps,
            Some((name, arguments)) => match program::watch(name, arguments, self.after)? {
                program::Ending::ByItself(status) => return Ok(status),
                program::Ending::Dumped(files) => files,
            },
        };
        scratch::with_folder(|| explain(&dumps, self.format))
    }
}

fn explain(dumps: &[PathBuf], format: Format) -> Result<ExitCode> {
    let (reviewer, mut omissions) = (Reviewer::new(Toolchain::new()?), Omissions::default());
    let reviews = dumps.iter().filter_map(|dump| {
        reviewer.explain(dump).map_err(|error| omissions.fail(Some(dump), &error.into())).ok()
    });
    let reviews = reviews.collect_vec();
    let reports = reviews.iter().flat_map(HangReport::all).collect_vec();
    let texts = reviews.iter().map(|review| {
        let title =
            (dumps.len() > 1).then(|| format!("in {}:\n", printable(review.file().display())));
        format!("{}{}", title.unwrap_or_default(), HangReport::all(review).format("\n"))
    });
    if !reviews.is_empty() {
        output::print_report(&match format {
            Format::Text => texts.format("\n").to_string(),
            Format::Json => {
                let kernels = reports.iter().map(HangReport::json).collect_vec();
                format!("{:#}\n", json!({ "schema": 1, "kernels": kernels }))
            }
        })?;
    }
    Ok(omissions.conclude(!reports.iter().any(HangReport::has_waits)))
}

fn seconds(text: &str) -> Result<Duration> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.context("write a number of seconds, such as 30 or 0.5")
}
