//! `warplock completions`.

use std::process::ExitCode;

use anstream::print;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;

/// Print a shell's completion script
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  warplock completions bash > ~/.local/share/bash-completion/completions/warplock")]
pub(crate) struct Args {
    /// The shell to complete for
    shell: Shell,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        // `generate` panics when a write fails, so it does not get the pipe itself.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "warplock", &mut script);
        print!("{}", String::from_utf8(script)?);
        Ok(ExitCode::SUCCESS)
    }
}
