//! Takes the GPU code out of a fatbin, an object, a library or an executable.

use std::{
    ffi::OsStr,
    fmt,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::{Path, PathBuf},
};

use fs_err as fs;
use object::ReadCache;
use tempfile::TempDir;
use warplock_formats::{
    Piece,
    fatbin::{Entry, Fatbin, Kind},
};
use xshell::cmd;

use crate::{
    Arch, Cubin, Error, Result, files,
    layout::{BROKEN_FATBIN, Layout},
    process,
};

/// The GPU code of a binary, in temporary files that last as long as this does.
#[derive(Debug)]
pub struct Embedded {
    _folder: TempDir,
    cubins: Vec<Cubin>,
    ptx_files: Vec<PathBuf>,
    awaits_linking: bool,
    has_foreign_code: bool,
}

/// What to take out of a binary. By default, everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    /// A unit that has a cubin for each of these leaves out its others.
    pub gpus: &'a [Arch],
    /// Places in the list of [`Embedded::ranges`] to leave out, unless the binary's units are linked to each other.
    pub except: &'a [usize],
    /// Chooses among what is left of each fatbin.
    pub sieve: Option<&'a dyn Sieve>,
}

/// Spares cuobjdump the code that nobody asked about.
pub trait Sieve: fmt::Debug {
    /// Those of a fatbin's entries that are to be taken out.
    fn sift<'a>(&self, entries: Vec<&'a Entry>) -> Vec<&'a Entry>;
}

impl Embedded {
    /// One fatbin at a time tells the units apart. It also bounds cuobjdump's memory, which would hold its input
    /// and all that it unpacks: over 1 GB for a library of 300 MB.
    pub(crate) fn extract(
        cuobjdump: impl Fn() -> Result<PathBuf>,
        binary: &Path,
        wanted: Wanted<'_>,
    ) -> Result<Self> {
        let folder = files::scratch_folder()?;
        let file = fs::File::open(binary)?.into_file();
        let layout = Layout::of(&file).map_err(|reason| damaged(binary, reason))?;
        let same_unit = if layout.is_relocatable { "." } else { "" };
        let (mut expected, mut has_entries, mut has_foreign_code) = (0, false, false);
        let is_wanted = |(index, _): &_| layout.is_relocatable || !wanted.except.contains(index);
        for (index, piece) in layout.pieces.iter().enumerate().filter(is_wanted) {
            let path = |extension| folder.path().join(format!("data{index}.{extension}"));
            match piece {
                Piece::Cubin(range) => copy(&file, &[], [range], &path("cubin"))?,
                Piece::Ptx(range) => copy(&file, &[], [range], &path("ptx"))?,
                Piece::Fatbin(range) => {
                    let fatbin = Fatbin::read(&ReadCache::new(&file), range.clone());
                    let fatbin = fatbin.ok_or_else(|| damaged(binary, BROKEN_FATBIN))?;
                    has_foreign_code |= fatbin.entries.iter().any(|it| it.kind == Kind::Other);
                    let mut entries = needed(&fatbin, wanted.gpus);
                    has_entries |= !entries.is_empty();
                    if let Some(sieve) = wanted.sieve {
                        entries = sieve.sift(entries);
                    }
                    if entries.is_empty() {
                        continue;
                    }
                    expected += entries.len();

                    let name = format!("code{same_unit}{index}.fatbin");
                    let header = Fatbin::header(entries.iter().copied());
                    let ranges = entries.iter().map(|entry| &entry.range);
                    copy(&file, &header, ranges, &folder.path().join(&name))?;
                    unpack(&cuobjdump()?, &name, folder.path())?;
                }
            }
            expected += usize::from(!matches!(piece, Piece::Fatbin(_)));
        }

        let embedded =
            Self { awaits_linking: layout.awaits_linking, has_foreign_code, ..Self::of(folder)? };
        match embedded.cubins.len() + embedded.ptx_files.len() {
            found if found < expected => {
                Err(damaged(binary, "not all of its code could be taken out"))
            }
            0 if !has_entries && !embedded.awaits_linking && !has_foreign_code => {
                Err(Error::NoGpuCode(binary.to_owned()))
            }
            _ => Ok(embedded),
        }
    }

    /// The PTX modules in a text, such as the output of `cuobjdump -ptx`.
    #[doc(hidden)]
    pub fn in_text(text: &str) -> Result<Self> {
        let folder = files::scratch_folder()?;
        for (index, module) in
            warplock_formats::ptx::modules(text.as_bytes()).into_iter().enumerate()
        {
            let file = folder.path().join(format!("text.{index}.module.ptx"));
            fs::write(file, &text[module]).map_err(Error::NoScratchSpace)?;
        }
        Self::of(folder)
    }

