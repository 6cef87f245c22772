//! PTX to cubin.

use std::path::Path;

use fs_err as fs;
use warplock_formats::ptx::{version, with_version};
use xshell::cmd;

use super::{Cuda, Program, pins, refusal};
use crate::{Cubin, Error, Ptx, Result, Target, cache, files, process};

pub(super) const INPUT: &str = "input.ptx";

impl Cuda {
    pub(crate) fn assemble(&self, ptx: &Ptx, target: Target) -> Result<Cubin> {
        let found = ptx.arch()?;
        if found != target.ptx() {
            return Err(Error::WrongPtxTarget { found, wanted: target });
        }
        match self.assemble_here(ptx, target) {
            Err(too_new @ Error::TooNew(_)) => {
                // CUDA 13 has no GPU before Turing.
                let is_fit = target.sass().number() >= 75;
                let version = version(ptx.text()).unwrap_or_default();
                let assemble =
                    |may_fetch, ptx| self.with_newer(may_fetch, |it| it.assemble_here(ptx, target));
                if let Some(outcome) = assemble(is_fit && version <= pins::CUDA_13_PTX, ptx) {
                    return outcome;
                }
                // A minor version only adds instructions, and compilers name the newest whether they use them or not.
                if !is_fit || version <= pins::CUDA_13_PTX || version / 10 > pins::CUDA_13_PTX / 10
                {
                    return Err(too_new);
                }
                let older =
                    Ptx { text: with_version(ptx.text(), pins::CUDA_13_PTX), ..ptx.clone() };
                match assemble(true, &older) {
                    None | Some(Err(Error::Rejected(_))) => Err(too_new),
                    Some(outcome) => outcome,
                }
            }
            cubin => cubin,
        }
    }

    fn assemble_here(&self, ptx: &Ptx, target: Target) -> Result<Cubin> {
        let key = cache::key([&ptx.key(), &target.to_string(), self.version(Program::Ptxas)?]);
        let path = self
            .cache
            .file("code", &format!("{key}.cubin"), |cubin| self.run_ptxas(ptx, target, cubin))?;
        Ok(Cubin::cached(path, key, self.describe(Program::Ptxas)?))
    }

    fn run_ptxas(&self, ptx: &Ptx, target: Target, cubin: &Path) -> Result<()> {
        let ptxas = self.path(Program::Ptxas)?;
        let scratch = files::scratch_folder()?;
        // ptxas takes only ASCII, even in a comment. Anywhere else a `?` is still an error.
        let text = ptx.text().replace('\u{a0}', " ").replace(|c: char| !c.is_ascii(), "?");
        fs::write(scratch.path().join(INPUT), text).map_err(Error::NoScratchSpace)?;
        let shell = process::shell()?;
        shell.change_dir(scratch.path());

        let gpu = target.sass().to_string();
        // What nvcc passes for `-G` and for `-lineinfo`.
        let debug: &[_] = if ptx.is_debug() {
            &["-g", "--dont-merge-basicblocks", "--return-at-end"]
        } else {
            &["-lineinfo"]
        };
        let run = |link: Option<&str>| {
            process::run(cmd!(shell, "{ptxas} -arch {gpu} {debug...} {link...} -o {cubin} {INPUT}"))
        };
        let mut finished = run(None)?;
        if finished.stderr.contains("Unresolved extern") && !ptx.is_rust() {
            // One part of a program built with `-rdc`. Rust's module is the whole program.
            finished = run(Some("--compile-only"))?;
        }

        match finished.status.code() {
            Some(0) => Ok(()),
            Some(_) => Err(refusal::explain(&finished.stderr, ptx, self.version(Program::Ptxas)?)),
            None => finished.succeeded().map(drop),
        }
    }
}
