//! `warplock bench`. `docs/benchmarks.md` describes the method.

mod chart;
mod measure;
mod results;
mod workload;
mod workloads;

use std::{
    cell::Cell,
    collections::HashMap,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstream::{eprintln, print};
use anyhow::{Context, ensure};
use fs_err as fs;
use itertools::Itertools;
use rayon::prelude::*;
use warplock_gpu::{Error, Gpu, Module};
use warplock_toolchain::{Arch, Source, Target, Toolchain, files};

use self::{
    measure::Summary,
    results::{Results, Row, Side},
    workload::{Code, Entry, Rig, Workload},
};
use crate::{
    gpu,
    output::{Format, progress_bar},
};

/// Time the library beside CUDA C++
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  warplock bench                    every workload
  warplock bench lock/132x256/1     one, by its whole name
  warplock bench lock/ --save out   some, and write out/bench.{md,json,svg}")]
pub(crate) struct Args {
    /// Run only the workloads with this name or, if none has it, with this in their name
    filter: Vec<String>,
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also write the table, the JSON and a chart, as bench.md, bench.json and bench.svg in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let workloads = select(workloads::all(), &self.filter)?;
        let (gpu, arch) = gpu::open()?;
        ensure!(has_peers(arch), "{} is an {arch} GPU, and libcu++'s locks need sm_70", gpu.name());
        self.save.as_ref().map(fs::create_dir_all).transpose()?;
        let bench = Bench::load(gpu, arch, &workloads)?;

        let mut results = Results { device: bench.gpu.name().into(), rows: Vec::new() };
        let mut status = ExitCode::SUCCESS;
        let count = workloads.len();
        // Each is dropped in turn, with the memory that it has kept.
        for (done, workload) in workloads.into_iter().enumerate() {
            eprintln!("[{}/{count}] {}", done + 1, workload.name);
            match bench.measure(&workload) {
                Ok(rows) => results.rows.extend(rows),
                Err(error) => {
                    eprintln!("{} failed: {error:#}", workload.name);
                    status = ExitCode::FAILURE;
                    if matches!(
                        error.downcast_ref(),
                        Some(Error::Fault { .. } | Error::Deadline { .. })
                    ) {
                        eprintln!("this process can launch nothing after that");
                        break;
                    }
                }
            }
        }

        match self.format {
            Format::Text => print!("{}", results.text()),
            Format::Json => print!("{}", results.json()),
        }
        if let Some(folder) = self.save.filter(|_| !results.rows.is_empty()) {
            save(&results, &folder)?;
        }
        Ok(status)
    }
}

/// Every source that a run on this GPU builds, with its target.
pub(crate) fn builds(gpu: Arch) -> anyhow::Result<Vec<(Source, Target)>> {
    let workloads = if has_peers(gpu) { workloads::all() } else { Vec::new() };
    Ok(needed(&workloads, gpu)?.into_iter().map(|(code, target)| (code.source(), target)).collect())
}

fn has_peers(gpu: Arch) -> bool {
    !Target::native(gpu).is_legacy()
}

fn needed(workloads: &[Workload], gpu: Arch) -> anyhow::Result<Vec<(Code, Target)>> {
    let entries = workloads.iter().flat_map(Workload::entries);
    entries
        .map(|entry| anyhow::Ok((entry.code, entry.target(gpu)?)))
        .process_results(|builds| builds.unique().collect())
}

fn select(mut workloads: Vec<Workload>, filters: &[String]) -> anyhow::Result<Vec<Workload>> {
    let names: Vec<_> = workloads.iter().map(|workload| workload.name.clone()).collect();
    let matches = |filter: &String, name: &String| {
        if names.contains(filter) { name == filter } else { name.contains(filter) }
    };
    for filter in filters {
        ensure!(
            names.iter().any(|name| matches(filter, name)),
            "no workload has `{filter}` in its name: there are {}",
            names.join(", ")
        );
    }
    workloads.retain(|workload| {
        filters.is_empty() || filters.iter().any(|filter| matches(filter, &workload.name))
    });
    Ok(workloads)
}

fn save(results: &Results, folder: &Path) -> anyhow::Result<()> {
    files::replace(&folder.join("bench.md"), results.text())?;
    files::replace(&folder.join("bench.json"), results.json())?;
    Ok(files::replace(&folder.join("bench.svg"), chart::svg(results)?)?)
}

/// The GPU, with all the code that the chosen workloads need.
struct Bench {
    gpu: Gpu,
    arch: Arch,
    modules: HashMap<(Code, Target), Module>,
}

impl Bench {
    fn load(gpu: Gpu, arch: Arch, workloads: &[Workload]) -> anyhow::Result<Self> {
        let (toolchain, builds) = (Toolchain::new()?, needed(workloads, arch)?);
        let bar = progress_bar("Building", builds.len());
        let load = |(code, target): (Code, Target)| {
            bar.set_message(code.file);
            let cubin = toolchain
                .build(&code.source(), target)
                .with_context(|| format!("cannot build {}", code.file))?;
            bar.inc(1);
            anyhow::Ok(((code, target), gpu.load(&cubin.read()?)?))
        };
        let modules = builds.into_par_iter().map(load).collect::<Result<_, _>>()?;
        Ok(Self { gpu, arch, modules })
    }

    fn rig(&self, entry: &Entry) -> anyhow::Result<Rig> {
        let target = entry.target(self.arch)?;
        let module = self.modules[&(entry.code, target)].clone();
        Ok(Rig {
            gpu: self.gpu.clone(),
            target,
            kernel: module.kernel(&entry.kernel)?,
            module,
            placings: Cell::new(0),
        })
    }

    fn measure(&self, workload: &Workload) -> anyhow::Result<Vec<Row>> {
        let entries: Vec<_> = workload.entries().collect();
        let rigs: Vec<_> = entries.iter().map(|entry| self.rig(entry)).try_collect()?;
        let samples = measure::interleave(entries.len(), |index| {
            (entries[index].trial)(&rigs[index]).with_context(|| format!("{:?}", entries[index]))
        })?;
        let side = |index: usize| Side {
            target: rigs[index].target.to_string(),
            registers: rigs[index].kernel.registers(),
            summary: Summary::of(&samples[index]),
        };
        let row = |(index, &(peer_name, _))| Row {
            workload: workload.name.clone(),
            ours: side(0),
            peer_name,
            peer: side(index),
        };
        Ok((1..).zip(&workload.peers).map(row).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(filter: &str) -> Vec<String> {
        let workloads = select(workloads::all(), &[filter.into()]).unwrap();
        workloads.into_iter().map(|workload| workload.name).collect()
    }

    #[test]
    fn a_whole_name_selects_only_itself() {
        assert_eq!(selected("native/u32-add/132x256/1"), ["native/u32-add/132x256/1"]);
        assert!(selected("/132x256/1").contains(&"native/u32-add/132x256/1024".into()));
    }
}
