//! The way from source code.

use itertools::Itertools;
use rayon::prelude::*;
use warplock_toolchain::{Arch, Error as ToolchainError, Language, Ptx, Source, Target};

use super::{Pipeline, accepts_ptx};
use crate::{Error, KernelReview, Result, review::gather};

impl Pipeline<'_> {
    pub(super) fn source(&self, source: &Source) -> Result<Vec<KernelReview>> {
        let toolchain = &self.reviewer.toolchain;
        let is_chosen = !self.reviewer.targets.is_empty();
        match (source.language(), &self.reviewer.driver) {
            (Language::Ptx, _) => self.ptx(&as_ptx(self, source)?),
            (_, _) if is_chosen && !source.is_configured() => self.compile(source, &self.targets),
            (Language::Cuda, _) => self.binary(&toolchain.compile_as_configured(source)?),
            (_, Some(driver)) => {
                self.compile(source, &[Target::legacy(driver.gpu()), Target::native(driver.gpu())])
            }
            (_, None) => self.compile(source, Target::MATRIX),
        }
    }

    /// Code that some targets refuse is unsupported there. Code that all refuse is wrong.
    fn compile(&self, source: &Source, targets: &[Target]) -> Result<Vec<KernelReview>> {
        self.progress.inc_length(targets.len() as u64);
        let by_ptx = gather(targets.iter().map(|&target| (target.ptx(), target)));
        let build = |(_, targets): &(Arch, Vec<Target>)| {
            let built = self.compile_once(source, targets);
            self.progress.inc(targets.len() as u64);
            built
        };
        let outcomes: Vec<_> = by_ptx.par_iter().map(build).collect();

        let is_supported = outcomes.iter().any(Result::is_ok);
        let mut kernels = Vec::new();
        // The newest target's error comes first: it is the least likely to be about the target.
        for ((_, targets), outcome) in by_ptx.iter().zip(outcomes).rev() {
            match outcome {
                Err(Error::Toolchain(ToolchainError::Rejected(rejection))) if is_supported => self
                    .note(|notes| {
                        notes.unsupported.extend(
                            targets.iter().map(|&target| (target, rejection.reason().to_owned())),
                        );
                    }),
                outcome => kernels.extend(outcome?),
            }
        }
        Ok(kernels)
    }

    /// Builds for targets that share their PTX half.
    fn compile_once(&self, source: &Source, targets: &[Target]) -> Result<Vec<KernelReview>> {
        let ptx = self.reviewer.toolchain.compile(source, targets[0])?;
        if !ptx.warnings().is_empty() {
            self.note(|notes| _ = notes.warnings.insert(ptx.warnings().to_owned()));
        }
        self.assemble_for_each(&ptx, targets)
    }

    fn ptx(&self, ptx: &Ptx) -> Result<Vec<KernelReview>> {
        match ptx.arch() {
            Err(error @ ToolchainError::TooNew(_)) => {
                Ok(self.unknown_module(&self.module(ptx), None, &error))
            }
            arch => self.assemble_for_each(ptx, &self.targets_of_ptx(arch?)),
        }
    }

    fn assemble_for_each(&self, ptx: &Ptx, targets: &[Target]) -> Result<Vec<KernelReview>> {
        let module = self.module(ptx);
        let kernels: Vec<_> =
            targets.par_iter().map(|&target| self.assemble(ptx, &module, target)).collect();
        kernels.into_iter().flatten_ok().collect()
    }

    /// PTX for `ptx` on each GPU that was asked for and could run it.
    pub(super) fn targets_of_ptx(&self, ptx: Arch) -> Vec<Target> {
        let possible = Target::running(ptx);
        if self.targets.is_empty() {
            return possible;
        }
        self.note(|notes| notes.other_targets.extend(possible));
        let gpus = self.targets.iter().filter(|&&wanted| accepts_ptx(wanted, ptx));
        gpus.filter_map(|wanted| Target::new(ptx, wanted.sass()).ok()).unique().collect()
    }
}

/// A source in PTX is the same for every target.
pub(super) fn as_ptx(pipeline: &Pipeline<'_>, source: &Source) -> Result<Ptx> {
    Ok(pipeline.reviewer.toolchain.compile(source, Target::MATRIX[0])?)
}
