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
use warplock_toolchain::{Arch, Cubin, Embedded, Error as ToolchainError, Ptx, Source, Target};

use super::{Origin, Pipeline, Threads, ration, source::as_ptx, unknown};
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
                cubins_of.entry((unit, kernel.symbol.clone())).or_default().extend(kernel.target);
            }
            kernels.extend(reviews);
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
        // The name tells the architecture and the symbols the kernels, so nothing else is disassembled.
        let mut wanted = Vec::new();
        for cubin in cubins {
            let symbols = cubin.kernels().map_err(|error| self.damaged(error))?;
            let has_kernel = self.note_kernels(symbols.iter().map(String::as_str));
            let is_loaded = |built| self.targets.iter().any(|wanted| wanted.sass().loads(built));
            match arch_of(cubin.path())
                .filter(|&built| !self.targets.is_empty() && !is_loaded(built))
            {
                Some(other) => {
                    self.note(|notes| _ = notes.other_targets.insert(Target::native(other)));
                }
                None => wanted.extend(has_kernel.then_some(cubin)),
            }
        }

        self.progress.inc_length(wanted.len() as u64);
        let size = |cubin: &&Cubin| cubin.path().metadata().map_or(0, |file| file.len());
        let reviews = ration::map(&wanted, size, CUBIN_BYTES_AT_ONCE, |&cubin| {
            let unit = Embedded::unit_of(cubin.path());
            let modules = modules.get(unit).map_or(&[][..], Vec::as_slice);
            let kernels = match self.analyse_cubin(cubin, &Origin::Given { modules }, Threads::This)
            {
                Err(Error::Toolchain(too_new @ ToolchainError::TooNew(_))) => {
                    let target = arch_of(cubin.path()).map(Target::native);
                    let symbols = cubin.kernels()?;
                    Ok(self.unknown_kernels(symbols.iter().map(String::as_str), target, &too_new))
                }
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
            Err(Error::Toolchain(ToolchainError::Rejected(rejection))) => {
                let reason = format!("ptxas rejected the embedded PTX: {}", rejection.reason());
                Ok(self.unknown_module(module, Some(target), &reason))
            }
            kernels => kernels,
        }
    }

    /// Returns whether any of them was asked for.
    fn note_kernels<'s>(&self, symbols: impl Iterator<Item = &'s str>) -> bool {
        symbols.filter_map(|symbol| self.wanted_name(symbol)).count() > 0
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
    name.parse().ok()
}

fn unlinked() -> KernelReview {
    let name = "link-time code";
    let reason =
        "code built with -dlto has no PTX or SASS until it is linked; check the linked program";
    unknown(name, name.to_owned(), None, reason.to_owned())
}

fn foreign() -> KernelReview {
    let name = "code of another kind";
    let reason =
        "it is neither PTX nor a cubin, but such as Tile IR; check the cubin that is made of it";
    unknown(name, name.to_owned(), None, reason.to_owned())
}
