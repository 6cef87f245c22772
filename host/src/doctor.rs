//! `warplock doctor`.

use std::process::ExitCode;

use anstream::println;
use anstyle::Style;
use warplock_toolchain::{Target, Tool, Toolchain};

use crate::gpu;

/// Show the tools and the GPU that were found
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Nothing is fetched or built. What is missing is reported, and is not an error."
)]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let toolchain = Toolchain::new()?;
        show("warplock", [env!("CARGO_PKG_VERSION").into()]);
        show("cache", [toolchain.cache().display().to_string()]);
        if let Some(bundle) = toolchain.bundle() {
            show("bundle", [bundle.path().display().to_string()]);
        }
        show(
            "Rust",
            [toolchain.rustc().map_or_else(|error| error.to_string(), |tool| describe(&tool))],
        );
        match toolchain.cuda_tools() {
            Ok(tools) => show("CUDA", tools.iter().map(describe)),
            Err(error) => show("CUDA", [error.to_string()]),
        }
        match gpu::open() {
            Ok((gpu, arch)) => {
                let (major, minor) = gpu.driver_version();
                let lines = [
                    format!("{}, {} multiprocessors", gpu.name(), gpu.multiprocessors()),
                    format!("driver for CUDA {major}.{minor}"),
                    format!(
                        "native target {}, legacy target {}",
                        Target::native(arch),
                        Target::legacy(arch)
                    ),
                ];
                show("GPU", lines);
            }
            Err(error) => {
                show("GPU", [error.to_string(), "`check` and `sass` work without one".into()]);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(tool: &Tool) -> String {
    match tool.path() {
        Some(path) => format!("{tool} at {}", path.display()),
        None => format!("{tool}, to be fetched when first needed"),
    }
}

fn show(mut label: &str, lines: impl IntoIterator<Item = String>) {
    let bold = Style::new().bold();
    for line in lines {
        println!("{bold}{label:9}{bold:#} {line}");
        label = "";
    }
}
