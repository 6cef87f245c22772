//! The way from a binary: its cubins, and its PTX on the GPUs that have no cubin to load.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    ffi::OsStr,
    path::Path,
    sync::Arc,
};

use itertools::{Itertools, izip};
use rayon::prelude::*;
use warplock_toolchain::{Arch, Embedded, Error as ToolchainError, Ptx, Source, Target, Wanted};

use super::{Goal, Pipeline, cubin::arch_of, sieve::ByName, source::as_ptx, unread};
use crate::{Error, KernelReview, Result, input::Kind, review::Module};

impl Pipeline<'_> {
    pub(super) fn extract(&self, binary: &Path, repeats: &[usize]) -> Result<Embedded> {
        // A review of everything accounts for the kernels of other GPUs too.
        let is_narrow = !self.reviewer.kernels.is_empty() || self.goal == Goal::Names;
        let gpus = self.targets.iter().filter(|_| is_narrow).map(|it| it.sass()).collect_vec();
        let by_name =
            ByName::new(binary, |symbols| self.note_kernels(symbols.iter().map(String::as_str)))?;
        let sieve = is_narrow.then_some(&by_name as _);
        let wanted = Wanted { gpus: &gpus, except: repeats, sieve };
        self.reviewer.toolchain.extract(binary, wanted).map_err(|error| self.damaged(error))
    }

    pub(super) fn binary(&self, embedded: &Embedded) -> Result<Vec<KernelReview>> {
        // A library's PTX is mostly for its newest GPU, and is not read if no GPU asked for could run it.
        let (files, too_new): (Vec<_>, Vec<_>) = embedded.ptx_files().iter().partition(|file| {
            let runs = |ptx| self.targets.iter().any(|wanted| wanted.sass().assembles(ptx));
            self.targets.is_empty() || arch_of(file).is_none_or(runs)
        });
        let others = too_new.iter().filter_map(|file| arch_of(file)).flat_map(Target::running);
        self.note(|notes| notes.other_targets.extend(others));
        let built: HashSet<_> =
            embedded.cubins().iter().map(|it| Embedded::unit_of(it.path())).collect();
        for file in too_new.iter().filter(|file| !built.contains(Embedded::unit_of(file))) {
            self.note_kernels(self.module(&self.read_ptx(file)?).summary.kernels());
        }

        // Only the summaries stay in memory; a file is read again if it has to be assembled.
        let read = files.par_iter().map(|file| {
            let ptx = self.read_ptx(file)?;
            Ok((self.module(&ptx), ptx.arch()))
        });
        let (modules, archs): (Vec<_>, Vec<_>) = read.collect::<Result<_>>()?;
        let units = files.iter().map(|file| Embedded::unit_of(file));
        let by_unit = units.zip(modules.iter().cloned()).into_group_map();

        // Two units may each have a static kernel of one name.
        let (mut kernels, mut cubins_of) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (unit, reviews) in self.cubins(embedded.cubins(), &by_unit)? {
            for kernel in &reviews {
                cubins_of
                    .entry((unit.clone(), kernel.symbol.clone()))
                    .or_default()
                    .extend(kernel.target);
            }
            kernels.extend(in_unit(reviews, &unit));
        }
        kernels.extend(embedded.awaits_linking().then(unlinked));
        kernels.extend(embedded.has_foreign_code().then(foreign));

        let mut newest_ptx = HashMap::new();
        let mut jobs = Vec::new();
        // The driver takes a cubin if it can, and else the newest PTX that it can.
        let newest_first = izip!(files, &modules, archs)
            .sorted_by_key(|(_, module, _)| Reverse(module.summary.target()));
        for (file, module, ptx_arch) in newest_first {
            self.note_kernels(module.summary.kernels());
            let ptx_arch = match ptx_arch {
                Ok(arch) => arch,
                Err(error) => {
                    kernels.extend(self.unknown_module(module, None, &error));
                    continue;
                }
            };
            for target in self.targets_of_ptx(ptx_arch) {
                let (gpu, unit) = (target.sass(), Embedded::unit_of(file));
                let lacking = module.summary.kernels().filter(|&symbol| {
                    !cubins_of
                        .get(&(unit.to_owned(), symbol.to_owned()))
                        .is_some_and(|built| runs_one_of(gpu, built))
                        && *newest_ptx.entry((unit, symbol, gpu.number())).or_insert(ptx_arch)
                            == ptx_arch
                        && self.wanted_name(symbol).is_some()
                });
                let lacking = lacking.collect_vec();
                jobs.extend((!lacking.is_empty()).then_some((file, module, target, lacking)));
            }
        }

        self.progress.inc_length(jobs.len() as u64);
        let assembled = jobs.par_iter().map(|(file, module, target, lacking)| {
            let mut kernels = self.embedded_ptx(file, module, *target)?;
            kernels.retain(|kernel| lacking.contains(&kernel.symbol()));
            self.progress.inc(1);
            Ok(in_unit(kernels, Embedded::unit_of(file)))
        });
        kernels.extend(assembled.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        Ok(kernels)
    }

    /// One module that ptxas refuses is no reason to say nothing of a library's others. In a text, it is damage.
    fn embedded_ptx(
        &self,
        file: &Path,
        module: &Arc<Module>,
        target: Target,
    ) -> Result<Vec<KernelReview>> {
        let reason = match self.assemble(&self.read_ptx(file)?, module, target) {
            Err(Error::Toolchain(ToolchainError::Rejected(rejection))) => {
                rejection.reason().to_owned()
            }
            Err(Error::Toolchain(ToolchainError::PtxCutShort(_))) => "it ends early".to_owned(),
            kernels => return kernels,
        };
        if matches!(self.input.kind, Kind::Printout(_)) {
            let reason = format!("ptxas rejected it: {reason}");
            return Err(Error::Damaged { file: self.input.file.clone(), reason });
        }
        let reason = format!("ptxas rejected the embedded PTX: {reason}");
        Ok(self.unknown_module(module, Some(target), &reason))
    }

    pub(super) fn read_ptx(&self, file: &Path) -> Result<Ptx> {
        as_ptx(self, &Source::ptx("embedded", warplock_formats::text::read(file)?))
    }
}

fn in_unit(mut kernels: Vec<KernelReview>, unit: &OsStr) -> Vec<KernelReview> {
    kernels.iter_mut().for_each(|kernel| kernel.unit = Some(unit.to_string_lossy().into_owned()));
    kernels
}

fn runs_one_of(gpu: Arch, built: &[Target]) -> bool {
    built.iter().any(|built| gpu.loads(built.sass()))
}

fn unlinked() -> KernelReview {
    let reason =
        "code built with -dlto has no PTX or SASS until it is linked; check the linked program";
    unread("link-time code", reason)
}

fn foreign() -> KernelReview {
    let reason =
        "it is neither PTX nor a cubin, but such as Tile IR; check the cubin that is made of it";
    unread("code of another kind", reason)
}
