//! Uses of memory other than a thread's own load, store or atomic: copies, matrix instructions and tensor memory.
//! Most are asynchronous, so this also has the instructions that wait for them.

use super::{Space, Value};

/// One side of a copy, or one operand of a matrix instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    /// True in the lanes that run it.
    pub guard: Value,
    pub space: Space,
    pub address: Value,
    pub extent: Extent,
    pub writes: bool,
    /// Where it stays pending. Without one, it is over when the instruction is.
    pub queue: Option<Queue>,
}

/// The bytes that a transfer is sure to touch. It may touch more.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Extent {
    /// Each of the warp's first `lanes` lanes gives the address of so many bytes.
    PerLane {
        lanes: u32,
        bytes: u32,
    },
    Bytes(Value),
    /// A tile whose size is in a tensor map, which the host made. The address of that is given if the tile is its box.
    Tile(Option<Value>),
    /// The address is the low word of a matrix descriptor, whose high word has the stride between groups of eight rows.
    Matrix {
        high: Value,
        rows: MatrixRows,
    },
    /// So many columns of tensor memory, in the lanes of the address or else in all.
    Columns {
        count: u32,
        in_all_lanes: bool,
    },
}

/// The groups of eight rows that a warp reads from an operand in shared memory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum MatrixRows {
    /// The first so many, as of operand B.
    First(u32),
    /// The two that belong to its place in the warpgroup, as of operand A.
    Own,
}

/// A warp's asynchronous operations of one kind. They complete in the order of their commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Queue {
    /// `cp.async`.
    Copies,
    /// Bulk and tensor copies out of shared memory, until they have read it.
    BulkStores,
    /// The same, until they have written global memory.
    BulkWrites,
    /// `wgmma`.
    WarpgroupMma,
    /// `tcgen05.mma` and `tcgen05.cp`.
    TensorCore,
}

/// What a phase of an mbarrier waits for, beside arrivals.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Tracked {
    /// All that the warp has put in a queue so far.
    Queue(Queue),
    /// A copy into shared memory, from there too if it has a `source`.
    Copy { destination: Value, source: Option<Value>, is_bulk: bool },
    /// The same for a tile. `map` is the address of its tensor map.
    Tile { destination: Value, map: Value },
}

/// An instruction that only orders accesses to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ordering {
    /// Closes a group of the queue's operations.
    Commit(Queue),
    /// Waits until at most so many of the queue's groups are pending.
    Wait(Queue, u32),
    /// `fence.proxy.async` for shared memory.
    ProxyFence,
    /// A `NOP`, which is all that is left of `__syncwarp()` where the assembler knows that the lanes are together.
    LaneFence,
    /// `griddepcontrol.wait`.
    DependencyWait,
}

/// `tcgen05.alloc` and `tcgen05.dealloc`, which count tensor memory in units of 32 columns.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TensorMemory {
    /// Waits for so many units in a row, and gives the number of the first.
    Allocate { units: Value, result: Value, is_for_pair: bool },
    /// Frees the units whose bits are clear.
    Free { kept: Value },
}

impl Queue {
    /// Whether its operations go through the async proxy, which sees plain accesses only after a proxy fence.
    pub(crate) fn uses_async_proxy(self) -> bool {
        self != Self::Copies
    }
}

impl Transfer {
    pub(super) fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        let own = match self.extent {
            Extent::Bytes(value) | Extent::Matrix { high: value, .. } => Some(value),
            Extent::Tile(map) => map,
            _ => None,
        };
        [self.guard, self.address].into_iter().chain(own)
    }
}

impl Tracked {
    pub(super) fn operands(self) -> Vec<Value> {
        match self {
            Self::Queue(_) => Vec::new(),
            Self::Copy { destination, source, .. } => {
                source.into_iter().chain([destination]).collect()
            }
            Self::Tile { destination, map } => vec![destination, map],
        }
    }
}
