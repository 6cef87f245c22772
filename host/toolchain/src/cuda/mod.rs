//! NVIDIA's tools: the pinned ones, or a toolkit of the user's.

mod nvcc;
mod pins;
mod ptxas;
mod refusal;
pub(crate) mod version;

use std::path::{Path, PathBuf};

use fs_err as fs;
use itertools::Itertools;
use once_cell::sync::OnceCell;
use warplock_formats::cubin::Index;
use xshell::cmd;

use crate::{
    Cubin, Embedded, Error, Result, Tool, Wanted,
    cache::{self, Cache},
    package, process,
};

/// The programs that every job needs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Program {
    Ptxas,
    Nvdisasm,
    Cuobjdump,
}

impl Program {
    pub(crate) const ALL: [Self; 3] = [Self::Ptxas, Self::Nvdisasm, Self::Cuobjdump];

    fn name(self) -> &'static str {
        ["ptxas", "nvdisasm", "cuobjdump"][self as usize]
    }
}

#[derive(Debug)]
pub(crate) struct Cuda {
    cache: Cache,
    /// The user's own toolkit.
    toolkit: Option<PathBuf>,
    /// What is used without one.
    release: &'static pins::Release,
    versions: [OnceCell<String>; Program::ALL.len()],
}

impl Cuda {
    pub(crate) fn new(cache: Cache, toolkit: Option<PathBuf>) -> Self {
        Self { cache, toolkit, release: &pins::CUDA_12, versions: Default::default() }
    }

    /// The toolkits to try on what is too new for this one, unless the user has chosen it. The last is
    /// fetched if it is run.
    fn newer(&self, may_fetch: bool) -> impl Iterator<Item = Self> {
        let nvcc = which::which("nvcc").ok().and_then(|nvcc| fs::canonicalize(nvcc).ok());
        let own = nvcc.and_then(|nvcc| {
            Some(Self::new(self.cache.clone(), Some(nvcc.parent()?.parent()?.into())))
        });
        let pinned = may_fetch
            .then(|| Self { release: &pins::CUDA_13, ..Self::new(self.cache.clone(), None) });
        own.into_iter().chain(pinned).filter(|_| self.toolkit.is_none())
    }

    /// Says where a program is and which version, and fetches nothing.
    pub(crate) fn describe(&self, program: Program) -> Result<Tool> {
        let name = program.name();
        let path = match &self.toolkit {
            Some(toolkit) => Some(program_in(toolkit, name)?),
            None => package::installed(&self.cache, self.release.name, &self.release.tools)
                .map(|root| root.join("bin").join(name)),
        };
        Ok(Tool { name, version: self.version(program)?.to_owned(), path })
    }

    fn path(&self, program: Program) -> Result<PathBuf> {
        let root = match &self.toolkit {
            Some(toolkit) => toolkit.clone(),
            None => {
                package::install(&self.cache, self.release.name, &self.release.tools, pins::TERMS)?
            }
        };
        program_in(&root, program.name())
    }

    fn version(&self, program: Program) -> Result<&str> {
        match self.toolkit {
            None => Ok(self.release.tools[program as usize].version),
            Some(_) => Ok(self.versions[program as usize]
                .get_or_try_init(|| version_of(&self.path(program)?))?),
        }
    }

    /// The listing of these kernels and their callees, or else of all.
    pub(crate) fn disassemble(&self, cubin: &Cubin, kernels: Option<&[&str]>) -> Result<String> {
        self.run_nvdisasm(cubin, kernels).or_else(|error| match &error {
            Error::Tool { message, .. } if message.contains("Cannot decode architecture") => {
                let too_new = Error::TooNew(format!("this cubin cannot be read ({message})"));
                self.with_newer(true, |cuda| cuda.run_nvdisasm(cubin, kernels))
                    .unwrap_or(Err(too_new))
            }
            _ => Err(error),
        })
    }

