//! How a kernel is launched. A recording, a core dump, the flags of `check` and `warplock run` all end in a [`Launch`].
//!
//! Its JSON is a stored format, which `docs/recording.md` describes.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::value::{Leaf, Pointer, Value};

/// No GPU launches more.
const MOST_THREADS: u64 = 1024;
const MOST_ARGUMENT_BYTES: u64 = 32 << 10;

/// One launch, as far as it is known. The checker makes up what is left out.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    /// The blocks of the grid along x, y and z.
    pub grid: Option<[u32; 3]>,
    /// The threads of a block.
    pub block: Option<[u32; 3]>,
    /// The blocks of a cluster.
    pub cluster: Option<[u32; 3]>,
    /// The bytes of dynamic shared memory.
    pub dynamic_shared: Option<u32>,
    /// How many of its blocks the GPU can hold at once.
    pub resident_blocks: Option<u32>,
    /// Whether the driver was asked to make sure that all blocks are resident.
    pub cooperative: bool,
    /// Whether it may start before the kernel ahead of it has ended: a programmatic dependent launch.
    pub dependent: Option<bool>,
    /// That kernel, if it is known.
    pub previous: Option<Previous>,
    /// The first arguments, or all of them, in order.
    pub arguments: Vec<Value>,
    /// What the pointers lead into, by name.
    pub allocations: BTreeMap<String, Allocation>,
}

/// A range of global memory.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Allocation {
    /// Its size.
    pub bytes: u64,
    /// What parts of it hold when the kernel starts, by their offsets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub contents: BTreeMap<u64, Value>,
}

/// The kernel that a dependent launch may overlap.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Previous {
    /// Its symbol.
    pub kernel: String,
    /// Its cubin, relative to the file that has the launch.
    pub code: PathBuf,
    /// Whether it may itself have overlapped the kernel before.
    #[serde(default)]
    pub dependent: bool,
    /// Those of its pointers that lead into the later launch's allocations, by their offsets among its arguments.
    pub pointers: BTreeMap<u32, Pointer>,
}

impl Launch {
    /// Adds an argument that points to an allocation of its own. `len` goes with it if the parameter is a Rust slice.
    pub fn pass_buffer(&mut self, contents: Vec<u8>, len: usize) {
        let to = (self.arguments.len() + 1).to_string();
        let (bytes, contents) = (contents.len() as u64, [(0, contents.into())].into());
        self.allocations.insert(to.clone(), Allocation { bytes, contents });
        self.arguments.push(Value::Pointer(Pointer { to, offset: 0, len: Some(len as u64) }));
    }

    /// Why no GPU could be given this launch, if that is so.
    pub fn flaw(&self) -> Option<String> {
        if [self.grid, self.block, self.cluster].iter().flatten().any(|sides| sides.contains(&0)) {
            return Some("a side of its grid, block or cluster is 0".to_owned());
        }
        if self.block.into_iter().flatten().map(u64::from).fold(1, u64::saturating_mul)
            > MOST_THREADS
        {
            return Some(format!("its block has more than {MOST_THREADS} threads"));
        }
        if self.arguments.iter().map(|it| it.layout().size).sum::<u64>() > MOST_ARGUMENT_BYTES {
            return Some(format!("its arguments take more than {MOST_ARGUMENT_BYTES} bytes"));
        }
        let overflows = |allocation: &Allocation| {
            let mut contents = allocation.contents.iter();
            contents.any(|(at, value)| at.saturating_add(value.layout().size) > allocation.bytes)
        };
        if let Some((name, _)) = self.allocations.iter().find(|(_, it)| overflows(it)) {
            return Some(format!("the contents of the allocation `{name}` run past its end"));
        }
        self.pointers().find_map(|Pointer { to, offset, .. }| match self.allocations.get(to) {
            Some(allocation) if *offset <= allocation.bytes => None,
            Some(_) => Some(format!("a pointer leads past the end of the allocation `{to}`")),
            None => Some(format!("a pointer leads to `{to}`, which is not among its allocations")),
        })
    }

    /// Those in its arguments and in its allocations.
    pub fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        let contents = self.allocations.values().flat_map(|it| it.contents.values());
        let leaves = self.arguments.iter().chain(contents).flat_map(|value| value.layout().leaves);
        leaves.filter_map(|(_, leaf)| if let Leaf::Pointer(it) = leaf { Some(it) } else { None })
    }
}
