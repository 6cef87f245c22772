//! The way from a core dump: each kernel that was running, with the launch that it had.

use std::io::Write;

use indicatif::ProgressBar;
use warplock_sass::{Analysis, Attributes, Grid};
use warplock_toolchain::{Cubin, Error as ToolchainError};

use super::{AS_BUILT, Goal, Pipeline, Threads, target_of_entry};
use crate::{DumpFile, Error, Explanation, KernelReview, Result, Reviewer};

impl Reviewer {
    /// What the kernels of a core dump wait for. An `earlier` dump of the same process tells stuck from slow.
    #[doc(hidden)]
    pub fn explain(&self, file: &DumpFile, earlier: Option<&DumpFile>) -> Result<Explanation> {
        let progress = ProgressBar::hidden();
        let pipeline = Pipeline::new(self, &file.input, Goal::Verdicts, Threads::This, &progress);
        let (dump, earlier) = (file.parse()?, earlier.map(DumpFile::parse).transpose()?);
        let mut launches = Vec::new();
        for grid in &dump.grids {
            let Some(kernel) = pipeline.running_kernel(grid)? else { continue };
            let earlier = earlier.as_ref().map(|dump| &dump.grids[..]);
            let hang = kernel.code.as_ref().map(|code| code.explain(grid, earlier));
            launches.extend(hang.map(|hang| (grid.gpu, kernel, hang)));
        }
        launches.sort_by(|(_, a, _), (_, b, _)| a.subject().cmp(&b.subject()));
        Ok(Explanation { file: file.input.file.clone(), gpus: dump.gpus, launches })
    }
}

impl Pipeline<'_> {
    pub(super) fn core_dump(&self) -> Result<Vec<KernelReview>> {
        let file = DumpFile::of_input(self.input.clone())?;
        let grids = file.parse()?.grids;
        if grids.is_empty() {
            return Err(Error::NothingRunning(self.input.file.clone()));
        }
        let mut kernels = Vec::new();
        for grid in &grids {
            let Some(mut kernel) = self.running_kernel(grid)? else { continue };
            let Some(code) = kernel.code.take() else { continue };
            let attributes = Attributes::of_cubin(grid.cubin);
            let launch = grid.launch(&attributes);
            let mut options = self.options(grid.symbol, &attributes, None);
            (options.launch, options.callee) = (Some(&launch), None);
            kernel.analysis = code.analyse(&options);
            kernels.push(kernel.with_code(code));
        }
        Ok(kernels)
    }

    /// The code of a launch, not yet analysed. `None` if it was not asked for.
    fn running_kernel(&self, grid: &Grid<'_>) -> Result<Option<KernelReview>> {
        let Some(name) = self.wanted_name(grid.symbol) else { return Ok(None) };
        let mut cubin = tempfile::NamedTempFile::new().map_err(ToolchainError::NoScratchSpace)?;
        cubin.write_all(grid.cubin).map_err(ToolchainError::NoScratchSpace)?;
        let functions = grid.functions();
        let listing =
            self.reviewer.toolchain.disassemble_only(&Cubin::at(cubin.path()), &functions);
        let listing = listing.map_err(|error| self.damaged(error))?;
        let listing = self.parse(&listing)?;
        let entry =
            listing.kernels().find(|entry| entry.symbol() == grid.symbol).ok_or_else(|| {
                Error::Damaged {
                    file: self.input.file.clone(),
                    reason: format!("it lacks the code of `{name}`"),
                }
            })?;
        let target = target_of_entry(&entry);
        if let Some(target) = target.filter(|&target| !self.wants_cubin(target)) {
            self.note(|notes| _ = notes.other_targets.insert(target));
            return Ok(None);
        }
        let review = KernelReview::new(grid.symbol, target, AS_BUILT.into(), Analysis::default());
        Ok(Some(review.with_code(entry.read_with(&functions))))
    }
}
