//! Takes the GPU code out of a fatbin, an object, a library or an executable.

use std::{
    ffi::OsStr,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use fs_err as fs;
use tempfile::TempDir;
use xshell::cmd;

use crate::{Cubin, Error, Result, fatbin::Layout, process};

/// The GPU code of a binary, in temporary files that last as long as this does.
#[derive(Debug)]
pub struct Embedded {
    _folder: TempDir,
    cubins: Vec<Cubin>,
    ptx_files: Vec<PathBuf>,
    awaits_linking: bool,
    has_foreign_code: bool,
}

impl Embedded {
    pub(crate) fn extract(cuobjdump: &Path, binary: &Path) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(Error::NoScratchSpace)?;
        let damaged = |reason: &str| Error::DamagedBinary {
            file: binary.to_owned(),
            reason: reason.to_owned(),
        };
        let layout = Layout::of(fs::File::open(binary)?.into_file()).map_err(damaged)?;
        let Layout { awaits_linking, has_foreign_code, .. } = layout;
        if layout.fatbins.is_empty() {
            // cuobjdump knows more places than those. Its files are named after the input, which gets a plain name.
            fs::os::unix::fs::symlink(std::path::absolute(binary)?, folder.path().join("code"))?;
            unpack(cuobjdump, "code", folder.path())?;
        } else {
            unpack_each(cuobjdump, binary, &layout, folder.path())?;
        }

        let mut files = fs::read_dir(folder.path())?
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        files.sort();
        let of_kind =
            |kind| files.iter().filter(move |file| file.extension() == Some(kind)).cloned();
        let cubins: Vec<_> = of_kind("cubin".as_ref()).map(Cubin::at).collect();
        let ptx_files: Vec<_> = of_kind("ptx".as_ref()).collect();

        if cubins.len() + ptx_files.len() < layout.entries {
            return Err(damaged("not all of its code could be taken out"));
        }
        if cubins.is_empty() && ptx_files.is_empty() && !awaits_linking && !has_foreign_code {
            return Err(Error::NoGpuCode(binary.to_owned()));
        }
        Ok(Self { _folder: folder, cubins, ptx_files, awaits_linking, has_foreign_code })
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

/// Has cuobjdump write the code of the file `name` into `folder`, where that file is.
fn unpack(cuobjdump: &Path, name: &str, folder: &Path) -> Result<()> {
    let shell = process::shell()?;
    shell.change_dir(folder);
    // `-all` includes `-rdc` code.
    let finished = process::run(cmd!(shell, "{cuobjdump} -all -xelf all -xptx all {name}"))?;
    // It does not notice a full disk.
    fs::write(folder.join("room"), [0; 4096]).map_err(Error::NoScratchSpace)?;
    fs::remove_file(folder.join("room"))?;
    if !finished.stderr.contains("does not contain device code") {
        finished.succeeded()?;
    }
    Ok(())
}

/// One fatbin at a time tells the units apart. It also bounds cuobjdump's memory, which would hold its input
/// and all that it unpacks: over 1 GB for a library of 300 MB.
fn unpack_each(cuobjdump: &Path, binary: &Path, layout: &Layout, folder: &Path) -> Result<()> {
    let mut binary = fs::File::open(binary)?;
    let same_unit = if layout.is_relocatable { "." } else { "" };
    for (index, range) in layout.fatbins.iter().enumerate() {
        let name = format!("code{same_unit}{index}.fatbin");
        binary.seek(SeekFrom::Start(range.start))?;
        let mut fatbin = binary.by_ref().take(range.end - range.start);
        io::copy(&mut fatbin, &mut fs::File::create(folder.join(&name))?)
            .map_err(Error::NoScratchSpace)?;
        unpack(cuobjdump, &name, folder)?;
        fs::remove_file(folder.join(&name))?;
    }
    Ok(())
}
