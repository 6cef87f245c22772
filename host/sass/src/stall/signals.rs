//! Picks the instructions that could end a wait, by their kind alone. A run or a dump then compares their operands.

use super::{Awaited, Phase};
use crate::facts::program::Program;
use crate::facts::values::{EventId, EventKind, Operation, Value};

impl Awaited {
    /// The events that could end this wait, which is at the event `wait` if that is known.
    pub(crate) fn signals(self, program: &Program<'_>, wait: Option<EventId>) -> Vec<EventId> {
        let own = wait.map(|it| program.event(it).instruction);
        let signals = program.events().filter(|(_, event)| match (self, &event.kind) {
            (Self::Barrier { id, .. }, EventKind::Barrier(barrier)) => {
                id.zip(program.graph().as_const(barrier.id)).is_none_or(|(a, b)| a == b)
            }
            (Self::Cluster(_), EventKind::ClusterArrive | EventKind::Exit)
            | (Self::Registers { .. }, EventKind::SetRegisters { .. })
            | (Self::TensorMemory(_), EventKind::TensorMemory(_)) => true,
            (Self::Uninitialised { .. }, EventKind::Mbarrier(signal)) => {
                matches!(signal.operation, Operation::Init { .. })
            }
            (Self::Mbarrier { phase, .. }, EventKind::Mbarrier(signal)) => {
                gives_what_lacks(signal.operation, phase)
            }
            // Another thread's attempt on the same lock does not release it.
            (Self::Word { .. }, EventKind::Access(access)) => {
                access.writes() && own != Some(event.instruction)
            }
            _ => false,
        });
        signals.map(|(id, _)| id).collect()
    }
}

/// A phase lacks arrivals or, once it has all of those, transaction bytes.
fn gives_what_lacks(operation: Operation, phase: Option<Phase>) -> bool {
    let arrives = match operation {
        Operation::Init { .. } | Operation::Invalidate | Operation::Test { .. } => return false,
        Operation::Update { arrivals, .. } => arrivals != Value::ZERO,
        Operation::TensorCopy { .. } | Operation::TakeWork { .. } => false,
    };
    phase.is_none_or(|phase| arrives == phase.lacks_arrivals())
}
