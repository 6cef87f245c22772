//! What fences and barriers have ordered so far, on one thread's way through the kernel.

use crate::facts::lanes::Lanes;
use crate::facts::program::Program;
use crate::facts::values::{EventId, EventKind, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fences {
    /// How far those since the lock or the signal was read reach.
    pub acquired: Scope,
    /// How far those since the last store of data reach.
    pub published: Scope,
    pub others: Others,
}

/// The other warps of the thread's block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Others {
    /// No barrier has let them in on the work.
    Apart,
    /// Whatever they have done with the data lies before a barrier.
    Joined,
    /// They have used it since.
    AtWork,
}

impl Fences {
    pub(crate) const START: Self =
        Self { acquired: Scope::Thread, published: Scope::Device, others: Others::Apart };

    pub(crate) fn pass(&mut self, program: &Program<'_>, lanes: &Lanes<'_>, id: EventId) {
        let (acquires, publishes) = match program.event(id).kind {
            EventKind::Fence(Scope::Block) if !is_block_fence(program, id) => return,
            // From Volta on, an acquire is the invalidation that follows: without it, this is a release.
            EventKind::Fence(Scope::Device) if program.kernel.architecture >= 70 => {
                (Scope::Thread, Scope::Device)
            }
            EventKind::Fence(scope) => (scope, scope),
            EventKind::Invalidate => (Scope::Device, Scope::Thread),
            EventKind::Barrier(_) | EventKind::ClusterWait | EventKind::Mbarrier(_) => {
                self.others = Others::Joined;
                return;
            }
            _ => return,
        };
        self.acquired = self.acquired.max(acquires);
        // One warp's fence does not cover what the others are still doing.
        if self.others != Others::AtWork || lanes.crowd(program.block_of(id)).warps {
            self.published = self.published.max(publishes);
        }
    }

    /// What both ways to a place have ordered.
    pub(crate) fn meet(&mut self, other: Self) {
        self.acquired = self.acquired.min(other.acquired);
        self.published = self.published.min(other.published);
        self.others = self.others.max(other.others);
    }
}

/// Whether an event is a fence for one block, and not the one that ends each barrier before Volta.
pub(crate) fn is_block_fence(program: &Program<'_>, id: EventId) -> bool {
    let ends_barrier = || {
        let earlier = program.events_in(program.block_of(id)).take_while(|&(it, _)| it < id);
        let before =
            earlier.filter(|(_, it)| !matches!(it.kind, EventKind::Ordering { .. })).last();
        program.kernel.architecture < 70 && before.is_some_and(|(_, it)| it.kind.waits_for_warps())
    };
    matches!(program.event(id).kind, EventKind::Fence(Scope::Block)) && !ends_barrier()
}
