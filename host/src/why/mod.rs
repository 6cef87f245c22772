//! `warplock why`.
//!
//! Dumps come from files, from [`attach`]ing a debugger, or from the driver's pipe ([`dumps`]). [`program`] runs
//! a job until it is time for them, with [`crate::job`] standing in between as little as it can. [`report`] explains them.

mod attach;
pub(crate) mod dumps;
mod origin;
mod processes;
mod program;
mod report;

use std::{ffi::OsString, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{SigSet, Signal},
    unistd::Pid,
};

use self::{dumps::Dumps, report::Report};
use crate::{output::Format, scratch};

/// Say what the threads of a hung kernel wait for
#[derive(Debug, clap::Args)]
#[command(
    group = clap::ArgGroup::new("subject").args(["dumps", "pid", "program"]).required(true),
    after_help = "\
Examples:
  warplock why --pid 4242                     a running job, which goes on running
  warplock why -- python train.py             run a job, and explain it on Ctrl-C
  warplock why --after 30 -- ./app --size 8   or after 30 seconds
  warplock why core.nvcudmp                   a dump that you have; this needs no GPU"
)]
pub(crate) struct Args {
    /// GPU core dumps, one for each process of a job, or a folder or an archive of them
    #[arg(value_name = "DUMP")]
    dumps: Vec<PathBuf>,
    /// Look at this process and its descendants, and leave them running. Repeat it for several
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..))]
    pid: Vec<i32>,
    /// Explain the program after this long, and then send it SIGTERM
    #[arg(long, value_name = "SECONDS", conflicts_with_all = ["dumps", "pid"], value_parser = seconds)]
    after: Option<Duration>,
    /// If its kernel is stuck, kill the program when it has outlived that SIGTERM by this long
    #[arg(long, value_name = "SECONDS", default_value = "60", requires = "after", value_parser = seconds)]
    kill_after: Duration,
    /// How to print the answer. With JSON, the program's own output goes to stderr
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// A CUDA program to run, with its arguments. Ctrl-C explains it, and then interrupts it
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

impl Args {
    pub(crate) fn run(self) -> Result<ExitCode> {
        if !self.program.is_empty() {
            return program::watch(&self);
        }
        if !self.pid.is_empty() {
            return Ok(look_at(&self.pid)?.print(self.format));
        }
        scratch::with_folder(|| Ok(Report::of_files(&self.dumps)?.print(self.format)))
    }
}

fn look_at(ids: &[i32]) -> Result<Report> {
    let mut targets = Vec::new();
    for root in ids.iter().copied().map(Pid::from_raw) {
        ensure!(
            processes::is_running(root),
            "there is no process {root}; `nvidia-smi` lists those on a GPU"
        );
        let mut family = processes::with_descendants(root);
        family.retain(|&process| processes::has_cuda_context(process));
        // If none seems to use CUDA, the debugger has the last word.
        targets.extend(if family.is_empty() { vec![root] } else { family });
    }
    targets.sort();
    targets.dedup();
    // Ctrl-C only cuts the looks short, so that no debugger is left attached.
    SigSet::from(Signal::SIGINT).thread_block()?;
    let mut dumps = Dumps::new()?;
    let looks = attach::look(&targets, &dumps)?;
    Report::of_looks(looks, &mut dumps)
}

fn seconds(text: &str) -> Result<Duration> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.context("write a number of seconds, such as 30 or 0.5")
}
