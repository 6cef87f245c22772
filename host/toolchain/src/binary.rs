//! Takes the GPU code out of a fatbin, an object, a library or an executable.

use std::path::{Path, PathBuf};

use fs_err as fs;
use tempfile::TempDir;
use xshell::cmd;

use crate::{Cubin, Error, Result, process};

/// The GPU code of a binary, in temporary files that last as long as this does.
#[derive(Debug)]
pub struct Embedded {
    _folder: TempDir,
    cubins: Vec<Cubin>,
    ptx_files: Vec<PathBuf>,
}

impl Embedded {
    pub(crate) fn extract(cuobjdump: &Path, binary: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let shell = process::shell()?;
        shell.change_dir(folder.path());
        // The files are named after the input, so it goes by a plain name. `-all` includes `-rdc` code.
        fs::os::unix::fs::symlink(std::path::absolute(binary)?, folder.path().join("code"))?;
        let finished = process::run(cmd!(shell, "{cuobjdump} -all -xelf all -xptx all code"))?;

        let mut files = fs::read_dir(folder.path())?
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        files.sort();
        let of_kind =
            |kind| files.iter().filter(move |file| file.extension() == Some(kind)).cloned();
        let cubins: Vec<_> = of_kind("cubin".as_ref()).map(Cubin::at).collect();
        let ptx_files: Vec<_> = of_kind("ptx".as_ref()).collect();

        if !finished.stderr.contains("does not contain device code") {
            finished.succeeded()?;
        }
        if cubins.is_empty() && ptx_files.is_empty() {
            return Err(Error::NoGpuCode(binary.to_owned()));
        }
        Ok(Self { _folder: folder, cubins, ptx_files })
    }

    /// The machine code: a cubin for each translation unit and architecture.
    pub fn cubins(&self) -> &[Cubin] {
        &self.cubins
    }

    /// The PTX, which the driver assembles for a GPU that has no cubin. [`Source::read`](crate::Source::read) takes it.
    pub fn ptx_files(&self) -> &[PathBuf] {
        &self.ptx_files
    }
}
