//! Machine code for one GPU architecture.

use std::path::{Path, PathBuf};

use object::ReadCache;
use warplock_formats::cubin::{self, Index};

use crate::{Error, Result, Tool};

/// A cubin file.
#[derive(Clone, Debug)]
pub struct Cubin {
    path: PathBuf,
    /// Its name in the cache. Listings of other cubins are not kept: a library's run to gigabytes.
    pub(crate) key: Option<String>,
    assembler: Option<Tool>,
}

impl Cubin {
    /// The cubin in this file.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), key: None, assembler: None }
    }

    pub(crate) fn cached(path: PathBuf, key: String, assembler: Tool) -> Self {
        Self { path, key: Some(key), assembler: Some(assembler) }
    }

    /// The ptxas that made it, if that was run here.
    #[doc(hidden)]
    pub fn assembler(&self) -> Option<&Tool> {
        self.assembler.as_ref()
    }

    /// Its architecture and its kernels. This disassembles nothing.
    #[doc(hidden)]
    pub fn index(&self) -> Result<Index> {
        self.inspect(|file| Index::read(file))
    }

    /// The numbers by which nvdisasm knows these kernels and their callees.
    pub(crate) fn with_callees(&self, kernels: &[&str]) -> Result<Vec<usize>> {
        self.inspect(|file| cubin::with_callees(file, kernels))
    }

    fn inspect<T>(
        &self,
        read: impl FnOnce(&ReadCache<fs_err::File>) -> object::Result<T>,
    ) -> Result<T> {
        read(&ReadCache::new(fs_err::File::open(&self.path)?)).map_err(|error| {
            Error::DamagedBinary { file: self.path.clone(), reason: error.to_string() }
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its bytes, as the driver loads them.
    ///
    /// # Errors
    ///
    /// If the file cannot be read.
    pub fn read(&self) -> Result<Vec<u8>> {
        Ok(fs_err::read(&self.path)?)
    }
}
