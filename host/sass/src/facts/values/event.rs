//! What a thread does that other threads can notice.

use super::{
    Barrier, Collective, Mbarrier, Operation, Ordering, Reduction, TensorMemory, Tracked, Transfer,
    Value,
};
use crate::facts::flow::BlockId;

#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub block: BlockId,
    pub instruction: usize,
    pub kind: EventKind,
}

#[derive(Clone, Debug)]
pub(crate) enum EventKind {
    Access(Access),
    /// An access that only carries a value, and that no rule looks at: one to the thread's own memory, or the store of an
    /// `st.async`. A load is one only if its value is not followed.
    Private(Access),
    Transfer(Transfer),
    /// `guard` is true in the lanes that run it.
    Ordering {
        guard: Value,
        ordering: Ordering,
    },
    Clock {
        result: Value,
    },
    Fence(Scope),
    /// Drops the L1 cache's lines, which is what an acquire comes to.
    Invalidate,
    Yield {
        nanoseconds: u32,
    },
    Barrier(Barrier),
    Mbarrier(Mbarrier),
    ClusterArrive,
    ClusterWait,
    /// Waits for the four warps that run a matrix instruction together. cuBLAS's own SASS follows that with a
    /// `WARPGROUP.WAIT`, which it uses as their barrier.
    WarpgroupSync {
        is_barrier: bool,
    },
    /// Gives registers to the block's pool, or waits to take them from it.
    SetRegisters {
        count: Value,
    },
    TensorMemory(TensorMemory),
    /// Waits for the lanes of `mask` to come to this instruction or, if it `is_collective`, to any like it.
    WarpSync {
        mask: Value,
        is_collective: bool,
    },
    Collective(Collective),
    Open(ReconvergencePoint),
    Join(ReconvergencePoint),
    Exit,
}

/// A place where diverged lanes meet again: a copy of a function and an instruction in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ReconvergencePoint(pub usize, pub usize);

/// Which threads an atomic or a fence takes effect for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scope {
    Thread,
    Block,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    /// Global memory, or a generic address that is not known to be anything else.
    Global,
    Shared,
    Local,
    /// The accumulators of Blackwell's tensor cores.
    Tensor,
}

/// The low and high words of up to 64 bits.
pub(crate) type Pair = [Value; 2];

#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub action: Action,
    pub space: Space,
    /// The low word, which is enough to tell addresses apart.
    pub address: Value,
    /// The high word, where one pair of registers holds the address.
    pub high_address: Option<Value>,
    /// In bytes.
    pub size: u32,
    /// [`Scope::Thread`] for a weak access. Volatile accesses to shared memory look weak too.
    pub scope: Scope,
    /// Whether the compiler took the memory to be read-only.
    pub is_constant: bool,
    /// Whether its address could be in any space, and so in another block's shared memory.
    pub is_generic: bool,
    pub data: Pair,
    pub results: Pair,
    /// The words after the first two: the data of a wide store, or the results of a wide load.
    pub rest: Box<[Value]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Load,
    Store,
    Exchange,
    /// With `reports_success`, the result says whether it swapped, and is not the old value.
    CompareAndSwap {
        expected: Pair,
        reports_success: bool,
    },
    Add,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    /// Adds one for each lane.
    Count,
    /// Arrives at an mbarrier of `sm_80`.
    Arrive,
    /// Float arithmetic.
    Other,
}

impl EventKind {
    /// The values that it takes.
    pub(crate) fn operands(&self) -> Vec<Value> {
        match self {
            Self::Access(access) | Self::Private(access) => {
                let expected = access.expected().into_iter().flatten();
                access.written().chain(expected).chain([access.address]).collect()
            }
            Self::Barrier(barrier) => barrier.operands().collect(),
            Self::Mbarrier(mbarrier) => mbarrier.operands().collect(),
            Self::Collective(collective) => collective.operands().collect(),
            Self::Transfer(transfer) => transfer.operands().collect(),
            &Self::SetRegisters { count: value }
            | &Self::WarpSync { mask: value, .. }
            | &Self::Ordering { guard: value, .. }
            | &Self::TensorMemory(
                TensorMemory::Allocate { units: value, .. } | TensorMemory::Free { kept: value },
            ) => vec![value],
            _ => Vec::new(),
        }
    }

