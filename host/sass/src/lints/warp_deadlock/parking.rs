//! Finds the reconvergence points and barriers at which a lane that has left a spin must wait for those that
//! have not.

use std::ops::Range;

use crate::facts::program::Program;
use crate::facts::values::{EventId, EventKind, ReconvergencePoint};
use crate::facts::waits::Wait;
use crate::ids::ids;

/// How many events after a wait are searched for its reconvergence point, which listings mark.
const MARK_DISTANCE: usize = 256;

fn joins<'a>(
    program: &'a Program<'_>,
    among: Range<EventId>,
) -> impl Iterator<Item = (EventId, ReconvergencePoint)> + 'a {
    ids(among).filter_map(|id| match program.event(id).kind {
        EventKind::Join(point) if program.spend(1) => Some((id, point)),
        _ => None,
    })
}

/// Whether every path to `event` has the `BSSY` or `SSY` of `point`.
fn is_opened_before(program: &Program<'_>, point: ReconvergencePoint, event: EventId) -> bool {
    program.openings(point).iter().any(|&open| {
        open < event && program.flow.dominates(program.block_of(open), program.block_of(event))
    })
}

/// The reconvergence points that the spinning lanes reach in each iteration.
fn losers_joins<'a>(
    program: &'a Program<'_>,
    wait: &'a Wait,
) -> impl Iterator<Item = (EventId, ReconvergencePoint)> + 'a {
    wait.losers()
        .iter()
        .flat_map(|&block| joins(program, program.values.blocks[block].events.clone()))
}

/// Whether the spinning lanes let `write` happen. They do if they wait for its lane at a reconvergence point
/// after it, or if it is in the loop itself, where predication causes no divergence.
pub(super) fn is_let_through(program: &Program<'_>, wait: &Wait, write: EventId) -> bool {
    let block = program.block_of(write);
    let own = &program.flow.blocks[block];
    let is_in_step = wait.losers().contains(&block)
        || own.is_predicated && wait.losers().contains(&own.dominator);
    is_in_step
        || losers_joins(program, wait).any(|(_, point)| {
            is_opened_before(program, point, write)
                && joins(program, write..program.values.events.next_idx())
                    .any(|(join, at)| at == point && program.precedes(write, join))
        })
}

/// Whether `point` waits for the spinning lanes, which never reach it.
pub(super) fn parks_winner(program: &Program<'_>, wait: &Wait, point: ReconvergencePoint) -> bool {
    losers_joins(program, wait).all(|(_, theirs)| theirs != point)
        && is_opened_before(program, point, wait.entry())
}

/// The reconvergence points at which lanes that have left a wait stop for those that are still in it, nearest
/// first.
fn joins_after<'a>(
    program: &'a Program<'_>,
    wait: &'a Wait,
    end: EventId,
) -> impl Iterator<Item = EventId> + 'a {
    let start = wait.entry();
    let is_outside = move |join| !wait.losers().contains(&program.block_of(join));
    let after = joins(program, start..end).filter(move |&(join, point)| {
        is_outside(join) && program.precedes(start, join) && is_opened_before(program, point, start)
    });
    after.map(|(join, _)| join)
}

pub(super) fn join_between(program: &Program<'_>, wait: &Wait, write: EventId) -> Option<EventId> {
    joins_after(program, wait, write).find(|&join| program.precedes(join, write))
}

/// A barrier for the whole block that lies after the wait, on every path to `write`.
pub(super) fn barrier_between(
    program: &Program<'_>,
    wait: &Wait,
    write: EventId,
) -> Option<EventId> {
    ids(wait.poll.event..write).find(|&id| {
        let is_barrier = program.event(id).kind.waits_for_block();
        let block = program.block_of(id);
        is_barrier
            && !wait.losers().contains(&block)
            && program.flow.dominates(block, program.block_of(write))
            && program.precedes(wait.poll.event, id)
    })
}

/// The reconvergence points inside a wait's loop, and the first one after it.
pub(crate) fn reconvergence_points<'a>(
    program: &'a Program<'_>,
    wait: &'a Wait,
) -> impl Iterator<Item = EventId> + 'a {
    let end = program.values.events.next_idx().min(wait.entry() + MARK_DISTANCE);
    losers_joins(program, wait).map(|(join, _)| join).chain(joins_after(program, wait, end).take(1))
}
