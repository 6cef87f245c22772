//! A core dump on disk, and what its kernels wait for.

use std::path::{Path, PathBuf};

use fs_err as fs;
use memmap2::Mmap;
use warplock_sass::{CoreDump, Hang};

use crate::{Error, KernelReview, Result};

/// The file is mapped, so that the gigabytes of memory in it are not read.
#[derive(Debug)]
pub struct DumpFile {
    name: PathBuf,
    bytes: Mmap,
}

impl DumpFile {
    /// Opens `path`, which errors call `name`.
    ///
    /// # Errors
    ///
    /// If it cannot be read.
    pub fn open(path: &Path, name: &Path) -> Result<Self> {
        if !fs::metadata(path)?.is_file() {
            return Err(Error::NotAFile(name.to_owned()));
        }
        // SAFETY: a dump is written once, by a process that then aborts, so the bytes do not change under the map.
        let bytes = unsafe { Mmap::map(&fs::File::open(path)?) }?;
        Ok(Self { name: name.to_owned(), bytes })
    }

    pub(crate) fn parse(&self) -> Result<CoreDump<'_>> {
        CoreDump::parse(&self.bytes).map_err(|reason| Error::BadDump {
            file: self.name.clone(),
            reason: reason.to_string(),
        })
    }

    /// What a kernel whose code is at hand waits for, if it was running.
    ///
    /// # Errors
    ///
    /// If this is not a whole core dump.
    pub fn hang_of(&self, kernel: &KernelReview) -> Result<Option<Hang>> {
        let dump = self.parse()?;
        let grid = dump.grids.iter().find(|grid| grid.symbol == kernel.symbol);
        Ok(kernel.sass().zip(grid).map(|(code, grid)| code.explain(grid)))
    }
}
