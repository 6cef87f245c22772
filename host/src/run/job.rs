//! What the command asks of its child process, and what it hears back.

use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::collection::Recipe;

/// How long a rescue goes on before the kernel is given up for lost.
pub(super) const RESCUE_PATIENCE: Duration = Duration::from_secs(5);

/// Everything about one launch but its code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) kernel: String,
    pub(super) grid: [u32; 3],
    pub(super) cluster: Option<[u32; 3]>,
    pub(super) block: [u32; 3],
    pub(super) arguments: Vec<Argument>,
    pub(super) shared_memory: u32,
    pub(super) cooperative: bool,
    pub(super) heap_size: Option<usize>,
    pub(super) deadline: Duration,
    pub(super) rescue: Option<Rescue>,
    /// Whether a watchdog ends it if it stalls, in place of a rescue.
    pub(super) watchdog: bool,
    /// Where to ask for a core dump if it stalls, which ends the process.
    pub(super) dump_pipes: Option<PathBuf>,
    /// A kernel to launch in the same way once the first has finished, to sum its work up.
    pub(super) then: Option<String>,
}

impl Job {
    pub(super) fn new(
        kernel: &str,
        grid: u32,
        block: u32,
        arguments: impl Into<Vec<Argument>>,
    ) -> Self {
        Self {
            kernel: kernel.into(),
            grid: [grid, 1, 1],
            cluster: None,
            block: [block, 1, 1],
            arguments: arguments.into(),
            shared_memory: 0,
            cooperative: false,
            heap_size: None,
            deadline: Duration::from_secs(2),
            rescue: None,
            watchdog: false,
            dump_pipes: None,
            then: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Argument {
    Value(ByteBuf),
    /// Passed as an address or, where the parameter is a Rust slice, as an address and `len`.
    Buffer {
        bytes: ByteBuf,
        len: usize,
    },
    /// Zeroed memory that stays on the GPU.
    Scratch {
        size: usize,
    },
    Collection(Recipe),
}

impl Argument {
    pub(super) fn value(value: impl Pod) -> Self {
        Self::Value(ByteBuf::from(bytemuck::bytes_of(&value)))
    }

    pub(super) fn buffer<T: Pod>(values: &[T]) -> Self {
        Self::Buffer { bytes: ByteBuf::from(bytemuck::cast_slice(values)), len: values.len() }
    }

    pub(super) fn zeroed<T>(len: usize) -> Self {
        Self::Buffer { bytes: ByteBuf::from(vec![0; len * size_of::<T>()]), len }
    }

    /// Makes it the next argument of a launch for the checker.
    pub(crate) fn add_to(&self, launch: &mut warplock_sass::Launch) {
        match *self {
            Self::Value(ref bytes) => launch.arguments.push(bytes.to_vec().into()),
            Self::Buffer { ref bytes, len } => launch.pass_buffer(bytes.to_vec(), len),
            Self::Scratch { size } => launch.pass_buffer(vec![0; size], size),
            // The checker makes up what lies past a buffer's end.
            Self::Collection(_) => launch.pass_buffer(Vec::new(), 1),
        }
    }
}

/// How to free a stalled kernel: write `values`, round and round, into a word of one of its buffers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Rescue {
    /// The buffer's index among the arguments.
    pub(super) argument: usize,
    /// The word's place in the buffer, in bytes.
    pub(super) offset: usize,
    pub(super) values: RangeInclusive<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Ending {
    Finished(Duration),
    /// It passed its deadline, and ended after this many writes of its rescue.
    Freed {
        writes: u64,
    },
    /// It passed its deadline, and the watchdog ended it.
    Trapped,
    /// It passed its deadline, and nothing short of the end of its process stopped it.
    Killed,
    /// It trapped or made a bad access, in the driver's words.
    Failed(String),
}

/// What a kernel did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) ending: Ending,
    /// For each argument that is a buffer, its bytes at the kernel's end or deadline, and for a collection its
    /// entries at the end. A failure leaves none.
    pub(super) buffers: Vec<Option<ByteBuf>>,
    pub(super) printed: String,
}

impl Report {
    /// The buffer that was the argument with this index.
    pub(super) fn buffer<T: Pod>(&self, argument: usize) -> Vec<T> {
        let bytes = self.buffers.get(argument).and_then(Option::as_ref);
        bytes.map_or_else(Vec::new, |bytes| bytemuck::pod_collect_to_vec(bytes))
    }
}
