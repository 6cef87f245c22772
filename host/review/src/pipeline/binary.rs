//! The way from a binary: its cubins, and its PTX on the GPUs that have no cubin to load.

use std::{cmp::Reverse, collections::HashMap, path::Path, sync::Arc};

use itertools::Itertools;
use rayon::prelude::*;
use warplock_toolchain::{Arch, Cubin, Embedded, Ptx, Source, Target};

use super::{Origin, Pipeline, Threads, arch, source::as_ptx, unknown};
use crate::{Error, KernelReview, Result, review::Module};

impl Pipeline<'_> {
    pub(super) fn binary(&self, embedded: &Embedded) -> Result<Vec<KernelReview>> {
        // Only the summaries stay in memory; a file is read again if it has to be assembled.
        let modules =
            embedded.ptx_files().par_iter().map(|file| Ok(self.module(&self.read_ptx(file)?)));
        let modules: Vec<_> = modules.collect::<Result<_>>()?;
        let mut kernels = self.cubins(embedded.cubins(), &modules)?;

        let cubins_of = kernels
            .iter()
            .filter_map(|kernel| Some((kernel.symbol.clone(), kernel.target?)))
            .into_group_map();
        let mut newest_ptx = HashMap::new();
        let mut jobs = Vec::new();
        // The driver takes a cubin if it can, and else the newest PTX that it can.
        let newest_first = embedded
            .ptx_files()
            .iter()
            .zip(&modules)
            .sorted_by_key(|(_, module)| Reverse(module.summary.target()));
        for (file, module) in newest_first {
            let ptx_arch = match self.read_ptx(file)?.arch() {
                Ok(arch) => arch,
                Err(error) => {
                    kernels.extend(self.unknown_module(module, None, &error));
                    continue;
                }
            };
            for target in self.targets_of_ptx(ptx_arch) {
                let gpu = target.sass();
                let lacking = module.summary.kernels().filter(|&symbol| {
                    !cubins_of.get(symbol).is_some_and(|built| runs_one_of(gpu, built))
                        && *newest_ptx.entry((symbol, gpu.number())).or_insert(ptx_arch) == ptx_arch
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
            Ok(kernels)
        });
        kernels.extend(assembled.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        Ok(kernels)
    }

    fn cubins(&self, cubins: &[Cubin], modules: &[Arc<Module>]) -> Result<Vec<KernelReview>> {
        // The name tells the architecture, which saves disassembling those that were not asked for.
        let (mut wanted, others): (Vec<_>, Vec<_>) = cubins.iter().partition(|cubin| {
            let is_loaded = |built| self.targets.iter().any(|wanted| wanted.sass().loads(built));
            self.targets.is_empty() || arch_of(cubin).is_some_and(is_loaded)
        });
        self.note(|notes| {
            notes.other_targets.extend(others.into_iter().filter_map(arch_of).map(Target::native));
        });
        // Largest first, so that no core is left with a long one at the end.
        wanted.sort_by_cached_key(|cubin| {
            Reverse(cubin.path().metadata().map_or(0, |file| file.len()))
        });

        self.progress.inc_length(wanted.len() as u64);
        let reviews = wanted.into_iter().enumerate().par_bridge().map(|(order, cubin)| {
            let kernels = match self.analyse_cubin(cubin, &Origin::Given { modules }, Threads::This)
            {
                Err(Error::Damaged { reason, .. }) => vec![unreadable(cubin, &reason)],
                kernels => kernels?,
            };
            self.progress.inc(1);
            Ok((order, kernels))
        });
        let reviews =
            reviews.collect::<Result<Vec<_>>>()?.into_iter().sorted_by_key(|(order, _)| *order);
        Ok(reviews.flat_map(|(_, kernels)| kernels).collect())
    }

    /// One module that ptxas refuses is no reason to say nothing of a library's others.
    fn embedded_ptx(
        &self,
        file: &Path,
        module: &Arc<Module>,
        target: Target,
    ) -> Result<Vec<KernelReview>> {
        match self.assemble(&self.read_ptx(file)?, module, target) {
            Err(Error::Toolchain(warplock_toolchain::Error::Rejected(rejection))) => {
                let reason = format!("ptxas rejected the embedded PTX: {}", rejection.reason());
                Ok(self.unknown_module(module, Some(target), &reason))
            }
            kernels => kernels,
        }
    }

    fn read_ptx(&self, file: &Path) -> Result<Ptx> {
        as_ptx(self, &Source::ptx("embedded", crate::input::read_text(file)?))
    }
}

fn runs_one_of(gpu: Arch, built: &[Target]) -> bool {
    built.iter().any(|built| gpu.loads(built.sass()))
}

/// cuobjdump names its files like `code.3.sm_90a.cubin`.
fn arch_of(cubin: &Cubin) -> Option<Arch> {
    let name = cubin.path().file_stem()?.to_str()?.rsplit('.').next()?;
    arch(name.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok()?)
}

fn unreadable(cubin: &Cubin, reason: &str) -> KernelReview {
    let name = cubin.path().file_name().unwrap_or_default().to_string_lossy();
    let reason = format!(
        "this cubin cannot be read ({reason}); set WARPLOCK_CUDA to the toolkit that built it"
    );
    unknown(&name, name.to_string(), arch_of(cubin).map(Target::native), reason)
}
