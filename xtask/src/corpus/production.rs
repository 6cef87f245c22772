//! Seeded samples of the synchronising kernels of PyTorch, cuBLASLt and vLLM, all from PyPI.
#![expect(clippy::doc_markdown, reason = "these are the projects' names")]

use std::path::{Path, PathBuf};

use anstream::println;
use anyhow::{Context, Result};
use fs_err as fs;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use warplock_toolchain::{Cubin, Embedded, Toolchain, Wanted};
use xshell::{Shell, cmd};

use super::{Kernel, Report, omissions, pipelines::wheel, tally};

/// Each wheel's name and version, and the libraries in it that have GPU code.
const PROJECTS: [(&str, &str, &str); 3] = [
    ("torch", "2.8.0", "torch/lib/libtorch_cuda.so"),
    ("nvidia_cublas_cu12", "12.9.1.4", "nvidia/cublas/lib/libcublasLt.so.12"),
    ("vllm", "0.11.0", "vllm/*.abi3.so"),
];
const SEED: u64 = 1;
/// How many kernels each project gives to the sample that is tuned on, and then to the one that is scored.
const TUNED_ON: usize = 200;
const SCORED: usize = 50;
/// A kernel synchronises if it has one of these.
const SYNCS: [&str; 4] = [" BAR.", " SYNCS.", " MEMBAR.", " UCGABAR_"];

/// A kernel that was drawn.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Drawn {
    pub project: String,
    pub cubin: PathBuf,
    pub symbol: String,
    pub is_scored: bool,
}

/// Prints the verdicts on the sample that was tuned on, and on the other, as they are and with syncs left out.
pub(super) fn measure(warplock: &Path, toolchain: &Toolchain) -> Result<()> {
    let drawn = sample(toolchain)?;
    for (is_scored, name) in [(false, "tuned on"), (true, "not tuned on")] {
        let own = drawn.iter().filter(|it| it.is_scored == is_scored).collect_vec();
        let kernels: Vec<_> = own.par_iter().map(|it| it.check(warplock)).collect::<Result<_>>()?;
        for ((project, ..), kernels) in
            PROJECTS.iter().zip(kernels.chunks(own.len() / PROJECTS.len()))
        {
            println!("{project}, {name}: {}", tally(kernels));
            kernels.iter().for_each(Kernel::print_unless_clean);
        }
        println!("In all, {name}: {}", tally(&kernels));

        let broken = own.par_iter().zip(&kernels);
        let broken = broken.map(|(it, kernel)| omissions::outcomes(it, kernel.verdict == "clean"));
        let outcomes = broken.collect::<Result<Vec<_>>>()?.into_iter().flatten().into_group_map();
        for (kind, found) in outcomes.into_iter().sorted() {
            let count = found.iter().filter(|&&it| it).count();
            println!("    without {kind:?}: {count} of {} found", found.len());
        }
    }
    Ok(())
}

impl Drawn {
    fn check(&self, warplock: &Path) -> Result<Kernel> {
        let (shell, Self { cubin, symbol, .. }) = (Shell::new()?, self);
        let command = cmd!(shell, "{warplock} check {cubin} --kernel {symbol} --format json");
        let Report { kernels } = serde_json::from_str(&command.ignore_status().read()?)?;
        kernels.into_iter().next().with_context(|| format!("{symbol} got no verdict"))
    }
}

/// Both samples. They are drawn once, and kept in `target/corpus`.
pub(super) fn sample(toolchain: &Toolchain) -> Result<Vec<Drawn>> {
    let folder = crate::root().join("target/corpus");
    let list = folder.join("production.json");
    if !list.exists() {
        let drawn = PROJECTS.into_iter().map(|project| draw(toolchain, &folder, project));
        let drawn: Vec<_> = drawn.flatten_ok().try_collect()?;
        fs::write(&list, serde_json::to_vec(&drawn)?)?;
    }
    Ok(serde_json::from_slice(&fs::read(list)?)?)
}

/// Shuffles a project's kernels for `sm_90` and `sm_100`, and takes the first that synchronise.
fn draw(
    toolchain: &Toolchain,
    folder: &Path,
    (project, version, libraries): (&str, &str, &str),
) -> Result<Vec<Drawn>> {
    let (shell, wheel) = (Shell::new()?, wheel(folder, project, version)?);
    let scratch = shell.create_temp_dir()?;
    let unpacked = scratch.path();
    cmd!(shell, "unzip -qj {wheel} {libraries} -d {unpacked}").run()?;
    let gpus = ["sm_90a".parse()?, "sm_100a".parse()?];
    let wanted = Wanted { gpus: &gpus, ..Wanted::default() };
    // Some of vLLM's libraries are for the CPU alone.
    let code = shell.read_dir(unpacked)?.into_iter();
    let code = code.filter_map(|library| toolchain.extract(&library, wanted).ok()).collect_vec();

    let mut population: Vec<(String, u32, &Cubin)> = Vec::new();
    for cubin in code.iter().flat_map(Embedded::cubins) {
        let index = cubin.index()?;
        if [90, 100].contains(&index.architecture) {
            let kernels = index.kernels.into_iter();
            population.extend(kernels.map(|(symbol, _)| (symbol, index.architecture, cubin)));
        }
    }
    population.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    population.dedup_by(|a, b| (&a.0, a.1) == (&b.0, b.1));
    println!("{project} has {} kernels for sm_90 and sm_100", population.len());
    fastrand::Rng::with_seed(SEED).shuffle(&mut population);

    let mut drawn = Vec::new();
    for (symbol, _, cubin) in population {
        let listing = toolchain.disassemble_only(cubin, &[&symbol])?;
        if SYNCS.iter().any(|sync| listing.contains(sync)) {
            let copy = folder.join(format!("{project}{}.cubin", drawn.len()));
            fs::copy(cubin.path(), &copy)?;
            fs::write(copy.with_extension("sass"), listing)?;
            let is_scored = drawn.len() >= TUNED_ON;
            drawn.push(Drawn { project: project.to_owned(), cubin: copy, symbol, is_scored });
        }
        if drawn.len() == SCORED + TUNED_ON {
            break;
        }
    }
    Ok(drawn)
}
