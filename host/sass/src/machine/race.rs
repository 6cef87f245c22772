//! Two accesses to the same bytes, of which one writes, that are not ordered well enough.

use index_vec::IndexVec;
use rustc_hash::FxHashSet;

use super::run::Location;
use crate::facts::values::EventId;

#[derive(Clone, Copy, Debug)]
pub(super) struct Race {
    /// In the order of this schedule.
    pub sides: [Side; 2],
    pub location: Location,
    pub lack: Lack,
    pub doubt: Option<Doubt>,
}

pub(super) type RaceKey = ([EventId; 2], Lack, Option<Doubt>);

#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    /// The warp that made the access, or that started it if it is asynchronous.
    pub warp: usize,
    pub block: usize,
    /// `None` for an access by the warp as a whole.
    pub lane: Option<u32>,
    pub event: EventId,
    /// Which word of the lane's access it is.
    pub part: u8,
    /// Its moment on its agent's clock.
    pub tick: u32,
    pub writes: bool,
    pub is_asynchronous: bool,
    /// Whether loaded data plays a part in its address.
    pub is_picked_by_data: bool,
    /// How often a warp had made the access by then.
    pub rounds: u32,
}

/// What would have to come between the two accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lack {
    /// A barrier, or a wait for the asynchronous one: they can happen in either order.
    Sync,
    /// A sync of the two lanes, which are of one warp.
    LaneSync,
    /// A fence between the first access and the flag that tells of it.
    Release,
    /// A wider scope for that fence or that flag.
    Scope,
    /// A fence between the reading of that flag and the second access.
    Acquire,
    ProxyFence,
}

/// Why two unordered accesses may be no race after all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Doubt {
    /// Both store, and the run did not compute their values, which may be the same.
    Values,
    /// Their addresses are equal for these made-up arguments, and not for all.
    Arguments,
    /// Their addresses are equal for this made-up data, and not for all.
    Data,
}

/// The pairs of accesses that used the same bytes, in order or not.
#[derive(Clone, Debug, Default)]
pub(super) struct Meetings {
    /// Whether two stores met with no order, or only for these arguments, as when one array runs into another.
    pub is_crowded: bool,
    /// Each with whether two warps made it.
    pairs: FxHashSet<([EventId; 2], bool)>,
    /// The latest to have met each event, within a warp and between two. That nearly always repeats, and saves the hashing.
    latest: IndexVec<EventId, [Option<EventId>; 2]>,
}

impl Meetings {
    pub(super) fn note(&mut self, [old, new]: [EventId; 2], is_between_warps: bool) {
        if old >= self.latest.len() {
            self.latest.resize(old.index() + 1, [None; 2]);
        }
        if self.latest[old][usize::from(is_between_warps)].replace(new) != Some(new) {
            self.pairs.insert(([old, new], is_between_warps));
        }
    }

    pub(super) fn involves(&self, event: EventId) -> bool {
        self.pairs.iter().any(|(events, _)| events.contains(&event))
    }

    pub(super) fn has(&self, [a, b]: [EventId; 2], is_between_warps: bool) -> bool {
        [[a, b], [b, a]].iter().any(|&events| self.pairs.contains(&(events, is_between_warps)))
    }
}

impl Race {
    pub(super) fn is_between_writes(&self) -> bool {
        self.sides.iter().all(|side| side.writes)
    }

    /// The side that a thread loads itself, if there is one.
    pub(super) fn reader(&self) -> Option<Side> {
        self.sides.into_iter().find(|side| !side.writes && !side.is_asynchronous)
    }

    pub(super) fn is_picked_by_data(&self) -> bool {
        self.sides.iter().any(|side| side.is_picked_by_data)
    }

    /// Whether data picks the address of a write.
    pub(super) fn is_scatter(&self) -> bool {
        self.sides.iter().any(|side| side.writes && side.is_picked_by_data)
    }

    pub(super) fn write_first(&self) -> [Side; 2] {
        let [first, second] = self.sides;
        if first.writes { [first, second] } else { [second, first] }
    }

    pub(super) fn events(&self) -> [EventId; 2] {
        self.sides.map(|side| side.event)
    }

    /// Equal for races that are the same fault, whichever side came first.
    pub(super) fn key(&self) -> RaceKey {
        let [first, second] = self.events();
        ([first.min(second), first.max(second)], self.lack, self.doubt)
    }
}
