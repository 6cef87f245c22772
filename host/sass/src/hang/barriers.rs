//! Finds the threads that wait at named barriers.
//!
//! A dump does not record barrier state, so it is inferred from where the block's warps are. A warp that waits
//! has its program counter after the `BAR`, and may have run on through arithmetic. It therefore looks much
//! like a warp that has just been released.

use itertools::Itertools;

use super::awaited::{Blockage, ThreadState};
use super::position::Position;
use super::thread::{ThreadEvaluator, Time};
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::program::Program;
use crate::facts::values::{EventId, EventKind};
use crate::stall::{Arrivals, Awaited};

/// A thread that may be at a named barrier.
struct Arrival {
    /// Its index among the block's threads.
    state: usize,
    event: EventId,
    /// The barrier's thread count: `None` if it is for the whole block, and `Some(None)` if the count could not
    /// be computed.
    count: Option<Option<u32>>,
    /// Whether it could be at the same place long after the barrier, because it is in a loop or another wait
    /// there.
    may_be_past: bool,
}

pub(super) fn stop_at_barriers<'a>(program: &'a Program<'a>, block: &mut [ThreadState<'a>]) {
    let positions = || block.iter().filter_map(|it| it.thread.position);
    // A polling loop may start right after a barrier. If any thread is further into that loop, the barrier has
    // completed.
    let entered = positions().filter(|it| it.barrier.is_none()).filter_map(|it| it.poll).dedup();
    let entered = entered.collect_vec();
    let arrivals = block.iter().enumerate().filter_map(|(state, &ThreadState { thread, wait })| {
        let position = thread.position.filter(|_| thread.is_active())?;
        let event =
            position.barrier.filter(|_| position.poll.is_none_or(|it| !entered.contains(&it)))?;
        let EventKind::Barrier(barrier) = program.event(event).kind else { return None };
        let mut now = thread.values(program, Time::Now);
        let count = barrier.count.map(|count| now.of(count));
        let place = program.block_of(event);
        let later_loop = loop_after(program, place, position);
        let is_through =
            !now.allow(place) || later_loop.is_some_and(|it| has_iterated(program, it, &mut now));
        let may_be_past = wait.is_some() || later_loop.is_some();
        (!is_through).then(|| (now.of(barrier.id), Arrival { state, event, count, may_be_past }))
    });
    for (id, mut arrivals) in arrivals.into_group_map() {
        let is_complete = |arrivals: &[Arrival]| {
            count(block, arrivals).is_some_and(|it| it.arrived >= it.expected)
        };
        // A barrier with all its arrivals has completed. But threads that passed it in an earlier phase must
        // not be counted, so count again without those that may have.
        if id.is_some() && is_complete(&arrivals) {
            arrivals.retain(|it| !it.may_be_past);
            if is_complete(&arrivals) {
                continue;
            }
        }
        let counted = id.and_then(|id| {
            let is_lower_bound = has_arrival_without_wait(program, id);
            count(block, &arrivals).map(|it| Arrivals { is_lower_bound, ..it })
        });
        for Arrival { state, event, count, .. } in arrivals {
            let awaited = Awaited::Barrier { id, is_counted: count.is_some(), arrivals: counted };
            block[state].wait = Some(Blockage { awaited, event: Some(event) });
        }
    }
}

/// Whether the kernel has a `bar.arrive` that may be on this barrier.
fn has_arrival_without_wait(program: &Program<'_>, id: u32) -> bool {
    program.events().any(|(_, event)| {
        matches!(event.kind, EventKind::Barrier(it)
            if !it.waits && program.graph().as_const(it.id).is_none_or(|other| other == id))
    })
}

/// The loop that a thread is in, if that starts after `barrier`.
fn loop_after(program: &Program<'_>, barrier: BlockId, position: &Position) -> Option<LoopId> {
    program.flow.blocks[position.block]
        .innermost_loop
        .filter(|&it| !program.flow.is_inside(barrier, it))
}

/// Whether a thread has finished an iteration of a loop: some loop variable no longer has its initial value.
fn has_iterated(program: &Program<'_>, of_loop: LoopId, now: &mut ThreadEvaluator<'_>) -> bool {
    let phis = program.values.blocks[program.flow.loops[of_loop].header].phis.clone();
    program.graph().phis[phis].iter().any(|phi| {
        let first = phi.inputs.first().and_then(|&(_, first)| now.of(first));
        first.zip(now.of(phi.value)).is_some_and(|(first, now)| first != now)
    })
}

/// With a thread count, a warp counts as 32 however many of its lanes arrive. Without one, only the threads
/// that have not exited count.
fn count(block: &[ThreadState<'_>], arrivals: &[Arrival]) -> Option<Arrivals> {
    let warps =
        arrivals.iter().map(|it| block[it.state].thread.warp).dedup_by(|a, b| a.number == b.number);
    let (arrived, expected) = match arrivals.first()?.count {
        Some(count) => (32 * warps.count(), count? as usize),
        None => (warps.map(|warp| warp.lanes.len()).sum(), block.len()),
    };
    Some(Arrivals::exact(arrived as u32, expected as u32))
}
