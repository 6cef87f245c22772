//! Threads that wait, whether a run of the machine or a core dump shows them.
//!
//! [`Awaited`] is what they wait for. [`signals`] picks the instructions that could end such a wait, and
//! [`WaitForGraph`] finds the waits that the others follow from. A run knows every figure of a wait. A dump may lack
//! any, which is why they are optional.

mod describe;
mod graph;
mod signals;

pub(crate) use describe::Names;
pub(crate) use graph::WaitForGraph;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Awaited {
    /// A named barrier. `is_counted` if the instruction gives a thread count, and does not wait for the whole block.
    Barrier {
        id: Option<u32>,
        is_counted: bool,
        arrivals: Option<Arrivals>,
    },
    Mbarrier {
        offset: Option<u32>,
        phase: Option<Phase>,
    },
    /// An mbarrier that was never given its count.
    Uninitialised {
        offset: u32,
    },
    Cluster(Option<Arrivals>),
    /// A warp sync, vote or shuffle, with the mask of the lanes that have not come to it.
    Lanes(u32),
    /// The warp's other lanes, which are blocked themselves.
    Reconvergence,
    /// The other warps of a `wgmma`, which are blocked themselves.
    Warpgroup,
    /// A `setmaxnreg` that needs more registers. `wanted` and `owned` are per thread, and `free` is the block's.
    Registers {
        wanted: Option<u32>,
        owned: Option<u32>,
        free: Option<u32>,
    },
    /// An allocation, with the columns that it wants and those that are free.
    TensorMemory(Option<[u32; 2]>),
    /// A spin on a word of memory. `is_bounded` if it gives up after a count or a time.
    Word {
        place: Option<Place>,
        contents: Option<PolledValue>,
        is_bounded: bool,
    },
    /// A loop that reads nothing, so that nothing can end it.
    Nothing,
}

impl Awaited {
    /// The phase that the awaited mbarrier is in.
    pub(crate) fn phase(self) -> Option<Phase> {
        if let Self::Mbarrier { phase, .. } = self { phase } else { None }
    }
}

/// A barrier's progress, counted in threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Arrivals {
    pub arrived: u32,
    pub expected: u32,
    /// Whether others may have arrived without waiting, which a dump does not record.
    pub is_lower_bound: bool,
}

impl Arrivals {
    pub(crate) fn exact(arrived: u32, expected: u32) -> Self {
        Self { arrived, expected, is_lower_bound: false }
    }
}

/// An mbarrier's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Phase {
    /// How many phases came before, or in a dump the lowest bit of that.
    pub number: u32,
    pub is_only_parity: bool,
    pub arrived: u32,
    pub expected: u32,
    /// The transaction bytes still to come. Negative if more have come than were expected.
    pub owed: i32,
}

impl Phase {
    pub(crate) fn lacks_arrivals(self) -> bool {
        self.arrived < self.expected
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Global(u64),
    /// An offset in the thread's own block.
    Shared(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PolledValue {
    InMemory(u64),
    /// The dump lacks that memory, so this is what the thread last read from it.
    InRegister(u64),
}

impl PolledValue {
    pub(crate) fn value(self) -> u64 {
        let (Self::InMemory(value) | Self::InRegister(value)) = self;
        value
    }
}
