//! `warplock cache`.

use std::process::ExitCode;

use anstream::println;
use indicatif::HumanBytes;
use warplock_toolchain::Toolchain;

/// Show what the cache holds, or empty it
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Remove all that was fetched and built. Nothing else may be using it
    #[arg(long)]
    clear: bool,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let toolchain = Toolchain::new()?;
        if self.clear {
            toolchain.clear_cache()?;
        }
        let usage = toolchain.cache_usage();
        let total = usage.iter().map(|&(_, bytes)| bytes).sum();
        println!("{} in {}", HumanBytes(total), toolchain.cache().display());
        for (kind, bytes) in usage {
            println!("{:>12}  {kind}", HumanBytes(bytes).to_string());
        }
        Ok(ExitCode::SUCCESS)
    }
}
