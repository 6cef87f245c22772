//! What a thread does that other threads can notice.

use super::Value;
use crate::flow::BlockId;

#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub block: BlockId,
    pub instruction: usize,
    pub kind: EventKind,
}

#[derive(Clone, Debug)]
pub(crate) enum EventKind {
    Access(Access),
    Fence(Scope),
    /// Drops the L1 cache's lines, which is what an acquire comes to.
    Invalidate,
    Yield,
    /// Waits for the block, or for as many threads as it names.
    Barrier {
        is_partial: bool,
    },
    WarpSync {
        mask: Value,
    },
    Collective {
        result: Value,
    },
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
}

/// The low and high words of up to 64 bits.
pub(crate) type Pair = [Value; 2];

#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub action: Action,
    pub space: Space,
    /// The low word, which is enough to tell addresses apart.
    pub address: Value,
    /// In bytes.
    pub size: u32,
    /// [`Scope::Thread`] for a weak access. Volatile accesses to shared memory look weak too.
    pub scope: Scope,
    /// Whether the compiler took the memory to be read-only.
    pub is_constant: bool,
    pub data: Pair,
    pub results: Pair,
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
    /// Float arithmetic.
    Other,
}

impl Event {
    pub(crate) fn access(&self) -> Option<&Access> {
        let EventKind::Access(access) = &self.kind else { return None };
        Some(access)
    }
}

impl Access {
    pub(crate) fn is_atomic(&self) -> bool {
        !matches!(self.action, Action::Load | Action::Store)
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
