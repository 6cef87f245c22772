//! `narrow-scope`: a lock, signal or counter that blocks share, whose atomic or fence reaches one block.

use super::Linter;
use crate::facts::lanes::Uniformity;
use crate::facts::values::{Access, EventId, Op, Scope, Sources, Space};
use crate::lints::fences::is_block_fence;
use crate::lints::locks::Lock;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    if !linter.has_several_blocks() {
        return;
    }
    let mut found: Vec<_> = linter.locks.iter().filter_map(|lock| of_lock(linter, lock)).collect();
    if found.is_empty() {
        let counter = linter.program.accesses().find(|&(id, it)| is_shared_counter(linter, id, it));
        let message =
            "every block updates this word, but the update is atomic only within one block";
        found.extend(finding(linter, message, counter.map(|(id, _)| id), None));
    }
    findings.extend(found);
}

fn of_lock(linter: &Linter<'_>, lock: &Lock<'_>) -> Option<Finding> {
    let (program, usage) = (linter.program, &lock.usage);
    if lock.word.space != Space::Global || linter.lanes.is_own_to_block(lock.word.address) {
        return None;
    }
    let atomic = usage
        .acquires
        .iter()
        .chain(usage.releases.keys())
        .copied()
        .find(|&it| is_narrow(linter, it));
    let mut reaches = (usage.loads.values().map(|&(_, scope)| scope))
        .chain(usage.releases.values().map(|(_, fences)| fences.published));
    let relies_on_fence = reaches.any(|scope| scope == Scope::Block);
    let fence =
        usage.held.keys().copied().find(|&it| relies_on_fence && is_block_fence(program, it));
    finding(
        linter,
        "this lock is in global memory, but keeps out only the threads of one block",
        atomic,
        fence,
    )
}

fn is_shared_counter(linter: &Linter<'_>, id: EventId, access: &Access) -> bool {
    let program = linter.program;
    // Each thread's own data picks a bin of an array that the block's index has no part in.
    let is_histogram = || {
        let parts = program.slice([access.address], |value| program.reader(value).is_none());
        let is_per_block = |&part| match program.graph()[part].op {
            Op::Read { .. } => linter.lanes.uniformity(part) != Uniformity::Divergent,
            op => matches!(op, Op::BlockIndex(_) | Op::PerWarp(_)),
        };
        program.summaries.sources(access.address).has(Sources::BLOCK_INDEX)
            && !parts.iter().any(is_per_block)
    };
    let unknown = Sources::MEMORY.and(Sources::OPAQUE);
    let may_be_shared = access.is_generic
        && program.summaries.sources(access.high_address.unwrap_or(access.address)).has(unknown);
    access.is_atomic()
        && access.writes()
        && access.space == Space::Global
        && !may_be_shared
        && access.scope == Scope::Block
        && (!linter.footprints.meetings(id, id).is_empty()
            || linter.footprints.is_picked_by_data(id) && is_histogram())
}

fn is_narrow(linter: &Linter<'_>, access: EventId) -> bool {
    linter.program.access(access).scope == Scope::Block
}

fn finding(
    linter: &Linter<'_>,
    message: &str,
    atomic: Option<EventId>,
    fence: Option<EventId>,
) -> Option<Finding> {
    let atomic = atomic.map(|atomic| linter.program.label(atomic, "atomic within one block only"));
    let fence = fence.map(|fence| linter.program.label(fence, "this fence reaches one block only"));
    let mut labels = atomic.into_iter().chain(fence);
    let remedy = linter.language.wider_scope(linter.grid.is_some());
    Some(Finding::new(Rule::NarrowScope, message, labels.next()?, remedy).with(labels))
}
