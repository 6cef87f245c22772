//! Finds the inputs in a folder, an archive or a pipe, which may hold more of each.

use std::{
    collections::HashSet,
    io::{self, Read},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use fs_err as fs;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};
use warplock_formats::{
    recording::{DRAFT_FILE, Document},
    text,
};
use warplock_toolchain::{Embedded, Error as ToolchainError, Language, files};

use super::{Form, Input, Kind, container::Container, head, jit_cache, recording, repeats};
use crate::{Error, Result};

/// What the members of all archives in one input may add up to.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 16 << 30;
/// Containers within each other. A `.tar.gz` is two.
pub(crate) const MAX_DEPTH: usize = 8;
/// The largest file of an unknown format that is searched for GPU code. Larger ones are mostly data sets and weights.
const MAX_SEARCHED_BYTES: u64 = 256 << 20;
/// What `zstd --long=31` needs.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;

/// The inputs that a path stands for.
#[derive(Debug, Default)]
pub struct Contents {
    /// Itself, or the files in it that have GPU code.
    pub inputs: Vec<Input>,
    /// One for each file that could not be read.
    pub errors: Vec<Error>,
    /// The files that are left out because others have all their GPU code.
    pub duplicates: usize,
    /// Files in it that define kernels and are left out, since only their build knows how to compile them.
    pub sources: Vec<PathBuf>,
    /// Files in it of an unknown format that are too large to search.
    pub unsearched: Vec<PathBuf>,
}

impl Contents {
    /// `-` is the standard input. `form` overrides what a file's content and name say.
    pub fn of(path: &Path, form: Option<Form>) -> Self {
        let progress = spinner();
        let mut search = Search {
            found: Self::default(),
            documents: Vec::new(),
            form,
            room: MAX_UNPACKED_BYTES,
            progress,
        };
        let outcome = search.start(path);
        let mut found = search.found;
        found.errors.extend(outcome.err());
        recording::attach(&mut found, search.documents);
        jit_cache::recognise(&mut found);
        found.duplicates = repeats::drop_from(&mut found.inputs);
        if found.inputs.is_empty() && found.errors.is_empty() {
            let sources = std::mem::take(&mut found.sources);
            found.errors.push(Error::NothingBuilt { file: path.to_owned(), sources });
        }
        found
    }
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("Searching {spinner} {pos} files");
    ProgressBar::new_spinner()
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

pub(super) struct Search {
    found: Contents,
    documents: Vec<recording::Found>,
    form: Option<Form>,
    /// What is left of [`MAX_UNPACKED_BYTES`].
    room: u64,
    progress: ProgressBar,
}

/// A file that the search has come to.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    /// For a member, that of its archive joined to its own.
    pub(super) name: &'a Path,
    /// Whether it can be opened by that name.
    is_on_disk: bool,
    /// Whether it is one of several, and so may be anything.
    is_found: bool,
    /// What its archive declares.
    size: Option<u64>,
    pub(super) depth: usize,
}

impl Item<'_> {
    pub(super) fn member(self, name: &Path, size: u64) -> Item<'_> {
        Item { name, is_on_disk: false, is_found: true, size: Some(size), depth: self.depth + 1 }
    }

    pub(super) fn name_of(self, member: &str) -> PathBuf {
        self.name.join(member.trim_start_matches("./").trim_start_matches('/'))
    }

    pub(super) fn damaged(self, reason: impl std::fmt::Display) -> Error {
        Error::DamagedArchive { file: self.name.to_owned(), reason: reason.to_string() }
    }
}

impl Search {
    fn start(&mut self, name: &Path) -> Result<()> {
        let piped = Item { name, is_on_disk: false, is_found: false, size: None, depth: 0 };
        if name == "-" {
            return self.visit(Item { name: "stdin".as_ref(), ..piped }, &mut io::stdin());
        }
        let kind = fs::metadata(name)?.file_type();
        if kind.is_file() || kind.is_fifo() {
            self.visit(Item { is_on_disk: kind.is_file(), ..piped }, &mut fs::File::open(name)?)
        } else if kind.is_dir() && !name.join("Cargo.toml").exists() {
            self.folder(name)
        } else {
            Input::open(name).map(|package| self.found.inputs.push(package))
        }
    }

