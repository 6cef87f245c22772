//! The way from machine code. The symbols tell which kernels a cubin has, so only those asked for are disassembled.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    path::Path,
    sync::Arc,
};

use itertools::Itertools;
use warplock_formats::cubin::Index;
use warplock_toolchain::{Arch, Cubin, Embedded, Error as ToolchainError, Target};

use super::{Origin, Pipeline, Threads, ration, table::Table, target_of};
use crate::{Error, Input, KernelReview, Result, input::Kind, review::Module};

/// nvdisasm needs 50 to 75 times the size of what it prints, so this keeps a review under 1 GB on any number of cores.
const BYTES_AT_ONCE: u64 = 9 << 20;
/// A larger cubin is disassembled in parts.
const BATCH_BYTES: u64 = BYTES_AT_ONCE / 2;
/// Code that nvdisasm passes over costs so many times less than code that it prints.
const SKIPPED_CODE_DISCOUNT: u64 = 25;
const LARGE_KERNEL_BYTES: u64 = 256 << 10;

/// One run of nvdisasm.
struct Batch<'a> {
    cubin: &'a Cubin,
    target: Option<Target>,
    kernels: Vec<&'a str>,
    is_whole: bool,
    /// Its share of [`BYTES_AT_ONCE`].
    weight: u64,
}

/// `review` of each input that is a cubin, in as little memory as those of one binary.
pub(crate) fn side_by_side<T: Send>(
    cubins: &[&Input],
    review: impl Fn(&Input) -> T + Sync,
) -> Vec<T> {
    // A job launches few of the kernels in a library's cubin.
    let printed = |cubin: &Input| {
        let kernels = cubin.recorded.as_ref().map(|recorded| recorded.kernels.len() as u64);
        kernels.map_or(u64::MAX, |count| {
            cubin.size() / SKIPPED_CODE_DISCOUNT + count * LARGE_KERNEL_BYTES
        })
    };
    let weigh = |cubin: &&Input| cubin.size().min(printed(cubin)).min(BATCH_BYTES);
    ration::map(cubins, weigh, BYTES_AT_ONCE, |cubin| review(cubin))
}

