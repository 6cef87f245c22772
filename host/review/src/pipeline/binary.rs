//! The way from a binary: its cubins, and its PTX on the GPUs that have no cubin to load.

use std::{cmp::Reverse, collections::HashMap, ffi::OsStr, path::Path, sync::Arc};

use itertools::{Itertools, izip};
use rayon::prelude::*;
use warplock_toolchain::{Arch, Cubin, Embedded, Ptx, Source, Target};

use super::{Origin, Pipeline, Threads, arch, ration, source::as_ptx, unknown};
use crate::{Error, KernelReview, Result, review::Module};

/// nvdisasm needs 50 to 75 times a cubin's size, so this keeps a review under 1 GB on any number of cores.
const CUBIN_BYTES_AT_ONCE: u64 = 9 << 20;

impl Pipeline<'_> {
    pub(super) fn binary(&self, embedded: &Embedded) -> Result<Vec<KernelReview>> {
        // A library's PTX is mostly for its newest GPU, and is not read if no GPU asked for could run it.
        let (files, too_new): (Vec<_>, Vec<_>) = embedded.ptx_files().iter().partition(|file| {
            let runs = |ptx| self.targets.iter().any(|wanted| wanted.sass().assembles(ptx));
            self.targets.is_empty() || arch_of(file).is_none_or(runs)
        });
        let others = too_new.into_iter().filter_map(|file| arch_of(file)).flat_map(Target::running);
        self.note(|notes| notes.other_targets.extend(others));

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
                cubins_of.entry((unit, kernel.symbol.clone())).or_default().extend(kernel.target);
            }
            kernels.extend(reviews);
        }
        kernels.extend(embedded.awaits_linking().then(unlinked));

        let mut newest_ptx = HashMap::new();
        let mut jobs = Vec::new();
        // The driver takes a cubin if it can, and else the newest PTX that it can.
        let newest_first = izip!(files, &modules, archs)
            .sorted_by_key(|(_, module, _)| Reverse(module.summary.target()));
        for (file, module, ptx_arch) in newest_first {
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
                        .get(&(unit, symbol.to_owned()))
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
            Ok(kernels)
        });
        kernels.extend(assembled.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        Ok(kernels)
    }

    /// The kernels of each cubin that was asked for, with its unit.
    fn cubins<'a>(
        &self,
        cubins: &'a [Cubin],
        modules: &HashMap<&OsStr, Vec<Arc<Module>>>,
    ) -> Result<Vec<(&'a OsStr, Vec<KernelReview>)>> {
        // The name tells the architecture, which saves disassembling those that were not asked for.
        let (wanted, others): (Vec<_>, Vec<_>) = cubins.iter().partition(|cubin| {
            let is_loaded = |built| self.targets.iter().any(|wanted| wanted.sass().loads(built));
            self.targets.is_empty() || arch_of(cubin.path()).is_some_and(is_loaded)
        });
        self.note(|notes| {
            notes.other_targets.extend(
                others.into_iter().filter_map(|cubin| arch_of(cubin.path())).map(Target::native),
            );
        });

        self.progress.inc_length(wanted.len() as u64);
        let size = |cubin: &&Cubin| cubin.path().metadata().map_or(0, |file| file.len());
        let reviews = ration::map(&wanted, size, CUBIN_BYTES_AT_ONCE, |&cubin| {
            let unit = Embedded::unit_of(cubin.path());
            let modules = modules.get(unit).map_or(&[][..], Vec::as_slice);
            let kernels = match self.analyse_cubin(cubin, &Origin::Given { modules }, Threads::This)
            {
                Err(Error::Damaged { reason, .. }) => Ok(vec![unreadable(cubin, &reason)]),
                kernels => kernels,
            };
            self.progress.inc(1);
            Ok((unit, kernels?))
        });
        reviews.into_iter().collect()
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
fn arch_of(file: &Path) -> Option<Arch> {
    let name = file.file_stem()?.to_str()?.rsplit('.').next()?;
    arch(name.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok()?)
}

fn unlinked() -> KernelReview {
    let name = "link-time code";
    let reason =
        "code built with -dlto has no PTX or SASS until it is linked; check the linked program";
    unknown(name, name.to_owned(), None, reason.to_owned())
}

fn unreadable(cubin: &Cubin, reason: &str) -> KernelReview {
    let name = cubin.path().file_name().unwrap_or_default().to_string_lossy();
    let reason = format!(
        "this cubin cannot be read ({reason}); set WARPLOCK_CUDA to the toolkit that built it"
    );
    unknown(&name, name.to_string(), arch_of(cubin.path()).map(Target::native), reason)
}
