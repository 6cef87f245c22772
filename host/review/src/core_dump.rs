//! A core dump on disk, and what its kernels wait for.

use std::path::{Path, PathBuf};

use fs_err as fs;
use object::ReadCache;
use warplock_sass::{Activity, CoreDump, DumpError, Gpu, Hang, LaunchState};

use crate::{Contents, Error, Form, Input, KernelReview, Result, input::Kind, report::HangReport};

/// An open core dump. Only the parts that are asked about are read.
///
/// It is not mapped, since a mapped file that is cut while it is read ends the process with SIGBUS.
#[derive(Debug)]
pub struct DumpFile {
    pub(crate) input: Input,
    file: ReadCache<fs::File>,
}

impl DumpFile {
    /// Opens `path`, which errors call `name`.
    ///
    /// # Errors
    ///
    /// If it cannot be read.
    pub fn open(path: &Path, name: &Path) -> Result<Self> {
        Self::of_input(Input::core_dump(path, name))
    }

    /// The dump at `path`, which may be compressed, or the dumps in that folder or archive.
    pub fn all_in(path: &Path) -> Vec<Result<Self>> {
        let Contents { mut inputs, mut errors, .. } = Contents::of(path, Some(Form::Binary));
        inputs.retain(|input| matches!(input.kind, Kind::CoreDump(_)));
        errors.retain(|error| !matches!(error, Error::Empty(_) | Error::NothingBuilt { .. }));
        if inputs.is_empty() && errors.is_empty() {
            errors.push(bad_dump(path, DumpError::Foreign));
        }
        inputs.into_iter().map(Self::of_input).chain(errors.into_iter().map(Err)).collect()
    }

    pub(crate) fn of_input(input: Input) -> Result<Self> {
        let Kind::CoreDump(path) = &input.kind else {
            return Err(bad_dump(&input.file, DumpError::Foreign));
        };
        Ok(Self { file: ReadCache::new(fs::File::open(path)?), input })
    }

    pub(crate) fn parse(&self) -> Result<CoreDump<'_>> {
        CoreDump::parse(&self.file).map_err(|reason| bad_dump(&self.input.file, reason))
    }

    /// What the process's GPUs are doing.
    ///
    /// # Errors
    ///
    /// If this is not a whole core dump.
    pub fn activity(&self) -> Result<Activity> {
        Ok(self.parse()?.activity())
    }

    /// What a kernel whose code is at hand waits for, if it was running.
    ///
    /// # Errors
    ///
    /// If this is not a whole core dump.
    pub fn hang_of(&self, kernel: &KernelReview) -> Result<Option<Hang>> {
        let dump = self.parse()?;
        let grid = dump.grids.iter().find(|grid| grid.symbol == kernel.symbol);
        Ok(kernel.sass().zip(grid).map(|(code, grid)| code.explain(grid, None)))
    }
}

fn bad_dump(file: &Path, reason: DumpError) -> Error {
    Error::BadDump { file: file.to_owned(), reason: reason.to_string() }
}

/// What the kernels of one process were doing.
#[derive(Debug)]
pub struct Explanation {
    pub(crate) file: PathBuf,
    pub(crate) gpus: Vec<Gpu>,
    /// Each launch, with the number of its GPU.
    pub(crate) launches: Vec<(u32, KernelReview, Hang)>,
}

impl Explanation {
    /// The dump.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The GPUs on which the process has a context.
    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    /// Each launch, with the number of its GPU.
    pub fn kernels(&self) -> impl Iterator<Item = (u32, HangReport<'_>)> {
        let launches = self.launches.iter();
        launches.map(|(gpu, kernel, hang)| (*gpu, HangReport::of_dump(&self.file, kernel, hang)))
    }

    /// The state of its worst launch, or `None` if no kernel was running.
    pub fn state(&self) -> Option<LaunchState> {
        let exceptions =
            self.gpus.iter().filter_map(|it| it.exception.map(|_| LaunchState::Faulted));
        self.launches.iter().map(|(.., hang)| hang.state).chain(exceptions).max()
    }

    /// Whether a kernel spins on global memory, as those of a collective do until every peer has come.
    pub fn may_wait_for_peer(&self) -> bool {
        self.launches.iter().any(|(.., hang)| hang.polls_global_memory)
    }
}
