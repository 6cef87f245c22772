//! Has the CUDA driver write core dumps. It makes a pipe in each process, and a byte there starts the dump.

use std::{
    fs::OpenOptions,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use tempfile::TempDir;

/// Global memory can be gigabytes. Driver 580 never finishes a dump of the constant banks if the kernel's module has
/// a global variable.
const LEFT_OUT: &str = "skip_global_memory,skip_local_memory,skip_constbank_memory";

/// Two folders, whose entries are named by process id.
#[derive(Debug)]
pub(crate) struct Dumps {
    pipes: TempDir,
    files: TempDir,
}

impl Dumps {
    pub(crate) fn new() -> Result<Self> {
        // The program may change its directory.
        let folder =
            |prefix| TempDir::with_prefix_in(prefix, std::path::absolute(std::env::temp_dir())?);
        let both = || {
            io::Result::Ok(Self {
                pipes: folder("warplock-pipes-")?,
                files: folder("warplock-dump-")?,
            })
        };
        both().context("cannot make a folder for the dump; set TMPDIR to one that has room")
    }

    /// Once it has written its dump, the process aborts.
    pub(crate) fn switch_on(&self, command: &mut Command) {
        command
            .env("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "1")
            .env("CUDA_COREDUMP_PIPE", self.pipes.path().join("%p"))
            .env("CUDA_COREDUMP_FILE", self.files.path().join("%p.nvcudmp"))
            .env("CUDA_COREDUMP_GENERATION_FLAGS", LEFT_OUT);
    }

    pub(crate) fn pipes(&self) -> &Path {
        self.pipes.path()
    }

    /// Those that have been written, or begun.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        entries(self.files.path())
    }

    /// Leaves the files on disk.
    pub(super) fn keep(self) {
        _ = self.files.keep();
    }
}

/// Asks each process that has a pipe in this folder for its dump, and returns their ids.
pub(crate) fn request(pipes: &Path) -> Vec<i32> {
    let ask = |pipe: PathBuf| {
        // This fails, and does not block, if the process has ended.
        let mut end =
            OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(&pipe).ok()?;
        end.write_all(b"1").ok()?;
        pipe.file_name()?.to_str()?.parse().ok()
    };
    entries(pipes).into_iter().filter_map(ask).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).sorted().collect()
}
