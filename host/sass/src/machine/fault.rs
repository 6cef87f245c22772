//! What can go wrong in a run. Warps are numbered through the cluster.

use super::run::Location;
use crate::facts::values::EventId;

/// Threads wait, and none can go on.
#[derive(Clone, Debug)]
pub(crate) struct Stall {
    pub waiters: Vec<Waiters>,
    pub exited: Vec<usize>,
}

impl Stall {
    /// Whether some threads wait for a word of global memory.
    pub(super) fn is_between_blocks(&self) -> bool {
        self.waiters
            .iter()
            .any(|it| matches!(it.awaited, Awaited::Flag { location: Location::Global(_), .. }))
    }
}

/// The warps that wait at one place for one thing.
#[derive(Clone, Debug)]
pub(crate) struct Waiters {
    pub warps: Vec<usize>,
    /// The lanes of the first of them, unless those are all that it has.
    pub lanes: Option<u32>,
    pub event: EventId,
    pub awaited: Awaited,
    /// The warps that it waits for, as far as that can be told.
    pub wanted: Vec<usize>,
    /// Something that one of those would have done for it.
    pub unreached: Option<EventId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// In threads.
    Barrier {
        id: u32,
        arrived: u32,
        expected: u32,
    },
    Mbarrier(Phase),
    Uninitialised {
        offset: u32,
    },
    /// In warps.
    Cluster {
        arrived: usize,
        expected: usize,
    },
    Warpgroup,
    Lanes {
        missing: u32,
    },
    /// For each thread.
    Registers {
        wanted: u32,
        owned: u32,
        free: u32,
    },
    /// In columns.
    TensorMemory {
        wanted: u32,
        free: u32,
    },
    Flag {
        location: Location,
        value: u32,
        /// The write that took a signal in global memory away before these threads had seen it.
        withdrawal: Option<EventId>,
    },
}

/// The phase that an mbarrier is in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Phase {
    pub offset: u32,
    pub number: u32,
    pub arrived: u32,
    pub expected: u32,
    /// Negative if more bytes have come than were expected.
    pub owed: i32,
    pub made: EventId,
    /// Each warp that has arrived, and where.
    pub arrivals: Vec<(usize, EventId)>,
}

/// Something whose outcome PTX leaves undefined, or that depends on the schedule.
#[derive(Clone, Debug)]
pub(crate) struct Misuse {
    pub kind: MisuseKind,
    pub warp: usize,
    pub event: EventId,
    /// The warp and the event that it clashes with.
    pub other: Option<(usize, EventId)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MisuseKind {
    PartOfWarp { id: u32, lanes: u32, absent: u32 },
    PartOfBlock { id: u32 },
    TwoCounts { id: u32, counts: [u32; 2] },
    UnfitCount { id: u32, count: u32 },
    BarrierRace { id: u32 },
    WaitWithoutArrival,
    ArrivalWithoutWait,
    UseBeforeInit { offset: u32 },
    Overflow { offset: u32, arrivals: u32, pending: u32 },
    PhaseRace { offset: u32 },
    Overrun { offset: u32 },
    EarlyWait { offset: u32 },
    ExitedPeer { rank: usize },
    TensorMemoryLeak { columns: u32 },
}

impl MisuseKind {
    /// Whether a warp that nothing waits for can fall a whole phase behind.
    pub(super) fn is_lap(&self) -> bool {
        matches!(self, Self::Overrun { .. })
    }

    /// Whether the GPU ends the kernel for it.
    pub(crate) fn is_fatal(&self) -> bool {
        matches!(self, Self::TwoCounts { .. } | Self::UnfitCount { .. } | Self::Overflow { .. })
    }
}

impl Misuse {
    /// One of each kind is reported: the others tend to follow from it.
    pub(super) fn is_like(&self, kind: &MisuseKind) -> bool {
        std::mem::discriminant(&self.kind) == std::mem::discriminant(kind)
    }
}
