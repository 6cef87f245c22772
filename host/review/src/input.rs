//! Tells the kinds of input apart, by content alone.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use fs_err as fs;
use warplock_toolchain::Source;

use crate::{Error, Result};

/// A listing is held in memory whole.
const MAX_LISTING_BYTES: u64 = 1 << 30;
/// A binary is unpacked into the temporary folder.
const MAX_BINARY_BYTES: u64 = 4 << 30;
/// Enough to get past the ELF sections that nvdisasm prints ahead of the code.
const HEAD_BYTES: u64 = 256 << 10;

/// Something with GPU kernels in it.
#[derive(Clone, Debug)]
pub struct Input(pub(crate) Kind);

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Source(Source),
    Cubin(PathBuf),
    Binary(PathBuf),
    Listing(PathBuf),
}

impl Input {
    /// Opens a cubin; a fatbin, object, library or executable; a saved nvdisasm or cuobjdump listing; PTX,
    /// CUDA C++ or a Rust file; or the folder of a cargo package.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is none of those, or is over the limit for its kind: 4 GiB for a binary,
    /// 1 GiB for a listing and 256 MiB for source.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            return Ok(Source::read(path)?.into());
        }
        if !metadata.is_file() {
            return Err(Error::NotAFile(path.to_owned()));
        }
        let within = |limit| match metadata.len() <= limit {
            true => Ok(path.to_owned()),
            false => Err(Error::TooLarge { file: path.to_owned(), limit }),
        };

        let mut head = Vec::new();
        fs::File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
        if elf_section_table(&head).is_some_and(|offset| offset >= metadata.len()) {
            let reason = "it ends before its section table".to_owned();
            return Err(Error::Damaged { file: path.to_owned(), reason });
        }
        let text = encoding_rs::UTF_8.decode(&head).0;
        Ok(Self(if is_cubin(&head) {
            Kind::Cubin(within(MAX_BINARY_BYTES)?)
        } else if is_binary(&head) {
            Kind::Binary(within(MAX_BINARY_BYTES)?)
        } else if text.trim().is_empty() {
            return Err(Error::Empty(path.to_owned()));
        } else if warplock_sass::is_listing(&text) && !is_source_that_quotes_one(&text) {
            Kind::Listing(within(MAX_LISTING_BYTES)?)
        } else {
            Kind::Source(Source::read(path).map_err(|error| match error {
                warplock_toolchain::Error::UnknownLanguage(file) => Error::Foreign(file),
                error => error.into(),
            })?)
        }))
    }

    /// Changes how it is built, if it is source code.
    #[must_use]
    pub fn map_source(self, change: impl FnOnce(Source) -> Source) -> Self {
        match self.0 {
            Kind::Source(source) => change(source).into(),
            _ => self,
        }
    }

    /// The source code, if that is what it is.
    pub fn source(&self) -> Option<&Source> {
        match &self.0 {
            Kind::Source(source) => Some(source),
            _ => None,
        }
    }

    /// The file that reports name.
    pub(crate) fn file(&self) -> PathBuf {
        match &self.0 {
            Kind::Source(source) => source.file(),
            Kind::Cubin(path) | Kind::Binary(path) | Kind::Listing(path) => path.clone(),
        }
    }
}

impl From<Source> for Input {
    fn from(source: Source) -> Self {
        Self(Kind::Source(source))
    }
}

const ELF: &[u8] = b"\x7fELF";

fn is_cubin(head: &[u8]) -> bool {
    const EM_CUDA: u16 = 190;
    head.starts_with(ELF) && head.get(18..20) == Some(&EM_CUDA.to_le_bytes())
}

/// Where a 64-bit ELF file says that its section table is. cuobjdump takes one without it to have no GPU code.
fn elf_section_table(head: &[u8]) -> Option<u64> {
    let header = head.strip_prefix(ELF).filter(|header| header.first() == Some(&2))?;
    Some(u64::from_le_bytes(*header.get(36..)?.first_chunk()?))
}

fn is_source_that_quotes_one(text: &str) -> bool {
    text.contains("__global__") || text.contains("#![no_std]")
}

fn is_binary(head: &[u8]) -> bool {
    const ARCHIVE: &[u8] = b"!<arch>\n";
    const FATBIN: &[u8] = &0xba55_ed50_u32.to_le_bytes();
    [ELF, ARCHIVE, FATBIN].iter().any(|magic| head.starts_with(magic))
}

/// A text file, however it was saved.
pub(crate) fn read_text(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.into_owned())
}

/// A saved listing, without the colours of a terminal or the hard spaces of a web page.
pub(crate) fn read_listing(path: &Path) -> std::io::Result<String> {
    let text = read_text(path)?;
    if !text.contains(['\x1b', '\u{a0}']) {
        return Ok(text);
    }
    Ok(anstream::adapter::strip_str(&text).to_string().replace('\u{a0}', " "))
}
