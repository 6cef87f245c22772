//! CUDA C++ to PTX, or to the fatbin that a program would hold.

use std::path::{Path, PathBuf};

use fs_err as fs;
use xshell::cmd;

use super::{Cuda, pins, program_in};
use crate::{
    Arch, Embedded, Error, Ptx, Rejection, Result, Source, Wanted, cache, files, package, process,
};

impl Cuda {
    pub(crate) fn compile(&self, source: &Source, arch: Arch) -> Result<Ptx> {
        let compile =
            |output: &Path| self.run_nvcc(source, &["-ptx", "-arch", &arch.compute()], output);
        let scratch = files::scratch_folder()?;
        // Only text from memory is sure to include nothing that can change.
        let output = if source.path().is_none() && self.toolkit.is_none() {
            let key = cache::key([&source.key(), &arch.compute(), pins::PTXAS.version]);
            self.cache.file("code", &format!("{key}.ptx"), compile)?
        } else {
            let output = scratch.path().join("output.ptx");
            compile(&output).map(|()| output)?
        };
        Ok(Ptx::new(fs::read_to_string(output)?, source.file().with_extension("ptx")))
    }

    pub(crate) fn compile_as_configured(&self, source: &Source) -> Result<Embedded> {
        let scratch = files::scratch_folder()?;
        let fatbin = scratch.path().join("output.fatbin");
        self.run_nvcc(source, &["-fatbin"], &fatbin)?;
        self.extract(&fatbin, Wanted::default()).map_err(|error| match error {
            Error::NoGpuCode(_) => Error::NoGpuCode(source.file()),
            error => error,
        })
    }

    fn run_nvcc(&self, source: &Source, mode: &[&str], output: &Path) -> Result<()> {
        // nvcc pastes the path into a shell command, between double quotes.
        if source.file().to_string_lossy().contains(['$', '`', '"', '\\']) {
            return Err(Error::UnquotablePath(source.file()));
        }
        let nvcc = self.nvcc(source)?;
        let scratch = files::scratch_folder()?;
        let shell = source.stage(scratch.path())?;
        let (file, flags) = (process::operand(&source.file()), &source.flags);
        let has_debug_info =
            flags.iter().any(|flag| ["-G", "--device-debug"].contains(&flag.as_str()));
        let lines = (!has_debug_info).then_some("-lineinfo");
        let command = cmd!(
            shell,
            "{nvcc} -x cu -Wno-deprecated-gpu-targets {lines...} {flags...} {mode...} -o {output} {file}"
        );

        let finished = process::run(command)?;
        let error = finished.stderr.lines().find_map(|line| line.split_once("error: "));
        match error {
            Some((_, reason)) if !finished.status.success() => {
                let diagnostics = finished.stderr.trim().to_owned();
                Err(Rejection { tool: "nvcc".into(), reason: reason.into(), diagnostics }.into())
            }
            _ => finished.succeeded().map(drop),
        }
    }

    /// A user's file is built as the user builds it. Everything else is built with the pinned release.
    fn nvcc(&self, source: &Source) -> Result<PathBuf> {
        if let Some(toolkit) = &self.toolkit {
            return program_in(toolkit, "nvcc");
        }
        match source.path().and_then(|_| which::which("nvcc").ok()) {
            Some(nvcc) => Ok(nvcc),
            None => {
                program_in(&package::install(&self.cache, "nvcc", pins::NVCC, pins::TERMS)?, "nvcc")
            }
        }
    }
}
