//! What can go wrong in a run. Warps are numbered through the cluster.

use itertools::Itertools;

use crate::facts::flow::BlockId;
use crate::facts::values::EventId;
use crate::stall::{Awaited, Place, WaitForGraph};

/// Threads wait, and none can go on.
#[derive(Clone, Debug)]
pub(crate) struct Stall {
    pub waiters: Vec<Waiters>,
    pub exited: Vec<usize>,
    /// Where a warp was counted twice in one use of a named barrier, which put the warps out of step.
    pub second_arrival: Option<EventId>,
}

impl Stall {
    /// For each of its waits, whether it only follows from another. A wait for lanes does so too if anything but lanes
    /// holds those up.
    pub(super) fn consequences(&self) -> Vec<bool> {
        let all = &self.waiters;
        let direct = |it: &Waiters| all.iter().positions(|other| it.waits_for(other)).collect();
        let graph = WaitForGraph::new(all.iter().map(direct).collect());
        let is_for_lanes = |it: &Waiters| matches!(it.awaited, Awaited::Lanes(_));
        let is_consequence = |(index, it): (usize, &Waiters)| {
            !graph.is_root(index)
                || is_for_lanes(it)
                    && all.iter().any(|other| it.waits_for(other) && !is_for_lanes(other))
        };
        all.iter().enumerate().map(is_consequence).collect()
    }

    /// Whether some threads wait for a word of global memory.
    pub(super) fn is_between_blocks(&self) -> bool {
        self.waiters
            .iter()
            .any(|it| matches!(it.awaited, Awaited::Word { place: Some(Place::Global(_)), .. }))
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
    pub history: History,
    /// The warps that it waits for, as far as that can be told.
    pub wanted: Vec<usize>,
    /// Something that one of those would have done for it.
    pub unreached: Option<EventId>,
    /// Where threads left the last way to such a signal.
    pub turn: Option<WrongTurn>,
}

impl Waiters {
    /// Whether it waits for some of the threads of `other`.
    fn waits_for(&self, other: &Self) -> bool {
        match self.awaited {
            Awaited::Lanes(missing) => {
                other.warps.contains(&self.warps[0])
                    && other.lanes.is_some_and(|it| it & missing != 0)
            }
            _ => self.wanted.iter().any(|warp| other.warps.contains(warp)),
        }
    }
}

/// A branch after which some threads can no longer give a signal.
#[derive(Clone, Debug)]
pub(crate) struct WrongTurn {
    pub branch: BlockId,
    pub warps: Vec<usize>,
    /// The lanes of each, if those are the same and not all.
    pub lanes: Option<u32>,
}

/// What a run has done to the thing that is awaited.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum History {
    None,
    /// Where an mbarrier was given its count, and each warp that has arrived in this phase, and where.
    Mbarrier {
        made: EventId,
        arrivals: Vec<(usize, EventId)>,
    },
    /// No block has written a word of global memory, so something outside the run may be meant to.
    Unwritten,
    /// This write took a signal away before the threads had seen it.
    Withdrawn(EventId),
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

    /// The offset of the mbarrier that it is about, if it is about one.
    pub(super) fn mbarrier(self) -> Option<u32> {
        match self {
            Self::UseBeforeInit { offset }
            | Self::Overflow { offset, .. }
            | Self::PhaseRace { offset }
            | Self::Overrun { offset }
            | Self::EarlyWait { offset } => Some(offset),
            _ => None,
        }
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