    /// The outcome of the first newer toolkit that is up to the job.
    fn with_newer<T>(
        &self,
        may_fetch: bool,
        job: impl Fn(&Self) -> Result<T>,
    ) -> Option<Result<T>> {
        self.newer(may_fetch).map(|cuda| job(&cuda)).find(|outcome| {
            !matches!(
                outcome,
                Err(Error::TooNew(_) | Error::Tool { .. } | Error::IncompleteToolkit { .. })
            )
        })
    }

    fn run_nvdisasm(&self, cubin: &Cubin, kernels: Option<&[&str]>) -> Result<String> {
        let index = cubin.index()?;
        let disassemble = |flag: Option<&str>| -> Result<String> {
            let functions = kernels.map(|kernels| cubin.with_callees(kernels)).transpose()?;
            let only =
                functions.map(|it| format!("--cuda-function-index={}", it.iter().format(",")));
            let (nvdisasm, cubin) = (self.path(Program::Nvdisasm)?, process::operand(cubin.path()));
            let shell = process::shell()?;
            let command = cmd!(
                shell,
                "{nvdisasm} --print-code --print-line-info-inline {flag...} {only...} {cubin}"
            );
            Ok(with_whole_target(process::run(command)?.succeeded()?, &index))
        };
        let (Some(key), None) = (&cubin.key, kernels) else {
            return disassemble(None);
        };
        // Dataflow analysis takes a quarter of nvdisasm's time. It finds the targets of jumps through the branch
        // stack, which GPUs lost with Volta, and through tables, which are rare in a small cubin.
        let listing = || {
            let is_volta = index.architecture >= 70;
            let quick = is_volta.then(|| disassemble(Some("--no-dataflow"))).transpose()?;
            let has_table = |listing: &str| listing.contains(" BRX") || listing.contains(" JMX");
            quick.filter(|listing| !has_table(listing)).map_or_else(|| disassemble(None), Ok)
        };
        let name = format!("{}.sass", cache::key([key, self.version(Program::Nvdisasm)?]));
        let file = self.cache.file("code", &name, |file| Ok(fs::write(file, listing()?)?))?;
        Ok(fs::read_to_string(file)?)
    }

    pub(crate) fn cupti(&self) -> Result<PathBuf> {
        let root = package::install(&self.cache, "cupti", &[pins::CUPTI], pins::TERMS)?;
        Ok(root.join("lib/libcupti.so.12"))
    }

    pub(crate) fn extract(&self, binary: &Path, wanted: Wanted<'_>) -> Result<Embedded> {
        Embedded::extract(|| self.path(Program::Cuobjdump), binary, wanted)
    }
}

/// The nvdisasm of CUDA 12 calls the `sm_90a` of a later toolkit's cubin `sm_90`.
fn with_whole_target(mut listing: String, index: &Index) -> String {
    let target = format!(".target\tsm_{}\n", index.architecture);
    if let Some(start) = index.is_for_one_chip.then(|| listing.find(&target)).flatten() {
        listing.insert(start + target.trim_end().len(), 'a');
    }
    listing
}

fn program_in(toolkit: &Path, tool: &'static str) -> Result<PathBuf> {
    let path = std::path::absolute(toolkit)?.join("bin").join(tool);
    if path.is_file() {
        Ok(path)
    } else {
        Err(Error::IncompleteToolkit { toolkit: toolkit.to_owned(), tool })
    }
}

/// Every CUDA tool prints a line like "Cuda compilation tools, release 12.9, V12.9.86".
fn version_of(program: &Path) -> Result<String> {
    let shell = process::shell()?;
    let banner = process::run(cmd!(shell, "{program} --version"))?.succeeded()?;
    let version = banner
        .lines()
        .find_map(|line| line.rsplit_once(", V"))
        .map(|(_, version)| version.trim().to_owned());
    version.ok_or_else(|| {
        Error::tool(format!("{} --version", program.display()), "it printed no CUDA release")
    })
}
