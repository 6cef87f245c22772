//! The model of how a warp's lanes are scheduled. An H200 behaves this way. Other GPUs are assumed to, and
//! NVIDIA does not promise it.
//!
//! 1. Lanes that disagree at a branch diverge, and one arm [runs first](runs_first).
//! 2. That arm runs until it exits, reaches its reconvergence point, waits at a sync, or [yields].
//! 3. Lanes at a reconvergence point wait for all the lanes that they diverged from, unless those yield.
//! 4. A barrier stops the whole warp, and counts it as 32 threads.
//! 5. Warps never keep each other from running.
//!
//! The lock rules use 1 to 3 to decide whether a spin starves its own warp. The machine leaves that question to
//! them, and so lets every waiting lane yield.

use crate::facts::flow::BlockId;
use crate::facts::lanes::Lanes;
use crate::facts::program::Program;
use crate::facts::values::{EventKind, Sources};

/// Whether `block` lets the warp's other lanes run, even those that wait to reconverge. A warp sync does so if
/// it has to wait for them. One whose mask is the active lanes, or each lane's own tile, does not have to.
pub(crate) fn yields(program: &Program<'_>, block: BlockId) -> bool {
    program.events_in(block).any(|(_, event)| match event.kind {
        EventKind::WarpSync { mask, .. } => {
            !program.summaries.sources(mask).has(Sources::VOTE.and(Sources::THREAD))
        }
        _ => matches!(event.kind, EventKind::Yield { .. }),
    })
}

/// Whether `first` is on an arm of a branch that runs before the arm of `second`. The arm with fewer
/// lanes does, and of two equal arms the one that falls through.
pub(crate) fn runs_first(
    program: &Program<'_>,
    lanes: &Lanes<'_>,
    first: BlockId,
    second: BlockId,
) -> bool {
    let flow = &program.flow;
    let arms = &flow.blocks[flow.common_dominator(second, first)].successors;
    let arm_to = |block, other| {
        arms.iter()
            .copied()
            .find(|&arm| flow.leads_forward(arm, block) && !flow.leads_forward(arm, other))
    };
    let (Some(second), Some(first)) = (arm_to(second, first), arm_to(first, second)) else {
        return false;
    };
    let (later, earlier) = (lanes.threads(second), lanes.threads(first));
    if !later.is_disjoint(earlier) {
        return !lanes.crowd(first).lanes;
    }
    (0..later.len()).step_by(32).all(|start| {
        let [later, earlier] = [later, earlier]
            .map(|threads| threads.count_ones(start..threads.len().min(start + 32)));
        later == 0 || earlier < later || earlier == later && arms.last() == Some(&first)
    })
}
