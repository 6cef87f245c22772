//! `warplock explain`.

use std::process::ExitCode;

use anstream::{print, println};
use warplock_sass::Rule;

/// Show a rule's page, or list the rules
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  warplock explain warp-deadlock")]
pub(crate) struct Args {
    /// The name in brackets in a finding
    rule: Option<Rule>,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self.rule {
            Some(rule) => print!("{}", rule.explanation()),
            None => Rule::ALL
                .iter()
                .for_each(|rule| println!("{rule:16} {:8} {}", rule.level(), rule.summary())),
        }
        Ok(ExitCode::SUCCESS)
    }
}
