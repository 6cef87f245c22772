//! A private folder for core dumps, and the CUDA driver's own way to take them.
//!
//! With the right environment the driver makes a pipe for each process. A byte there has it write a dump, and
//! then abort the process.

use std::{
    ffi::OsString,
    fs::{self, OpenOptions, Permissions},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use nix::unistd::Pid;
use tempfile::TempDir;

use super::{origin::Origin, processes};

/// Global memory can be gigabytes. Driver 580 never finishes a dump of the constant banks if the kernel's module has
/// a global variable.
pub(super) const LEFT_OUT: &str = "skip_global_memory,skip_local_memory,skip_constbank_memory";

const PIPE_VARIABLE: &str = "CUDA_COREDUMP_PIPE";

#[derive(Debug)]
pub(crate) struct Dumps {
    folder: TempDir,
    /// The path of each pipe, less its process id.
    ///
    /// The pipes lie beside the folder and not in it, because the driver creates no context where it cannot make
    /// the pipe. The folder is missing for a process that outlives us, or that a launcher starts on another host.
    pipes: PathBuf,
    kept: Vec<PathBuf>,
}

/// What looking at one process gave.
#[derive(Debug)]
pub(super) struct Look {
    pub origin: Origin,
    pub dump: PathBuf,
    pub earlier: Option<PathBuf>,
}

impl Dumps {
    pub(crate) fn new() -> Result<Self> {
        let folder = private_folder()?;
        Ok(Self { pipes: folder.path().with_extension("pipe-"), folder, kept: Vec::new() })
    }

    pub(crate) fn switch_on(&self, command: &mut Command) {
        command
            .env("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "1")
            .env(PIPE_VARIABLE, self.pipe_pattern())
            .env("CUDA_COREDUMP_FILE", self.file_of("%p"))
            .env("CUDA_COREDUMP_GENERATION_FLAGS", LEFT_OUT);
    }

    fn pipe_pattern(&self) -> OsString {
        OsString::from_iter([self.pipes.as_os_str(), "%p".as_ref()])
    }

    /// Whether a process has inherited the environment of [`Self::switch_on`].
    pub(super) fn is_switched_on_in(&self, process: Pid) -> bool {
        processes::variable(process, PIPE_VARIABLE)
            .is_some_and(|it| it == self.pipe_pattern().as_bytes())
    }

    /// What to give to [`request`].
    pub(crate) fn pipes(&self) -> &Path {
        &self.pipes
    }

    /// Where the driver writes the dump of a process.
    pub(super) fn file_of(&self, process: impl std::fmt::Display) -> PathBuf {
        self.folder.path().join(format!("{process}.nvcudmp"))
    }

    /// The dumps that have been written, or begun.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let entries = self.folder.path().read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).sorted().collect()
    }

    /// Leaves a dump on disk, named after its process where that is known, and returns its path.
    pub(super) fn keep(&mut self, dump: &Path, origin: Option<&Origin>) -> io::Result<PathBuf> {
        let kept = origin.map_or_else(|| dump.to_owned(), |it| dump.with_file_name(it.file_name()));
        self.folder.disable_cleanup(true);
        // The driver lets everyone read it, which would matter once it is moved.
        fs_err::set_permissions(dump, Permissions::from_mode(0o600))?;
        fs_err::rename(dump, &kept)?;
        self.kept.push(kept.clone());
        Ok(kept)
    }
}

impl Drop for Dumps {
    fn drop(&mut self) {
        let files = self.files().into_iter().filter(|file| !self.kept.contains(file));
        let pipes = pipes(&self.pipes).map(|(_, pipe)| pipe);
        files.chain(pipes).for_each(|file| _ = fs::remove_file(file));
    }
}

/// A folder in `TMPDIR` that only its owner can enter, since a dump holds the job's data.
pub(super) fn private_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("warplock-dump-").permissions(Permissions::from_mode(0o700));
    // The job may change its directory.
    (std::path::absolute(std::env::temp_dir()).and_then(|parent| builder.tempdir_in(parent)))
        .context("cannot make a folder for the dump; set TMPDIR to one that has room")
}

/// Asks each process that has a pipe for its dump, and returns their ids.
pub(crate) fn request(prefix: &Path) -> Vec<Pid> {
    let ask = |(process, pipe)| {
        // This fails, and does not block, if the process has ended.
        let mut end =
            OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(pipe).ok()?;
        end.write_all(b"1").ok().map(|()| process)
    };
    pipes(prefix).filter_map(ask).collect()
}

/// The pipes whose path is `prefix` and a process id. Anyone may write in `TMPDIR`, so only this user's count.
pub(super) fn pipes(prefix: &Path) -> impl Iterator<Item = (Pid, PathBuf)> {
    let entries = prefix.parent().into_iter().flat_map(Path::read_dir).flatten().flatten();
    entries.filter_map(move |entry| {
        let path = entry.path();
        let id = path.as_os_str().as_bytes().strip_prefix(prefix.as_os_str().as_bytes())?;
        let process = Pid::from_raw(str::from_utf8(id).ok()?.parse().ok()?);
        let file = entry.metadata().ok()?;
        (file.file_type().is_fifo() && file.uid() == nix::unistd::geteuid().as_raw())
            .then_some((process, path))
    })
}
