//! Orderings of operations that may or may not write.

use super::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

/// Checks the ordering of an operation that only reads.
#[inline(always)]
pub(super) fn for_load(order: Ordering) -> Ordering {
    assert!(!matches!(order, Release | AcqRel), "a load, or a failed exchange, cannot release");
    order
}

/// Whether an update with this ordering has to write, for others to synchronise with.
#[inline(always)]
pub(super) fn releases(order: Ordering) -> bool {
    !matches!(order, Relaxed | Acquire)
}

/// The orderings of a CAS loop.
#[derive(Clone, Copy)]
pub(super) struct Orders {
    /// Of each CAS. The instruction has one ordering for success and failure, so this covers both.
    pub(super) cas: Ordering,
    /// Of each load.
    pub(super) load: Ordering,
}

impl Orders {
    /// For an update that has `success` if it writes, and `failure` if it does not.
    #[inline(always)]
    pub(super) fn new(success: Ordering, failure: Ordering) -> Self {
        let cas = match (success, for_load(failure)) {
            (_, SeqCst) => SeqCst,
            (Relaxed, Acquire) => Acquire,
            (Release, Acquire) => AcqRel,
            _ => success,
        };
        Self { cas, load: failure }
    }

    /// For an update that always writes.
    #[inline(always)]
    pub(super) fn writing(order: Ordering) -> Self {
        Self { cas: order, load: Relaxed }
    }

    /// For an update that is only a load when it would change nothing and `order` does not release.
    #[inline(always)]
    pub(super) fn skipping(order: Ordering) -> Self {
        Self { cas: order, load: if releases(order) { Relaxed } else { order } }
    }

    /// Six bits that tell one pair from another.
    #[inline(always)]
    pub(super) fn code(self) -> u64 {
        (self.cas as u64) << 3 | self.load as u64
    }
}
