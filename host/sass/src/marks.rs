//! The notes beside an annotated listing.

use std::collections::BTreeMap;
use std::fmt;

use crate::Kernel;
use crate::facts::program::Program;
use crate::facts::values::{EventId, EventKind, Operation};
use crate::isa::Class;
use crate::lints::locks::Lock;
use crate::lints::{Linter, reconvergence_points, stale_read};
use crate::wording::numbered;

/// The part that an instruction plays in synchronisation.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
#[non_exhaustive]
pub enum Mark {
    /// It takes a lock.
    Acquire,
    /// It gives a lock back.
    Release,
    /// Lanes that leave a spin loop wait here for the others.
    Reconvergence,
    /// It orders memory, or drops stale cache lines.
    Fence,
    /// It lets the warp's other lanes run.
    Yield,
    /// It reads or writes memory while a lock is held.
    GuardedAccess,
    /// It is part of a loop that waits for another thread.
    SpinLoop,
    /// It makes an mbarrier.
    MbarrierInit,
    /// It arrives at an mbarrier, or tells it of bytes.
    MbarrierSignal,
    /// It tests whether a phase of an mbarrier is over.
    MbarrierWait,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Acquire => "acquire",
            Self::Release => "release",
            Self::Reconvergence => "reconvergence",
            Self::Fence => "fence",
            Self::Yield => "yield",
            Self::GuardedAccess => "guarded access",
            Self::SpinLoop => "spin loop",
            Self::MbarrierInit => "mbarrier init",
            Self::MbarrierSignal => "mbarrier signal",
            Self::MbarrierWait => "mbarrier wait",
        })
    }
}

/// The marks that need no analysis, in order.
pub(crate) fn by_opcode(kernel: &Kernel) -> impl Iterator<Item = (usize, Mark)> + '_ {
    kernel.instructions.iter().enumerate().filter_map(|(index, instruction)| {
        match instruction.class {
            Class::Fence | Class::CacheControl => Some((index, Mark::Fence)),
            Class::Yield => Some((index, Mark::Yield)),
            _ => None,
        }
    })
}

pub(crate) fn by_role(linter: &Linter<'_>) -> Vec<(usize, Mark)> {
    let program = linter.program;
    let mark = |mark| move |event| (program.event(event).instruction, mark);
    let mut marks = Vec::new();
    for (id, event) in program.events() {
        if let EventKind::Mbarrier(mbarrier) = event.kind {
            marks.extend(match mbarrier.operation {
                Operation::Invalidate => None,
                Operation::Init { .. } => Some(mark(Mark::MbarrierInit)(id)),
                Operation::Test { .. } => Some(mark(Mark::MbarrierWait)(id)),
                _ => Some(mark(Mark::MbarrierSignal)(id)),
            });
        }
    }
    for wait in linter.waits {
        let code = wait.losers().iter().flat_map(|&block| program.flow.blocks[block].code.clone());
        marks.extend(code.map(|index| (index, Mark::SpinLoop)));
        marks.extend(reconvergence_points(program, wait).map(mark(Mark::Reconvergence)));
    }
    // A CAS loop that never refreshes its value has the shape of a lock, and is none.
    let is_lock = |lock: &&Lock<'_>| lock.waits.iter().all(|it| stale_read(linter, it).is_none());
    for Lock { usage, .. } in linter.locks.iter().filter(is_lock) {
        let accesses =
            usage.held.keys().copied().filter(|&event| program.event(event).access().is_some());
        marks.extend(usage.acquires.iter().copied().map(mark(Mark::Acquire)));
        marks.extend(usage.releases.keys().copied().map(mark(Mark::Release)));
        marks.extend(accesses.map(mark(Mark::GuardedAccess)));
    }
    marks
}

/// The warps of a block that the machine saw at each sync, by instruction.
pub(crate) fn roles(program: &Program<'_>, syncs: &[(EventId, u32)]) -> BTreeMap<usize, String> {
    let mut roles = BTreeMap::new();
    for &(event, warps) in syncs {
        *roles.entry(program.event(event).instruction).or_insert(0) |= warps;
    }
    let named = |warps: u32| numbered("warp", (0..32).filter(|warp| warps >> warp & 1 == 1));
    roles.into_iter().map(|(instruction, warps)| (instruction, named(warps))).collect()
}
