//! What the subcommands that launch kernels have in common on the screen.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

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
