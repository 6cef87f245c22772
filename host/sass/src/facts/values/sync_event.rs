//! The operands of barriers, mbarriers and warp collectives.

use super::{Action, Pair, Tracked, Value};

/// An arrival at one of a block's 16 named barriers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Barrier {
    pub id: Value,
    /// In threads. Without it, the barrier is for every warp that has not exited.
    pub count: Option<Value>,
    /// False for `bar.arrive`.
    pub waits: bool,
    pub reduction: Option<Reduction>,
}

/// What `__syncthreads_count` and its kin make of a predicate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reduction {
    pub predicate: Value,
    /// The number of threads for which it is true or, if `counts_false`, false.
    pub result: Value,
    pub counts_false: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mbarrier {
    /// The block's rank in its cluster is in the top byte.
    pub address: Value,
    pub operation: Operation,
    pub blocks: Blocks,
    /// Whether a warp does it once, and not once for each lane.
    pub is_uniform: bool,
    /// The asynchronous work that is over once the phase is.
    pub tracks: Option<Tracked>,
}

/// The blocks of the cluster whose mbarrier at an offset is meant.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Blocks {
    Own,
    /// The one that the address names.
    Addressed,
    /// Those whose ranks are the bits of the value.
    Mask(Value),
    /// For each of those, the one of its pair that is on the same side as the addressed block.
    Pairs(Value),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    Init {
        count: Value,
        /// Its top bit is the parity of the first phase. PTX always starts with 0, and cuBLAS's own SASS does not.
        parity: Value,
    },
    Invalidate,
    Update {
        arrivals: Value,
        /// Positive for bytes that are expected, and negative for bytes that have come.
        bytes: Value,
        /// Whether later phases expect that many arrivals fewer.
        drops: bool,
        /// Its top bit is the parity of the phase that was arrived in.
        token: Option<Value>,
    },
    /// A copy whose size is in a descriptor that the host made.
    TensorCopy {
        /// The descriptor's address, if the copy moves just its box.
        map: Option<Value>,
    },
    /// Asks for the work of a block that has yet to start. The answer is 16 bytes at `response`.
    TakeWork {
        response: Value,
    },
    /// Whether the phase whose parity is the top bit of `parity` is over.
    Test {
        parity: Value,
        result: Value,
    },
}

/// An exchange between the lanes that run an instruction together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Collective {
    pub exchange: Exchange,
    pub input: Pair,
    pub result: Value,
    pub predicate: Value,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Exchange {
    Vote(Vote),
    Shuffle {
        mode: Shuffle,
        lane: Value,
        clamp: Value,
    },
    Match {
        all: bool,
    },
    Elect,
    /// The first input of the first lane whose second is true. The predicate says which lanes have another.
    First,
    Reduce(Action),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Vote {
    All,
    Any,
    Same,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shuffle {
    Index,
    Up,
    Down,
    Butterfly,
}

impl Barrier {
    pub(super) fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        [Some(self.id), self.count, self.reduction.map(|it| it.predicate)].into_iter().flatten()
    }
}

impl Mbarrier {
    pub(super) fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        let mask = match self.blocks {
            Blocks::Mask(mask) | Blocks::Pairs(mask) => Some(mask),
            Blocks::Own | Blocks::Addressed => None,
        };
        let own = match self.operation {
            Operation::Init { count, parity } => vec![count, parity],
            Operation::TakeWork { response: only } | Operation::Test { parity: only, .. } => {
                vec![only]
            }
            Operation::Update { arrivals, bytes, .. } => vec![arrivals, bytes],
            Operation::TensorCopy { map } => Vec::from_iter(map),
            Operation::Invalidate => Vec::new(),
        };
        own.into_iter().chain(mask).chain([self.address])
    }
}

impl Collective {
    pub(super) fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        let own = match self.exchange {
            Exchange::Shuffle { lane, clamp, .. } => Some([lane, clamp]),
            _ => None,
        };
        self.input.into_iter().chain(own.into_iter().flatten())
    }
}
