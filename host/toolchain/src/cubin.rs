//! Machine code for one GPU architecture.

use std::path::{Path, PathBuf};

use crate::Result;

/// A cubin file.
#[derive(Clone, Debug)]
pub struct Cubin {
    path: PathBuf,
    /// Its name in the cache. Listings of other cubins are not kept: a library's run to gigabytes.
    pub(crate) key: Option<String>,
}

impl Cubin {
    /// The cubin in this file.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), key: None }
    }

    pub(crate) fn cached(path: PathBuf, key: String) -> Self {
        Self { path, key: Some(key) }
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
