//! What the subcommands have in common on the screen.

use std::io::{ErrorKind, Write};

use anstyle::AnsiColor;
use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use warplock_review::printable;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// A bar of `steps` steps that clears itself when dropped. Its message names the current one.
pub(crate) fn progress_bar(verb: &'static str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>10.bold} [{bar:25}] {pos}/{len} {wide_msg}")
        .expect("the template is valid")
        .progress_chars("=> ");
    ProgressBar::new(steps as u64)
        .with_style(style)
        .with_prefix(verb)
        .with_finish(ProgressFinish::AndClear)
}

/// Prints a report that is likely to be redirected, so that a full disk is an error and not a panic.
pub(crate) fn print_report(report: &str) -> anyhow::Result<()> {
    let mut stdout = anstream::stdout();
    match stdout.write_all(report.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report; check where stdout goes"),
    }
}

/// Where even this cannot be written, the exit status still tells.
pub(crate) fn print_error(error: &anyhow::Error) {
    _ = write!(anstream::stderr(), "{}", error_line(error));
}

pub(crate) fn error_line(error: &anyhow::Error) -> String {
    let red = AnsiColor::Red.on_default().bold();
    format!("{red}error{red:#}: {}\n", printable(format_args!("{error:#}")))
}
