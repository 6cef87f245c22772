//! `warplock prebuild`: the half of `cargo xtask bundle` that knows which kernels the command carries.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use warplock_toolchain::{Arch, Bundle, Source, Target, Toolchain};

use crate::{bench, built_in, output::progress_bar};

/// Add the built-in kernels and the benchmarks to a bundle
#[derive(Debug, clap::Args)]
#[command(hide = true)]
pub(crate) struct Args {
    folder: PathBuf,
    #[arg(long, required = true)]
    gpu: Vec<Arch>,
    #[arg(long)]
    only: Vec<String>,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let bundle =
            Bundle::open(&self.folder).context("there is no bundle: run `cargo xtask bundle`")?;
        let toolchain = Toolchain::new()?;
        let in_matrix =
            Target::MATRIX.iter().copied().filter(|target| self.gpu.contains(&target.sass()));
        let to_run = self.gpu.iter().flat_map(|&gpu| [Target::native(gpu), Target::legacy(gpu)]);
        let targets: Vec<_> = in_matrix.chain(to_run).unique().collect();

        type Add =
            fn(&Bundle, &Toolchain, &Source, Target) -> Result<(), warplock_toolchain::Error>;
        let to_check = iproduct!(built_in::all(), targets)
            .map(|build| (build, Bundle::add_with_listing as Add));
        let to_time = self
            .gpu
            .iter()
            .map(|&gpu| bench::builds(gpu))
            .flatten_ok()
            .collect::<Result<Vec<_>, _>>()?;
        let builds: Vec<_> = to_check
            .chain(to_time.into_iter().map(|build| (build, Bundle::add as Add)))
            .filter(|((source, _), _)| {
                self.only.is_empty() || self.only.iter().any(|name| name == source.name())
            })
            .collect();

        let bar = progress_bar("Building", builds.len());
        builds.par_iter().try_for_each(|((source, target), add)| {
            bar.set_message(format!("{} for {target}", source.name()));
            add(&bundle, &toolchain, source, *target).with_context(|| {
                format!("cannot build {} for {target}", source.file().display())
            })?;
            bar.inc(1);
            anyhow::Ok(())
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