    /// One file that fails does not hide the others, but a limit ends the search.
    pub(super) fn survive(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(limit @ (Error::UnpacksTooLarge(_) | Error::NestedTooDeep(_))) => Err(limit),
            Err(full @ Error::Toolchain(ToolchainError::NoScratchSpace(_))) => Err(full),
            outcome => {
                self.found.errors.extend(outcome.err());
                Ok(())
            }
        }
    }

    fn folder(&mut self, folder: &Path) -> Result<()> {
        let mut seen = HashSet::new();
        let is_new = |entry: &DirEntry| {
            entry.path().metadata().map_or(true, |file| seen.insert((file.dev(), file.ino())))
        };
        let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(is_new) {
            let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
            let outcome = match entry {
                Ok(entry) if entry.file_type().is_file() => self.file_on_disk(entry.path(), 0),
                // A link that leads nowhere or back holds no code.
                Err(error) if !error.io_error().is_none_or(is_missing) => {
                    Err(io::Error::other(error).into())
                }
                _ => Ok(()),
            };
            self.survive(outcome)?;
        }
        Ok(())
    }

    pub(super) fn file_on_disk(&mut self, name: &Path, depth: usize) -> Result<()> {
        self.visit(
            Item { name, is_on_disk: true, is_found: true, size: None, depth },
            &mut fs::File::open(name)?,
        )
    }

    pub(super) fn visit(&mut self, item: Item<'_>, file: &mut dyn Read) -> Result<()> {
        self.progress.inc(1);
        let head = head(file).map_err(|error| item.damaged(error))?;
        let whole = &mut head.as_slice().chain(file);
        let chosen = self.form.filter(|_| !item.is_found);
        let Some(container) = Container::of(&head) else {
            return self.code(item, &head, whole, chosen);
        };
        if item.depth >= MAX_DEPTH {
            return Err(Error::NestedTooDeep(item.name.to_owned()));
        }
        let unpacked = Item { is_on_disk: false, size: None, depth: item.depth + 1, ..item };
        match container {
            Container::Gzip => self.visit(unpacked, &mut flate2::read::MultiGzDecoder::new(whole)),
            Container::Zstd => {
                let mut decoder = zstd::Decoder::new(whole)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                self.visit(unpacked, &mut decoder)
            }
            Container::Tar => self.tar(item, whole),
            Container::Zip => self.zip(item, &save(item, whole, MAX_UNPACKED_BYTES)?.0),
            Container::Thin if item.is_on_disk => self.thin(item),
            Container::Thin => self.unread(
                item,
                "a thin archive that has left its folder",
                "name it where it was built",
            ),
            Container::Other(format) => {
                self.unread(item, &format!("packed as {format}"), "unpack it first")
            }
        }
    }

    fn code(
        &mut self,
        item: Item<'_>,
        head: &[u8],
        file: &mut dyn Read,
        chosen: Option<Form>,
    ) -> Result<()> {
        if item.name.file_name() == Some(DRAFT_FILE.as_ref()) {
            return Ok(());
        }
        if chosen.is_none() && Document::is_claimed_by(item.name, &text::decode(head)) {
            return self.document(item, file);
        }
        let form = match item.is_found {
            true => Form::of_found(item.name, head),
            false => chosen.or_else(|| Form::of(item.name, head)),
        };
        if form.is_none() && text::decode(head).contains('\0') {
            return self.data(item, head, file);
        }
        if form.is_none() && item.is_found {
            self.found
                .sources
                .extend(defines_kernels(item.name, head).then(|| item.name.to_owned()));
            return Ok(());
        }
        let saved = save(item, file, form.unwrap_or(Form::Printout).limit())?;
        self.add(item, head, form, saved)
    }

    fn document(&mut self, item: Item<'_>, file: &mut dyn Read) -> Result<()> {
        let mut bytes = Vec::new();
        file.take(recording::MAX_DOCUMENT_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| item.damaged(error))?;
        let document = match bytes.len() as u64 {
            ..=recording::MAX_DOCUMENT_BYTES => Document::parse(&bytes),
            _ => Err(format!(
                "is over the limit of {} MiB; leave out some launches or contents",
                recording::MAX_DOCUMENT_BYTES >> 20
            )),
        };
        let document = document.map_err(|reason| recording::bad(item.name, reason))?;
        self.documents.push(recording::Found {
            file: item.name.to_owned(),
            is_on_disk: item.is_on_disk,
            document,
        });
        Ok(())
    }

    /// GPU code may lie anywhere in a file of an unknown format, as in the MLIR bytecode that CuTe DSL caches.
    fn data(&mut self, item: Item<'_>, head: &[u8], file: &mut dyn Read) -> Result<()> {
        let is_small = !item.is_on_disk || fs::metadata(item.name)?.len() <= MAX_SEARCHED_BYTES;
        let saved = match save(item, file, MAX_SEARCHED_BYTES) {
            Err(Error::TooLarge { .. }) => None,
            saved => is_small.then_some(saved?),
        };
        let has_code = |path: &Path| !Embedded::ranges(path).is_ok_and(|code| code.is_empty());
        match saved {
            Some(saved) if has_code(&saved.0) => self.add(item, head, Some(Form::Binary), saved),
            _ if !item.is_found => Err(Error::Foreign(item.name.to_owned())),
            Some(_) => Ok(()),
            None => {
                self.found.unsearched.push(item.name.to_owned());
                Ok(())
            }
        }
    }

    fn add(
        &mut self,
        item: Item<'_>,
        head: &[u8],
        form: Option<Form>,
        (path, scratch): Saved,
    ) -> Result<()> {
        if scratch.is_some() && item.size.is_none() {
            self.spend(item, fs::metadata(&path)?.len())?;
        }
        let input = Input::of_file(&path, item.name, head, form)?;
        self.found.inputs.push(Input {
            is_found: item.is_found,
            scratch: scratch.map(Arc::new),
            ..input
        });
        Ok(())
    }

    pub(super) fn unread(&mut self, item: Item<'_>, what: &str, remedy: &str) -> Result<()> {
        let reason = format!("is {what}; {remedy}");
        if !item.is_found {
            return Err(Error::Unopened { file: item.name.to_owned(), reason });
        }
        self.leave_unknown(item, &reason);
        Ok(())
    }

    /// Has the reports give `item` the verdict `unknown`.
    pub(super) fn leave_unknown(&mut self, item: Item<'_>, reason: &str) {
        let (kind, file) = (
            Kind::Unread { what: "packed code", reason: format!("it {reason}") },
            item.name.to_owned(),
        );
        self.found.inputs.push(Input { is_found: true, ..Input::new(kind, file) });
    }

    pub(super) fn spend(&mut self, item: Item<'_>, bytes: u64) -> Result<()> {
        let room = self.room.checked_sub(bytes);
        self.room = room.ok_or_else(|| Error::UnpacksTooLarge(item.name.to_owned()))?;
        Ok(())
    }
}

