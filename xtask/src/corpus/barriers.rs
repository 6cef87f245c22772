//! What `check` says of real pipelines, as they are and when they are broken.

use std::path::Path;

use anstream::println;
use anyhow::{Context, Result};
use fs_err as fs;
use itertools::Itertools;
use rayon::prelude::*;
use warplock_toolchain::Toolchain;
use xshell::{Shell, cmd};

use super::{Kernel, Report, breaks::Break, pipelines, speed, tally};

/// The most kernels of a set that are broken.
const BROKEN: usize = 10;

pub(super) fn measure(warplock: &Path, toolchain: &Toolchain, scratch: &Path) -> Result<()> {
    let sets = pipelines::cubins(toolchain, &crate::root().join("target/corpus"))?;
    let [_, nvdisasm, _] = toolchain.cuda_tools()?;
    let nvdisasm = nvdisasm.path().context("nvdisasm has not been fetched")?;
    for (name, cubins) in &sets {
        let kernels: Vec<_> =
            cubins.par_iter().map(|cubin| check(warplock, cubin)).collect::<Result<_>>()?;
        println!("{name}: {}", tally(&kernels));
        kernels.iter().for_each(Kernel::print_unless_clean);

        let clean = cubins
            .iter()
            .zip(&kernels)
            .filter(|(_, kernel)| kernel.verdict == "clean")
            .collect_vec();
        let spaced = clean.iter().step_by(clean.len().div_ceil(BROKEN).max(1)).collect_vec();
        let outcomes =
            spaced.par_iter().map(|(cubin, _)| break_up(warplock, nvdisasm, cubin, scratch));
        let outcomes = outcomes.collect::<Result<Vec<_>>>()?.into_iter().flatten().counts();
        for ((kind, outcome), count) in outcomes.into_iter().sorted() {
            println!("    broken {kind:?}: {count} {outcome}");
        }
    }
    for gemm in &sets[0].1 {
        let label = format!("check / nvdisasm, {}", gemm.file_name().unwrap_or_default().display());
        speed::compare(&label, [(warplock, "check", gemm), (nvdisasm, "--print-code", gemm)])?;
    }
    Ok(())
}

/// The verdict on a file's kernel. Some have a second, which only says how much shared memory the first needs.
fn check(warplock: &Path, file: &Path) -> Result<Kernel> {
    let shell = Shell::new()?;
    let json = cmd!(shell, "{warplock} check {file} --format json").ignore_status().read()?;
    let Report { kernels } = serde_json::from_str(&json)?;
    let own = kernels.into_iter().find(|kernel| !kernel.name.contains("GetSmemSize"));
    own.with_context(|| format!("{} has no kernel", file.display()))
}

/// For each break that a cubin has the instructions for, whether the hang is found, or else the verdict.
fn break_up(
    warplock: &Path,
    nvdisasm: &Path,
    cubin: &Path,
    scratch: &Path,
) -> Result<Vec<(Break, String)>> {
    let shell = Shell::new()?;
    let listing = cmd!(shell, "{nvdisasm} {cubin}").read()?;
    let file = tempfile::NamedTempFile::new_in(scratch)?;
    let broken = Break::ALL.into_iter().filter_map(|kind| Some((kind, kind.apply(&listing)?)));
    let outcomes = broken.map(|(kind, text)| {
        fs::write(file.path(), text)?;
        let Kernel { findings, verdict, .. } = check(warplock, file.path())?;
        let hang = findings
            .into_iter()
            .map(|finding| finding.rule)
            .find(|rule| rule.ends_with("-deadlock"));
        Ok((kind, hang.unwrap_or(verdict)))
    });
    outcomes.collect()
}
