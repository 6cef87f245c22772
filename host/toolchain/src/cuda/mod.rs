//! NVIDIA's tools: the pinned ones, or a toolkit of the user's.

mod nvcc;
mod pins;
mod ptxas;
mod refusal;
pub(crate) mod version;

use std::path::{Path, PathBuf};

use fs_err as fs;
use once_cell::sync::OnceCell;
use xshell::cmd;

use crate::{
    Cubin, Embedded, Error, Result, Tool,
    cache::{self, Cache},
    package::{self, Package},
    process,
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

    fn pin(self) -> (&'static str, Package) {
        match self {
            Self::Ptxas => ("ptxas", pins::PTXAS),
            Self::Nvdisasm => ("nvdisasm", pins::NVDISASM),
            Self::Cuobjdump => ("cuobjdump", pins::CUOBJDUMP),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Cuda {
    cache: Cache,
    /// The user's own toolkit.
    toolkit: Option<PathBuf>,
    versions: [OnceCell<String>; Program::ALL.len()],
}

impl Cuda {
    pub(crate) fn new(cache: Cache, toolkit: Option<PathBuf>) -> Self {
        Self { cache, toolkit, versions: Default::default() }
    }

    /// Says where a program is and which version, and fetches nothing.
    pub(crate) fn describe(&self, program: Program) -> Result<Tool> {
        let name = program.pin().0;
        let path = match &self.toolkit {
            Some(toolkit) => Some(program_in(toolkit, name)?),
            None => package::installed(&self.cache, "cuda", pins::TOOLS)
                .map(|root| root.join("bin").join(name)),
        };
        Ok(Tool { name, version: self.version(program)?.to_owned(), path })
    }

    fn path(&self, program: Program) -> Result<PathBuf> {
        let root = match &self.toolkit {
            Some(toolkit) => toolkit.clone(),
            None => package::install(&self.cache, "cuda", pins::TOOLS, pins::TERMS)?,
        };
        program_in(&root, program.pin().0)
    }

    fn version(&self, program: Program) -> Result<&str> {
        match self.toolkit {
            None => Ok(program.pin().1.version),
            Some(_) => Ok(self.versions[program as usize]
                .get_or_try_init(|| version_of(&self.path(program)?))?),
        }
    }

    pub(crate) fn disassemble(&self, cubin: &Cubin) -> Result<String> {
        let disassemble = || {
            let (nvdisasm, cubin) = (self.path(Program::Nvdisasm)?, process::operand(cubin.path()));
            let shell = process::shell()?;
            process::run(cmd!(shell, "{nvdisasm} --print-code --print-line-info-inline {cubin}"))?
                .succeeded()
        };
        let Some(key) = &cubin.key else {
            return disassemble();
        };
        let name = format!("{}.sass", cache::key([key, self.version(Program::Nvdisasm)?]));
        Ok(fs::read_to_string(
            self.cache.file("code", &name, |file| Ok(fs::write(file, disassemble()?)?))?,
        )?)
    }

    pub(crate) fn extract(&self, binary: &Path) -> Result<Embedded> {
        Embedded::extract(&self.path(Program::Cuobjdump)?, binary)
    }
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