impl Pipeline<'_> {
    pub(super) fn lone_cubin(&self, cubin: &Cubin) -> Result<Vec<KernelReview>> {
        let ptx = self.input.ptx.iter().flat_map(|ptx| ptx.path());
        let modules =
            ptx.map(|path| Ok(self.module(&self.read_ptx(path)?))).collect::<Result<_>>()?;
        let modules = HashMap::from([(Embedded::unit_of(cubin.path()), modules)]);
        let reviews = self.cubins(std::slice::from_ref(cubin), &modules)?;
        Ok(reviews.into_iter().flat_map(|(_, kernels)| kernels).collect())
    }

    /// The kernels that were asked for, with their units.
    pub(super) fn cubins(
        &self,
        cubins: &[Cubin],
        modules: &HashMap<&OsStr, Vec<Arc<Module>>>,
    ) -> Result<Vec<(OsString, Vec<KernelReview>)>> {
        let indices = cubins.iter().map(|cubin| cubin.index().map_err(|error| self.damaged(error)));
        let indices: Vec<_> = indices.try_collect()?;
        let (batches, tables) = self.plan(&cubins.iter().zip(&indices).collect_vec())?;
        let origin = |cubin: &Cubin| {
            let modules = modules.get(Embedded::unit_of(cubin.path()));
            Origin::Given { modules: modules.map_or(&[], Vec::as_slice) }
        };

        let steps = u64::from(batches.len() > 1);
        self.progress.inc_length(steps * batches.len() as u64);
        let review = |batch: &Batch<'_>, threads| {
            let only = (!batch.is_whole).then_some(&batch.kernels[..]);
            let kernels = match self.analyse_cubin(batch.cubin, only, &origin(batch.cubin), threads)
            {
                Err(Error::Toolchain(too_new @ ToolchainError::TooNew(_))) => {
                    Ok(self.unknown_kernels(batch.kernels.iter().copied(), batch.target, &too_new))
                }
                kernels => kernels,
            };
            self.progress.inc(steps);
            kernels
        };
        let reviews = match (self.threads, &self.input.kind, &batches[..]) {
            (Threads::This, ..) => batches.iter().map(|it| review(it, Threads::This)).collect(),
            (_, Kind::Cubin(_), [only]) => vec![review(only, Threads::All)],
            _ => {
                ration::map(&batches, |it| it.weight, BYTES_AT_ONCE, |it| review(it, Threads::This))
            }
        };
        let tables = tables.iter().map(|it| (it.cubin, self.table(it, &origin(it.cubin))));
        let reviews = batches.iter().map(|batch| batch.cubin).zip(reviews).chain(tables);
        reviews
            .map(|(cubin, kernels)| Ok((Embedded::unit_of(cubin.path()).into(), kernels?)))
            .collect()
    }

    fn plan<'a>(
        &self,
        cubins: &[(&'a Cubin, &'a Index)],
    ) -> Result<(Vec<Batch<'a>>, Vec<Table<'a>>)> {
        // A program that was built with `-rdc` also keeps the parts that it was linked from.
        let key = |cubin: &'a Cubin, index: &Index, symbol: &'a str| {
            (Embedded::unit_of(cubin.path()), index.architecture, symbol)
        };
        let linked =
            cubins.iter().filter(|(_, index)| index.is_linked).flat_map(|&(cubin, index)| {
                index.kernels.iter().map(move |(symbol, _)| key(cubin, index, symbol))
            });
        let linked: HashSet<_> = linked.collect();

        let (mut batches, mut tables) = (Vec::new(), Vec::new());
        for &(cubin, index) in cubins {
            let wanted = index.kernels.iter().filter(|(symbol, _)| {
                self.wanted_name(symbol).is_some()
                    && (index.is_linked || !linked.contains(&key(cubin, index, symbol)))
            });
            let mut wanted = wanted.collect_vec();
            let target = self.target(cubin, index);
            let is_loaded =
                |built: Target| self.targets.iter().any(|it| it.sass().loads(built.sass()));
            if let Some(other) = target.filter(|&it| !self.targets.is_empty() && !is_loaded(it)) {
                self.note(|notes| _ = notes.other_targets.insert(other));
                continue;
            }
            let own =
                self.tables(cubin, index, wanted.iter().map(|(symbol, _)| symbol.as_str()))?;
            wanted.retain(|(symbol, _)| own.iter().all(|table| table.kernel != symbol));
            batches.extend(split(cubin, index, target, &wanted));
            tables.extend(own);
        }
        Ok((batches, tables))
    }

    /// Only cuobjdump's name for a cubin tells `sm_100a` from `sm_100`.
    fn target(&self, cubin: &Cubin, index: &Index) -> Option<Target> {
        let named = arch_of(cubin.path()).filter(|_| !matches!(self.input.kind, Kind::Cubin(_)));
        let sass = named.or_else(|| format!("sm_{}", index.architecture).parse().ok())?;
        target_of(index.ptx_target, sass)
    }
}

fn split<'a>(
    cubin: &'a Cubin,
    index: &Index,
    target: Option<Target>,
    wanted: &[&'a (String, u64)],
) -> Vec<Batch<'a>> {
    let size = cubin.path().metadata().map_or(0, |file| file.len());
    let is_whole = wanted.len() == index.kernels.len() && size <= BATCH_BYTES;
    let least = if is_whole { size } else { size / SKIPPED_CODE_DISCOUNT };
    let mut batches = Vec::<Batch<'_>>::new();
    for (symbol, bytes) in wanted {
        let bytes = if is_whole { 0 } else { *bytes };
        match batches.last_mut().filter(|last| last.weight - least + bytes <= BATCH_BYTES) {
            Some(last) => {
                last.kernels.push(symbol);
                last.weight += bytes;
            }
            None => {
                let (kernels, weight) = (vec![symbol.as_str()], least + bytes);
                batches.push(Batch { cubin, target, kernels, is_whole, weight });
            }
        }
    }
    batches
}

/// cuobjdump names its files like `code.3.sm_90a.cubin`.
pub(super) fn arch_of(file: &Path) -> Option<Arch> {
    let name = file.file_stem()?.to_str()?.rsplit('.').next()?;
    name.parse().ok()
}
