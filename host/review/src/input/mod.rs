//! What can be reviewed, and how a file is opened as that.

mod archive;
mod container;
mod contents;
mod form;
mod jit_cache;
mod listing;
mod recording;
mod repeats;

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use contents::Contents;
pub(crate) use contents::{MAX_DEPTH, MAX_UNPACKED_BYTES};
pub use form::Form;
use fs_err as fs;
pub(crate) use listing::bare_listing;
pub(crate) use recording::Recorded;
use tempfile::TempDir;
use warplock_formats::text;
use warplock_toolchain::{Error as ToolchainError, Source};

use crate::{Error, Result};

/// A listing is held in memory whole.
const MAX_LISTING_BYTES: u64 = 1 << 30;
/// A binary is unpacked into the temporary folder.
const MAX_BINARY_BYTES: u64 = 4 << 30;
/// Enough to get past the ELF sections that nvdisasm prints ahead of the code.
const HEAD_BYTES: u64 = 256 << 10;

/// Something with GPU kernels in it.
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) kind: Kind,
    /// The file that reports name.
    pub(crate) file: PathBuf,
    /// Whether it came out of a folder or an archive, and was not named itself.
    pub(crate) is_found: bool,
    /// What tells it from the other builds of its kernels in a compiler's cache.
    pub(crate) variant: Option<String>,
    /// The PTX that it was assembled from, if it is a cubin in such a cache.
    pub(crate) ptx: Option<Box<Self>>,
    /// What the compiler generated for it and kept there: Triton's IR, or TileLang's CUDA C++.
    pub(crate) generated_source: Option<PathBuf>,
    /// The launches of its kernels, if a recording has them.
    pub(crate) recorded: Option<Arc<Recorded>>,
    /// Where it was unpacked.
    scratch: Option<Arc<TempDir>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Source(Source),
    Cubin(PathBuf),
    /// With the pieces of it that another input has too.
    Binary {
        path: PathBuf,
        repeats: Vec<usize>,
    },
    /// A listing, PTX modules or both.
    Printout(PathBuf),
    CoreDump(PathBuf),
    /// What may hold GPU code, and why it was not read.
    Unread {
        what: &'static str,
        reason: String,
    },
}

impl Input {
    /// Opens a cubin; a GPU core dump; a fatbin, object, library or executable; saved output of nvdisasm or cuobjdump; PTX,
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
        let head = head(&mut fs::File::open(path)?)?;
        Self::of_file(path, path, &head, Form::of(path, &head))
    }

    /// The file at `path`, which starts with `head` and is known to the user as `name`.
    fn of_file(path: &Path, name: &Path, head: &[u8], form: Option<Form>) -> Result<Self> {
        let (file, length) = (name.to_owned(), fs::metadata(path)?.len());
        if text::decode(head).trim().is_empty() {
            return Err(Error::Empty(file));
        }
        // Any size will do, since little of it is read.
        if warplock_formats::cubin::is_core_dump(head) {
            return Ok(Self::core_dump(path, name));
        }
        if elf_section_table(head).is_some_and(|offset| offset >= length) {
            let reason = "it ends before its section table".to_owned();
            return Err(Error::Damaged { file, reason });
        }
        if let Some(limit) = form.map(Form::limit).filter(|&limit| length > limit) {
            return Err(Error::TooLarge { file, limit });
        }
        let kind = match form {
            Some(Form::Binary) if warplock_formats::cubin::is_cubin(head) => {
                Kind::Cubin(path.to_owned())
            }
            Some(Form::Binary) => Kind::Binary { path: path.to_owned(), repeats: Vec::new() },
            Some(Form::Printout) => Kind::Printout(path.to_owned()),
            Some(Form::Source(_)) if length > Source::MAX_BYTES => {
                return Err(ToolchainError::SourceTooLarge(file).into());
            }
            Some(Form::Source(language)) => {
                Kind::Source(Source::saved(path, language, text::read(path)?))
            }
            // What marks source may lie beyond its head.
            None => match Source::read(path) {
                Err(ToolchainError::UnknownLanguage(_)) => return Err(Error::Foreign(file)),
                source => Kind::Source(source?),
            },
        };
        Ok(Self::new(kind, file))
    }

    pub(crate) fn core_dump(path: &Path, name: &Path) -> Self {
        Self::new(Kind::CoreDump(path.to_owned()), name.to_owned())
    }

    fn new(kind: Kind, file: PathBuf) -> Self {
        Self {
            kind,
            file,
            is_found: false,
            variant: None,
            ptx: None,
            generated_source: None,
            recorded: None,
            scratch: None,
        }
    }

    /// Changes how it is built, if it is source code.
    #[must_use]
    pub fn map_source(self, change: impl FnOnce(Source) -> Source) -> Self {
        let Kind::Source(source) = self.kind else { return self };
        let source = change(source);
        let file = if self.scratch.is_some() { self.file } else { source.file() };
        Self { kind: Kind::Source(source), file, ..self }
    }

    /// The source code, if that is what it is.
    pub fn source(&self) -> Option<&Source> {
        match &self.kind {
            Kind::Source(source) => Some(source),
            _ => None,
        }
    }

    /// The file that reports name.
    #[doc(hidden)]
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The bytes of its file, unless that is source or a core dump.
    #[doc(hidden)]
    pub fn size(&self) -> u64 {
        self.path().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len())
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.kind {
            Kind::Cubin(path) | Kind::Binary { path, .. } | Kind::Printout(path) => Some(path),
            Kind::Source(_) | Kind::CoreDump(_) | Kind::Unread { .. } => None,
        }
    }
}

impl From<Source> for Input {
    fn from(source: Source) -> Self {
        let file = source.file();
        Self::new(Kind::Source(source), file)
    }
}

/// As much of a file as its form is told by.
fn head(file: &mut dyn Read) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head).map(|_| head)
}

/// Where a 64-bit ELF file says that its section table is.
fn elf_section_table(head: &[u8]) -> Option<u64> {
    let header = head.strip_prefix(warplock_formats::cubin::ELF_MAGIC)?;
    let offset = header.get(36..).filter(|_| header[0] == 2)?.first_chunk()?;
    Some(u64::from_le_bytes(*offset))
}
