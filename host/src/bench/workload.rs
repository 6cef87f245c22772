//! What a benchmark is made of.

use std::{
    cell::{Cell, RefCell, RefMut},
    fmt,
    time::Duration,
};

use bytemuck::Pod;
use warplock_gpu::{Buffer, Dim, Gpu, Kernel, Launch, Module};
use warplock_toolchain::{Arch, Source, Target};

/// No launch of a benchmark should come near this.
pub(super) const DEADLINE: Duration = Duration::from_secs(20);

/// How many addresses a hot word is measured at, and the bytes between them: another page, and another line of it.
pub(super) const ADDRESSES: usize = 7;
const ADDRESS_STEP: usize = 4096 + 256;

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
    /// How many times it has [placed](Self::place) data.
    pub(super) placings: Cell<usize>,
}

impl Rig {
    /// A launch of the entry's kernel, with a deadline.
    pub(super) fn launch(&self, grid: impl Into<Dim>, block: impl Into<Dim>) -> Launch<'_> {
        self.kernel.launch(grid, block).deadline(DEADLINE)
    }

    /// Uploads `values` to the next of several addresses, which each kernel gets in the same order. What a hot
    /// word costs depends on the slice of L2 that has it.
    pub(super) fn place<T: Pod>(&self, values: Vec<T>) -> anyhow::Result<Placed<T>> {
        let turn = self.placings.replace(self.placings.get() + 1) % ADDRESSES;
        let skipped = turn * ADDRESS_STEP / size_of::<T>();
        Ok(Placed {
            buffer: self.gpu.upload([vec![T::zeroed(); skipped], values].concat())?,
            skipped,
        })
    }
}

/// Values at some distance from the start of their buffer.
pub(super) struct Placed<T> {
    buffer: Buffer<T>,
    skipped: usize,
}

impl<T> Placed<T> {
    pub(super) fn address(&self) -> u64 {
        self.buffer.address() + (self.skipped * size_of::<T>()) as u64
    }

    pub(super) fn into_vec(self) -> anyhow::Result<Vec<T>> {
        Ok(self.buffer.into_vec()?.split_off(self.skipped))
    }
}

type Make<T> = dyn Fn(&Rig) -> anyhow::Result<T>;

/// What the trials of a workload share, because it is slow to make. The first that needs it makes it.
pub(super) struct Kept<T> {
    make: Box<Make<T>>,
    value: RefCell<Option<T>>,
}

impl<T> Kept<T> {
    pub(super) fn new(make: impl Fn(&Rig) -> anyhow::Result<T> + 'static) -> Self {
        Self { make: Box::new(make), value: RefCell::new(None) }
    }

    pub(super) fn get(&self, rig: &Rig) -> anyhow::Result<RefMut<'_, T>> {
        let mut kept = self.value.borrow_mut();
        let value = kept.take().map_or_else(|| (self.make)(rig), Ok)?;
        Ok(RefMut::map(kept, |kept| kept.insert(value)))
    }
}

/// The measurements of one trial.
#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub(super) ns: f64,
    pub(super) figures: Vec<(&'static str, f64)>,
    pub(super) is_by_address: bool,
}

impl Sample {
    /// A launch that did this many operations in all. A slow peer may be given fewer than ours.
    pub(super) fn new(elapsed: Duration, operations: u64) -> Self {
        Self {
            ns: elapsed.as_secs_f64() * 1e9 / operations as f64,
            figures: Vec::new(),
            is_by_address: false,
        }
    }

    /// Marks it as one of a hot word that was [placed](Rig::place), whose best and worst address are to be shown.
    pub(super) fn by_address(self) -> Self {
        Self { is_by_address: true, ..self }
    }

    /// Adds a further figure, whose name ends in its unit: `longest_wait_us`.
    pub(super) fn figure(mut self, name: &'static str, value: f64) -> Self {
        self.figures.push((name, value));
        self
    }
}
