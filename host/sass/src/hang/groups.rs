//! Groups the threads of all blocks by the wait that they are in, or the loop that they run.

use itertools::Itertools;

use super::CallPath;
use super::awaited::{Blockage, ThreadState};
use super::position::call_path;
use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::waits::LoopKind;
use crate::stall::Awaited;

#[derive(Debug)]
pub(super) struct BlockedGroup<'a> {
    /// In grid order. The first is the group's representative.
    pub members: Vec<&'a ThreadState<'a>>,
    pub place: CallPath,
}

impl<'a> BlockedGroup<'a> {
    pub(super) fn first(&self) -> &'a ThreadState<'a> {
        self.members[0]
    }

    pub(super) fn awaited(&self) -> Option<Awaited> {
        Some(self.first().wait?.awaited)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Waits(Option<(usize, BlockId)>, Awaited),
    /// Running, in the outermost loop with this header.
    Runs(Option<BlockId>),
}

pub(super) fn gather<'a>(
    program: &Program<'_>,
    thread_states: &'a [ThreadState<'a>],
) -> Vec<BlockedGroup<'a>> {
    let key = |state: &ThreadState<'_>| match state.wait {
        Some(wait) => Key::Waits(place(program, state), in_common(wait.awaited)),
        None => Key::Runs(state.thread.position.and_then(|it| it.outermost_header)),
    };
    let groups =
        thread_states.iter().into_group_map_by(|it| key(it)).into_values().map(|members| {
            let place = place(program, members[0]).map(|(at, block)| call_path(program, at, block));
            BlockedGroup { members, place: place.unwrap_or_default() }
        });
    groups.sorted_by_key(|it| (it.awaited().is_none(), std::ptr::from_ref(it.first()))).collect()
}

/// The instruction at which a thread waits or, if it is running, its next instruction.
fn place(program: &Program<'_>, state: &ThreadState<'_>) -> Option<(usize, BlockId)> {
    let position = state.thread.position?;
    Some(match (state.wait, position.poll) {
        (Some(Blockage { event: Some(id), .. }), _) => {
            (program.event(id).instruction, program.block_of(id))
        }
        (Some(_), Some(LoopKind::Idle)) => {
            let header = position.poll_header?;
            (program.flow.blocks[header].code.start, header)
        }
        _ => (position.instruction, position.block),
    })
}

/// Drops the details that differ between threads in the same wait: the polled word, and the lane mask.
fn in_common(awaited: Awaited) -> Awaited {
    match awaited {
        Awaited::Lanes(_) => Awaited::Lanes(0),
        Awaited::Word { is_bounded, .. } => {
            Awaited::Word { place: None, contents: None, is_bounded }
        }
        other => other,
    }
}
