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
use object::{ReadCache, read::archive::ArchiveFile};
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};
use warplock_toolchain::{Error as ToolchainError, Language};

use super::{Form, Input, Kind, MAX_BINARY_BYTES, form::Container, head, repeats, text};
use crate::{Error, Result};

/// What the members of all archives in one input may add up to.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 16 << 30;
/// Containers within each other. A `.tar.gz` is two.
pub(crate) const MAX_DEPTH: usize = 8;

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
}

impl Contents {
    /// `-` is the standard input. `form` overrides what a file's content and name say.
    pub fn of(path: &Path, form: Option<Form>) -> Self {
        let progress = spinner();
        let mut search =
            Search { found: Self::default(), form, room: MAX_UNPACKED_BYTES, progress };
        let outcome = search.start(path);
        let mut found = search.found;
        found.errors.extend(outcome.err());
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

struct Search {
    found: Contents,
    form: Option<Form>,
    /// What is left of [`MAX_UNPACKED_BYTES`].
    room: u64,
    progress: ProgressBar,
}

/// A file that the search has come to.
#[derive(Clone, Copy)]
struct Item<'a> {
    /// For a member, that of its archive joined to its own.
    name: &'a Path,
    /// Whether it can be opened by that name.
    is_on_disk: bool,
    /// Whether it is one of several, and so may be anything.
    is_found: bool,
    /// What its archive declares.
    size: Option<u64>,
    depth: usize,
}

impl Item<'_> {
    fn member(self, name: &Path, size: u64) -> Item<'_> {
        Item { name, is_on_disk: false, is_found: true, size: Some(size), depth: self.depth + 1 }
    }

    fn name_of(self, member: &str) -> PathBuf {
        self.name.join(member.trim_start_matches("./").trim_start_matches('/'))
    }

    fn damaged(self, reason: impl std::fmt::Display) -> Error {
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
    fn survive(&mut self, outcome: Result<()>) -> Result<()> {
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

    fn file_on_disk(&mut self, name: &Path, depth: usize) -> Result<()> {
        self.visit(
            Item { name, is_on_disk: true, is_found: true, size: None, depth },
            &mut fs::File::open(name)?,
        )
    }

    fn visit(&mut self, item: Item<'_>, file: &mut dyn Read) -> Result<()> {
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
            Container::Zstd => self.visit(unpacked, &mut zstd::Decoder::new(whole)?),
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
        let form = match item.is_found {
            true => Form::of_found(item.name, head),
            false => chosen.or_else(|| Form::of(item.name, head)),
        };
        if item.is_found && form.is_none() {
            self.found
                .sources
                .extend(defines_kernels(item.name, head).then(|| item.name.to_owned()));
            return Ok(());
        }
        if form.is_none() && text::decode(head).contains('\0') {
            return Err(Error::Foreign(item.name.to_owned()));
        }
        let (path, scratch) = save(item, file, form.unwrap_or(Form::Printout).limit())?;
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

    fn unread(&mut self, item: Item<'_>, what: &str, remedy: &str) -> Result<()> {
        let (file, reason) = (item.name.to_owned(), format!("is {what}; {remedy}"));
        if !item.is_found {
            return Err(Error::Unopened { file, reason });
        }
        let kind = Kind::Unread(format!("it {reason}"));
        self.found.inputs.push(Input { kind, file, is_found: true, scratch: None });
        Ok(())
    }

    fn spend(&mut self, item: Item<'_>, bytes: u64) -> Result<()> {
        let room = self.room.checked_sub(bytes);
        self.room = room.ok_or_else(|| Error::UnpacksTooLarge(item.name.to_owned()))?;
        Ok(())
    }

    fn zip(&mut self, item: Item<'_>, path: &Path) -> Result<()> {
        let file = io::BufReader::new(fs::File::open(path)?);
        let mut zip = zip::ZipArchive::new(file).map_err(|error| item.damaged(error))?;
        let mut members = Vec::new();
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index).map_err(|error| item.damaged(error))?;
            self.spend(item, member.size())?;
            members
                .push((item.name_of(&String::from_utf8_lossy(member.name_raw())), member.size()));
        }
        for (index, (name, size)) in members.iter().enumerate() {
            let item = item.member(name, *size);
            let member = zip.by_index(index).map_err(|error| item.damaged(error));
            let outcome = member.and_then(|mut member| self.visit(item, &mut member));
            self.survive(outcome)?;
        }
        Ok(())
    }

    fn tar(&mut self, item: Item<'_>, file: &mut dyn Read) -> Result<()> {
        let mut tar = tar::Archive::new(file);
        for member in tar.entries().map_err(|error| item.damaged(error))? {
            let mut member = member.map_err(|error| item.damaged(error))?;
            let (name, size) =
                (item.name_of(&String::from_utf8_lossy(&member.path_bytes())), member.size());
            self.spend(item, size)?;
            if size > 0 || member.header().entry_type().is_file() {
                let outcome = self.visit(item.member(&name, size), &mut member);
                self.survive(outcome)?;
            }
        }
        // Two empty blocks end it, of which one has been read. A compressor's checksum follows.
        let rest = io::copy(&mut tar.into_inner().take(MAX_BINARY_BYTES), &mut io::sink());
        match rest.map_err(|error| item.damaged(error))? {
            0 => Err(item.damaged("it has no end mark")),
            _ => Ok(()),
        }
    }

    fn thin(&mut self, item: Item<'_>) -> Result<()> {
        let file = ReadCache::new(fs::File::open(item.name)?);
        for member in ArchiveFile::parse(&file).map_err(|error| item.damaged(error))?.members() {
            let name = member.map_err(|error| item.damaged(error))?.name();
            let path = item.name.with_file_name("").join(&*String::from_utf8_lossy(name));
            let outcome = self.file_on_disk(&path, item.depth + 1);
            self.survive(outcome)?;
        }
        Ok(())
    }
}

/// Where `file` is on disk, and the folder that it had to be copied to, if any.
fn save(item: Item<'_>, file: &mut dyn Read, limit: u64) -> Result<(PathBuf, Option<TempDir>)> {
    if item.is_on_disk {
        return Ok((item.name.to_owned(), None));
    }
    let too_large = || Error::TooLarge { file: item.name.to_owned(), limit };
    if item.size.is_some_and(|size| size > limit) {
        return Err(too_large());
    }
    let scratch = tempfile::tempdir().map_err(ToolchainError::NoScratchSpace)?;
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