/// Where a file is on disk, and the folder that it had to be copied to, if any.
type Saved = (PathBuf, Option<TempDir>);

/// Copies `file` unless it is on disk. `limit` is the largest copy.
fn save(item: Item<'_>, file: &mut dyn Read, limit: u64) -> Result<Saved> {
    if item.is_on_disk {
        return Ok((item.name.to_owned(), None));
    }
    let too_large = || Error::TooLarge { file: item.name.to_owned(), limit };
    if item.size.is_some_and(|size| size > limit) {
        return Err(too_large());
    }
    let scratch = files::scratch_folder()?;
    // An archive's names are never trusted with a path.
    let path = scratch.path().join("input");
    let mut copy = fs::File::create(&path).map_err(ToolchainError::NoScratchSpace)?;
    match io::copy(&mut file.take(limit + 1), &mut copy) {
        Ok(length) if item.size.is_some_and(|size| size != length) => {
            Err(item.damaged("it is not of the size that its archive gives"))
        }
        Ok(length) if length > limit => Err(too_large()),
        Ok(_) => Ok((path, Some(scratch))),
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
            ) =>
        {
            Err(ToolchainError::NoScratchSpace(error).into())
        }
        Err(error) => Err(item.damaged(error)),
    }
}

fn defines_kernels(name: &Path, head: &[u8]) -> bool {
    let mark = match Language::of_name(name) {
        Some(Language::Cuda) => "__global__",
        Some(Language::Rust) => "\"ptx-kernel\"",
        _ => return false,
    };
    text::decode(head).contains(mark)
}
