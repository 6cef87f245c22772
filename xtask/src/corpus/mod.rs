//! `cargo xtask corpus`.

mod barriers;
mod breaks;
mod containers;
mod libraries;
mod omissions;
mod pipelines;
mod production;
mod speed;
mod usage;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstream::println;
use anyhow::Result;
use clap::ValueEnum;
use itertools::{Itertools, iproduct};
use serde::Deserialize;
use warplock_toolchain::{Target, Toolchain};
use xshell::{Shell, cmd};

use self::{libraries::Library, usage::Usage};

/// Measure `warplock check` on code that works: its false alarms, time and memory
#[derive(Debug, clap::Args)]
#[command(
    after_help = "This fetches 460 MB of NVIDIA's libraries into the cache, and 3 GB of wheels into target/corpus. It needs g++, Python with pip, and unzip."
)]
pub(crate) struct Args {
    /// Only these [default: all]
    #[arg(value_name = "LIBRARY")]
    libraries: Vec<Library>,
    /// Check the code for this target
    #[arg(long = "target", short, value_name = "TARGET", default_values = ["sm_60", "sm_90"])]
    targets: Vec<Target>,
    /// Take only this measurement
    #[arg(long)]
    only: Option<Part>,
    /// Measure this `warplock`, in place of a release build
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Part {
    /// The verdicts, time and memory for each library
    Verdicts,
    /// The time beside nvdisasm's, and its growth with a kernel's length
    Speed,
    /// The verdicts on kernels with mbarriers, whole and broken, and the time that they take
    Barriers,
    /// The time and memory for a huge library, a folder and a wheel
    Containers,
    /// The verdicts on samples of `PyTorch`, `cuBLASLt` and `vLLM`
    Production,
}

#[derive(Deserialize)]
struct Report {
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    name: String,
    verdict: String,
    reason: Option<String>,
    findings: Vec<Finding>,
}

impl Kernel {
    fn print_unless_clean(&self) {
        if self.verdict != "clean" {
            let causes = self
                .findings
                .iter()
                .map(|finding| &finding.rule)
                .dedup()
                .chain(&self.reason)
                .join(", ");
            println!("    {} [{causes}] {:.120}", self.verdict, self.name);
        }
    }
}

#[derive(Deserialize)]
struct Finding {
    rule: String,
}

impl Args {
    pub(crate) fn run(mut self) -> Result<ExitCode> {
        if self.libraries.is_empty() {
            self.libraries = Library::value_variants().into();
        }
        let warplock = self.program.take().map_or_else(release_build, Ok)?;
        let (toolchain, scratch) = (Toolchain::new()?, tempfile::tempdir()?);

        let wants = |part| self.only.is_none_or(|only| only == part);
        if wants(Part::Verdicts) {
            let mut all = Vec::new();
            for (&library, &target) in iproduct!(&self.libraries, &self.targets) {
                let file = library.file(&toolchain, target, scratch.path())?;
                all.extend(check(&warplock, &file, target)?);
            }
            println!("In all: {}", tally(&all));
        }
        if wants(Part::Speed) {
            for &target in &self.targets {
                let library = Library::Cusolver.file(&toolchain, target, scratch.path())?;
                speed::beside_nvdisasm(&warplock, &toolchain, &library, target)?;
                speed::growth(&warplock, &toolchain, target, scratch.path())?;
            }
        }
        if wants(Part::Barriers) {
            barriers::measure(&warplock, &toolchain, scratch.path())?;
        }
        if wants(Part::Containers) {
            containers::measure(&warplock)?;
        }
        if wants(Part::Production) {
            production::measure(&warplock, &toolchain)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn release_build() -> Result<PathBuf> {
    let (shell, cargo, folder) = (Shell::new()?, env!("CARGO"), crate::root().join("target"));
    shell.change_dir(crate::root());
    cmd!(shell, "{cargo} build --release --bin warplock --target-dir {folder}").run()?;
    Ok(folder.join("release/warplock"))
}

/// Prints what `warplock check` says of `file` and what that costs, and names each kernel that it doubts.
fn check(warplock: &Path, file: &Path, target: Target) -> Result<Vec<Kernel>> {
    let (shell, target) = (Shell::new()?, target.to_string());
    let usage = Usage::of(cmd!(shell, "{warplock} check {file} --target {target} --format json"))?;
    let Report { kernels } = serde_json::from_str(&usage.stdout)?;
    println!(
        "{} ({} MB) on {target}: {}; {usage}",
        file.file_name().unwrap_or_default().display(),
        file.metadata()?.len() / 1_000_000,
        tally(&kernels),
    );
    kernels.iter().for_each(Kernel::print_unless_clean);
    Ok(kernels)
}

fn tally(kernels: &[Kernel]) -> String {
    let share = |verdict| {
        let count = kernels.iter().filter(|kernel| kernel.verdict == verdict).count();
        format!("{count} {verdict} ({:.2}%)", 100.0 * count as f64 / kernels.len() as f64)
    };
    format!("{} kernels, {}", kernels.len(), ["error", "unknown", "warning"].map(share).join(", "))
}
