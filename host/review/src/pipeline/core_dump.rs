//! The way from a core dump: each kernel that was running, with the launch that it had.

use std::{io::Write, path::Path};

use itertools::Itertools;
use warplock_sass::{Analysis, Attributes, Grid, Kernel, Options};
use warplock_toolchain::{Cubin, Error as ToolchainError};

use super::{AS_BUILT, Goal, Pipeline, target_of_entry};
use crate::{DumpFile, Error, KernelReview, Result};

impl Pipeline<'_> {
    pub(super) fn core_dump(&self, path: &Path) -> Result<Vec<KernelReview>> {
        let file = DumpFile::open(path, &self.input.file)?;
        let grids = file.parse()?.grids;
        if grids.is_empty() {
            return Err(Error::NothingRunning(self.input.file.clone()));
        }
        let wanted = grids.iter().filter_map(|grid| Some((grid, self.wanted_name(grid.symbol)?)));
        wanted.map(|(grid, name)| self.grid(grid, name)).flatten_ok().collect()
    }

    fn grid(&self, grid: &Grid<'_>, name: String) -> Result<Option<KernelReview>> {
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
        let code = entry.read_with(&functions);
        let (analysis, hang) = match self.goal {
            Goal::Waits => (Analysis::default(), Some(code.explain(grid))),
            _ => (analyse_as_launched(&code, grid), None),
        };
        Ok(Some(KernelReview {
            callee: None,
            symbol: grid.symbol.to_owned(),
            name,
            target,
            assembler: AS_BUILT.into(),
            analysis,
            hang,
            code: Some(code),
            cubin: None,
            module: None,
        }))
    }
}

fn analyse_as_launched(code: &Kernel, grid: &Grid<'_>) -> Analysis {
    let attributes = Attributes::of_cubin(grid.cubin);
    let launch = grid.launch(&attributes);
    let mut options = Options::default();
    options.block = Some(grid.block);
    options.launch = Some(&launch);
    options.attributes = Some(&attributes);
    code.analyse(&options)
}