    /// The values that tell which memory it touches.
    pub(crate) fn footprint(&self) -> Vec<Value> {
        match self {
            Self::Access(access) => vec![access.address],
            Self::Mbarrier(mbarrier) => mbarrier.tracks.map_or(Vec::new(), Tracked::operands),
            _ => self.operands(),
        }
    }

    /// The memory that it reads or writes as data, and whether it writes.
    pub(crate) fn memory_use(&self) -> Option<(Space, bool)> {
        match *self {
            Self::Access(ref access) => Some((access.space, access.writes())),
            Self::Transfer(Transfer { space, writes, .. }) => Some((space, writes)),
            Self::Mbarrier(Mbarrier {
                tracks: Some(Tracked::Copy { .. } | Tracked::Tile { .. }),
                ..
            }) => Some((Space::Shared, true)),
            Self::TensorMemory(TensorMemory::Free { .. }) => Some((Space::Tensor, true)),
            _ => None,
        }
    }

    /// The values that it gives.
    pub(crate) fn results(&self) -> Vec<Value> {
        match *self {
            Self::Access(ref access) | Self::Private(ref access) => access.results().collect(),
            Self::Clock { result }
            | Self::TensorMemory(TensorMemory::Allocate { result, .. })
            | Self::Barrier(Barrier { reduction: Some(Reduction { result, .. }), .. })
            | Self::Mbarrier(Mbarrier {
                operation:
                    Operation::Test { result, .. } | Operation::Update { token: Some(result), .. },
                ..
            }) => vec![result],
            Self::Collective(Collective { result, predicate, .. }) => vec![result, predicate],
            _ => Vec::new(),
        }
    }

    pub(crate) fn is_tensor_copy(&self) -> bool {
        matches!(self, Self::Mbarrier(Mbarrier { operation: Operation::TensorCopy { .. }, .. }))
    }

    pub(crate) fn is_mbarrier_test(&self) -> bool {
        matches!(self, Self::Mbarrier(Mbarrier { operation: Operation::Test { .. }, .. }))
    }

    /// Whether it is a barrier at which a warp stops.
    pub(crate) fn waits_for_warps(&self) -> bool {
        matches!(self, Self::Barrier(Barrier { waits: true, .. }) | Self::ClusterWait)
    }

    /// Whether it is such a barrier for the whole block.
    pub(crate) fn waits_for_block(&self) -> bool {
        self.waits_for_warps() && !matches!(self, Self::Barrier(Barrier { count: Some(_), .. }))
    }
}

impl Event {
    pub(crate) fn access(&self) -> Option<&Access> {
        let EventKind::Access(access) = &self.kind else { return None };
        Some(access)
    }
}

impl Access {
    /// Whether it stores a zero.
    pub(crate) fn is_reset(&self) -> bool {
        self.action == Action::Store && self.data[0] == Value::ZERO
    }

    pub(crate) fn is_atomic(&self) -> bool {
        !matches!(self.action, Action::Load | Action::Store)
    }

    /// Whether it is an atomic or volatile access to global memory, by which blocks can talk.
    pub(crate) fn is_signal(&self) -> bool {
        self.space == Space::Global && self.scope != Scope::Thread
    }

    pub(crate) fn reads(&self) -> bool {
        self.action != Action::Store
    }

    /// Each word of what it reads.
    pub(crate) fn results(&self) -> impl Iterator<Item = Value> + '_ {
        self.results.iter().chain(&self.rest).copied().take(if self.reads() {
            usize::MAX
        } else {
            0
        })
    }

    /// Each word of its data.
    pub(crate) fn written(&self) -> impl Iterator<Item = Value> + '_ {
        let rest = self.rest.iter().filter(|_| !self.reads());
        self.data.iter().chain(rest).copied()
    }

    /// Whether it can change memory. People read a word with `atomicAdd(word, 0)` and the like.
    pub(crate) fn writes(&self) -> bool {
        match self.action {
            Action::Load => false,
            Action::Add | Action::Or | Action::Xor | Action::Max { signed: false } => {
                self.data != [Value::ZERO; 2]
            }
            Action::CompareAndSwap { expected, .. } => expected != self.data,
            _ => true,
        }
    }

    pub(crate) fn expected(&self) -> Option<Pair> {
        let Action::CompareAndSwap { expected, .. } = self.action else { return None };
        Some(expected)
    }

    /// Every value that it takes, other than its address.
    pub(crate) fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        self.data.into_iter().chain(self.expected().into_iter().flatten())
    }
}
