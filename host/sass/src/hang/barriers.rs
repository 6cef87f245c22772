//! Who waits at a named barrier. A dump has no state of those, so it follows from where the block's warps stand.

use itertools::Itertools;

use super::awaited::{Arrivals, Awaited, Standing, Wait};
use super::position::Position;
use super::thread::{Numbers, Time};
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::program::Program;
use crate::facts::values::{EventId, EventKind};

/// A thread that may be at a named barrier.
struct Arrival {
    /// Its index in the block's standings.
    standing: usize,
    event: EventId,
    /// `None` for a barrier of the whole block, and within that if it could not be computed.
    count: Option<Option<u32>>,
    /// Whether it would be standing there too if it had got through long ago.
    is_doubtful: bool,
}

pub(super) fn stop_at_barriers<'a>(program: &'a Program<'a>, block: &mut [Standing<'a>]) {
    let positions = || block.iter().filter_map(|it| it.thread.position);
    // A loop may start right behind a barrier. If some thread is further into it, that barrier is over.
    let entered = positions().filter(|it| it.barrier.is_none()).filter_map(|it| it.poll).dedup();
    let entered = entered.collect_vec();
    let arrivals = block.iter().enumerate().filter_map(|(standing, &Standing { thread, wait })| {
        let position = thread.position.filter(|_| thread.is_active())?;
        let event =
            position.barrier.filter(|_| position.poll.is_none_or(|it| !entered.contains(&it)))?;
        let EventKind::Barrier(barrier) = program.event(event).kind else { return None };
        let mut now = thread.values(program, Time::Now);
        let count = barrier.count.map(|count| now.of(count));
        let place = program.block_of(event);
        let later_loop = loop_after(program, place, position);
        let is_through =
            !now.allow(place) || later_loop.is_some_and(|it| has_gone_round(program, it, &mut now));
        let is_doubtful = wait.is_some() || later_loop.is_some();
        (!is_through).then(|| (now.of(barrier.id), Arrival { standing, event, count, is_doubtful }))
    });
    for (id, mut arrivals) in arrivals.into_group_map() {
        let is_over = |arrivals: &[Arrival]| {
            count(block, arrivals).is_some_and(|it| it.arrived >= it.expected)
        };
        // A barrier that everyone has come to is over, unless some of them are long past it.
        if id.is_some() && is_over(&arrivals) {
            arrivals.retain(|it| !it.is_doubtful);
            if is_over(&arrivals) {
                continue;
            }
        }
        let counted = id.and_then(|id| {
            let is_lower_bound = has_arrival_without_wait(program, id);
            count(block, &arrivals).map(|it| Arrivals { is_lower_bound, ..it })
        });
        for Arrival { standing, event, count, .. } in arrivals {
            let awaited = Awaited::Barrier { id, is_counted: count.is_some(), arrivals: counted };
            block[standing].wait = Some(Wait { awaited, event: Some(event) });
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

/// Whether something that a loop changes is not what it starts as.
fn has_gone_round(program: &Program<'_>, of_loop: LoopId, now: &mut Numbers<'_>) -> bool {
    let phis = program.values.blocks[program.flow.loops[of_loop].header].phis.clone();
    program.graph().phis[phis].iter().any(|phi| {
        let first = phi.inputs.first().and_then(|&(_, first)| now.of(first));
        first.zip(now.of(phi.value)).is_some_and(|(first, now)| first != now)
    })
}

/// A warp counts whole, however many of its lanes come.
fn count(block: &[Standing<'_>], arrivals: &[Arrival]) -> Option<Arrivals> {
    let warps = arrivals
        .iter()
        .map(|it| block[it.standing].thread.warp)
        .dedup_by(|a, b| a.number == b.number);
    let (arrived, expected) = match arrivals.first()?.count {
        Some(count) => (32 * warps.count(), count? as usize),
        None => (warps.map(|warp| warp.lanes.len()).sum(), block.len()),
    };
    Some(Arrivals { arrived: arrived as u32, expected: expected as u32, is_lower_bound: false })
}