    /// Where the GPU code of a binary lies. This runs no tool.
    #[doc(hidden)]
    pub fn ranges(binary: &Path) -> Result<Vec<Range<u64>>> {
        let layout = Layout::of(fs::File::open(binary)?.file());
        Ok(layout
            .map_err(|reason| damaged(binary, reason))?
            .pieces
            .iter()
            .map(Piece::range)
            .collect())
    }

    fn of(folder: TempDir) -> Result<Self> {
        let mut files = fs::read_dir(folder.path())?
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        files.sort();
        let of_kind =
            |kind| files.iter().filter(move |file| file.extension() == Some(kind)).cloned();
        Ok(Self {
            cubins: of_kind("cubin".as_ref()).map(Cubin::at).collect(),
            ptx_files: of_kind("ptx".as_ref()).collect(),
            awaits_linking: false,
            has_foreign_code: false,
            _folder: folder,
        })
    }

    /// The machine code: a cubin for each translation unit and architecture.
    pub fn cubins(&self) -> &[Cubin] {
        &self.cubins
    }

    /// The PTX, which the driver assembles for a GPU that has no cubin. [`Source::read`](crate::Source::read) takes it.
    pub fn ptx_files(&self) -> &[PathBuf] {
        &self.ptx_files
    }

    /// A name that these files share if they are code of one translation unit, or may be.
    pub fn unit_of(file: &Path) -> &OsStr {
        file.file_prefix().unwrap_or_default()
    }

    /// Whether it also has code built with `-dlto`, which is neither PTX nor a cubin until it is linked.
    pub fn awaits_linking(&self) -> bool {
        self.awaits_linking
    }

    /// Whether it also has code of a kind that is not known here, such as Tile IR.
    pub fn has_foreign_code(&self) -> bool {
        self.has_foreign_code
    }
}

fn damaged(binary: &Path, reason: &str) -> Error {
    Error::DamagedBinary { file: binary.to_owned(), reason: reason.to_owned() }
}

/// Its cubins and PTX. If it has a cubin for each of `gpus`, only those and the PTX that they may be from.
fn needed<'a>(fatbin: &'a Fatbin, gpus: &[Arch]) -> Vec<&'a Entry> {
    let is_for = |entry: &Entry, gpu: &Arch| entry.architecture == Some(gpu.number());
    let has_cubin = |gpu| fatbin.entries.iter().any(|it| it.kind == Kind::Cubin && is_for(it, gpu));
    let newest = gpus.iter().map(|gpu| gpu.number()).max().filter(|_| gpus.iter().all(has_cubin));
    let is_needed = |entry: &&Entry| match entry.kind {
        Kind::Cubin => newest.is_none() || gpus.iter().any(|gpu| is_for(entry, gpu)),
        Kind::Ptx => newest.is_none() || entry.architecture <= newest,
        Kind::LinkTime | Kind::Other => false,
    };
    fatbin.entries.iter().filter(is_needed).collect()
}

/// Writes `header` and then these parts of `binary`.
fn copy<'a>(
    mut binary: &std::fs::File,
    mut header: &[u8],
    parts: impl IntoIterator<Item = &'a Range<u64>>,
    to: &Path,
) -> Result<()> {
    let copy = || {
        let mut output = fs::File::create(to)?.into_file();
        io::copy(&mut header, &mut output)?;
        parts.into_iter().try_for_each(|part| {
            binary.seek(SeekFrom::Start(part.start))?;
            io::copy(&mut binary.take(part.end - part.start), &mut output).map(drop)
        })
    };
    copy().map_err(Error::NoScratchSpace)
}

/// Has cuobjdump replace the fatbin `name` in `folder` by its code.
fn unpack(cuobjdump: &Path, name: &str, folder: &Path) -> Result<()> {
    let shell = process::shell()?;
    shell.change_dir(folder);
    // `-all` includes `-rdc` code.
    let finished = process::run(cmd!(shell, "{cuobjdump} -all -xelf all -xptx all {name}"))?;
    // It does not notice a full disk.
    fs::write(folder.join("room"), [0; 4096]).map_err(Error::NoScratchSpace)?;
    for file in ["room", name] {
        fs::remove_file(folder.join(file))?;
    }
    if !finished.stderr.contains("does not contain device code") {
        finished.succeeded()?;
    }
    Ok(())
}
