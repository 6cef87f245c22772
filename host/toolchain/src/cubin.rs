//! Machine code for one GPU architecture.

use std::path::{Path, PathBuf};

use object::{Endianness, Object, ObjectSymbol, ReadCache, read::elf::ElfFile64};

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
    pub fn assembler(&self) -> Option<&Tool> {
        self.assembler.as_ref()
    }

    /// The symbols of its kernels. This disassembles nothing.
    ///
    /// # Errors
    ///
    /// If the file is not a whole cubin.
    pub fn kernels(&self) -> Result<Vec<String>> {
        /// The bit of `st_other` that marks a kernel.
        const ENTRY: u8 = 0x10;
        let file = ReadCache::new(fs_err::File::open(&self.path)?);
        let damaged = |error: object::Error| Error::DamagedBinary {
            file: self.path.clone(),
            reason: error.to_string(),
        };
        let elf = ElfFile64::<Endianness, _>::parse(&file).map_err(damaged)?;
        let kernels = elf
            .symbols()
            .filter(|it| it.is_definition() && it.elf_symbol().st_other.0 & ENTRY != 0);
        kernels.map(|kernel| Ok(kernel.name().map_err(damaged)?.to_owned())).collect()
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
