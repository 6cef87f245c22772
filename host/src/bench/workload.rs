//! What a benchmark is made of.

use std::{fmt, time::Duration};

use warplock_gpu::{Dim, Gpu, Kernel, Launch, Module};
use warplock_toolchain::{Arch, Source, Target};

/// No launch of a benchmark should come near this.
const DEADLINE: Duration = Duration::from_secs(20);

/// A file of kernels in `host/bench`: Rust for ours, CUDA C++ for the peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Code {
    pub(super) file: &'static str,
    pub(super) text: &'static str,
}

impl Code {
    pub(super) fn source(self) -> Source {
        match self.file.strip_suffix(".cu") {
            Some(name) => Source::cuda(name, self.text).with_flags(["--Werror", "all-warnings"]),
            None => Source::rust(self.file.trim_end_matches(".rs"), self.text),
        }
    }
}

/// The [`Code`] in `host/bench` with this file name.
macro_rules! code {
    ($file:literal) => {
        $crate::bench::workload::Code {
            file: $file,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/bench/", $file)),
        }
    };
}
pub(super) use code;

/// One job, done by our kernel and by each peer's.
#[derive(Debug)]
pub(super) struct Workload {
    pub(super) name: String,
    pub(super) ours: Entry,
    pub(super) peers: Vec<(&'static str, Entry)>,
}

impl Workload {
    pub(super) fn new(name: impl Into<String>, ours: Entry) -> Self {
        Self { name: name.into(), ours, peers: Vec::new() }
    }

    /// Adds a row to the results.
    pub(super) fn peer(mut self, name: &'static str, entry: Entry) -> Self {
        self.peers.push((name, entry));
        self
    }

    /// Ours, then the peers in order.
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        [&self.ours].into_iter().chain(self.peers.iter().map(|(_, entry)| entry))
    }
}

type Trial = dyn Fn(&Rig) -> anyhow::Result<Sample>;

/// A kernel, and how to take one sample of it.
pub(super) struct Entry {
    pub(super) code: Code,
    pub(super) kernel: String,
    /// The PTX target, where it is not the GPU's own.
    ptx: Option<u32>,
    pub(super) trial: Box<Trial>,
}

impl Entry {
    /// `trial` makes fresh data, launches the kernel, and fails unless the result is right.
    pub(super) fn new(
        code: Code,
        kernel: impl Into<String>,
        trial: impl Fn(&Rig) -> anyhow::Result<Sample> + 'static,
    ) -> Self {
        Self { code, kernel: kernel.into(), ptx: None, trial: Box::new(trial) }
    }

    /// Builds the kernel for an older PTX target, such as 60.
    pub(super) fn on_ptx(self, ptx: u32) -> Self {
        Self { ptx: Some(ptx), ..self }
    }

    pub(super) fn target(&self, gpu: Arch) -> Result<Target, warplock_toolchain::Error> {
        let ptx = self.ptx.map_or(Ok(gpu), |ptx| format!("sm_{ptx}").parse())?;
        Target::new(ptx, gpu)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` of {}", self.kernel, self.code.file)
    }
}

/// What a trial works with.
#[derive(Debug)]
pub(super) struct Rig {
    pub(super) gpu: Gpu,
    pub(super) target: Target,
    /// All of the entry's file, for kernels that set data up or copy it out.
    pub(super) module: Module,
    pub(super) kernel: Kernel,
}

impl Rig {
    /// A launch of the entry's kernel, with a deadline.
    pub(super) fn launch(&self, grid: impl Into<Dim>, block: impl Into<Dim>) -> Launch<'_> {
        self.kernel.launch(grid, block).deadline(DEADLINE)
    }
}

/// The measurements of one trial.
#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub(super) ns: f64,
    pub(super) figures: Vec<(&'static str, f64)>,
}

impl Sample {
    /// A launch that did this many operations in all. A slow peer may be given fewer than ours.
    pub(super) fn new(elapsed: Duration, operations: u64) -> Self {
        Self { ns: elapsed.as_secs_f64() * 1e9 / operations as f64, figures: Vec::new() }
    }

    /// Adds a further figure, whose name ends in its unit: `longest_wait_us`.
    pub(super) fn figure(mut self, name: &'static str, value: f64) -> Self {
        self.figures.push((name, value));
        self
    }
}
