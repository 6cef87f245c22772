//! `narrow-scope`: a lock in global memory whose atomic or fence reaches one block.

use super::Context;
use crate::lanes::ThreadValues;
use crate::locks::Lock;
use crate::values::{EventKind, Scope, Sources, Space};
use crate::{Finding, Rule};

pub(super) fn check(context: &Context<'_>, findings: &mut Vec<Finding>) {
    let program = context.program;
    for lock in context.locks.iter().filter(|lock| lock.word.space == Space::Global) {
        let usage = &lock.usage;
        let atomic = usage
            .acquires
            .iter()
            .chain(usage.releases.keys())
            .find(|&&event| program.access(event).scope == Scope::Block);
        let relies_on_fence = usage
            .loads
            .values()
            .chain(usage.releases.values())
            .any(|&(_, scope)| scope == Scope::Block);
        let fence = usage.held.keys().find(|&&event| {
            relies_on_fence && matches!(program.event(event).kind, EventKind::Fence(Scope::Block))
        });
        let atomic = atomic.map(|&atomic| program.label(atomic, "atomic within one block only"));
        let fence = fence.map(|&fence| program.label(fence, "this fence reaches one block only"));
        let mut labels = atomic.into_iter().chain(fence);
        if let Some(primary) = labels.next().filter(|_| !belongs_to_one_block(context, lock)) {
            let message =
                "this lock is in global memory, but keeps out only the threads of one block";
            let remedy =
                "use device scope, or move the lock to shared memory if only one block takes it";
            findings.push(Finding::new(Rule::NarrowScope, message, primary, remedy).with(labels));
        }
    }
}

/// Whether each block has a lock of its own, which the block's index picks.
fn belongs_to_one_block(context: &Context<'_>, lock: &Lock<'_>) -> bool {
    let (program, address) = (context.program, lock.word.address);
    let sources = program.summaries.sources(address);
    let [first, second] = [0, 1]
        .map(|index| ThreadValues::new(program, context.lanes.shape.sizes, index).of(address));
    sources.has(Sources::BLOCK_INDEX)
        && sources.is_within(Sources::LAUNCH.and(Sources::PHI))
        && first.iter().all(|word| !second.contains(word))
}
