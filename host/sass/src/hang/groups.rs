//! Gathers the threads of all blocks by where they stand.

use itertools::Itertools;

use super::CallPath;
use super::awaited::{Awaited, Standing, Wait};
use super::polls::Poll;
use super::position::call_path;
use crate::facts::flow::BlockId;
use crate::facts::program::Program;

#[derive(Debug)]
pub(super) struct Group<'a> {
    /// In the order of the grid. The first speaks for the others.
    pub members: Vec<&'a Standing<'a>>,
    pub place: CallPath,
}

impl<'a> Group<'a> {
    pub(super) fn first(&self) -> &'a Standing<'a> {
        self.members[0]
    }

    pub(super) fn awaited(&self) -> Option<Awaited> {
        Some(self.first().wait?.awaited)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Waits(Option<(usize, BlockId)>, Awaited),
    /// In the loop with this header.
    Runs(Option<BlockId>),
}

pub(super) fn gather<'a>(program: &Program<'_>, standings: &'a [Standing<'a>]) -> Vec<Group<'a>> {
    let key = |standing: &Standing<'_>| match standing.wait {
        Some(wait) => Key::Waits(place(program, standing), in_common(wait.awaited)),
        None => Key::Runs(standing.thread.position.and_then(|it| it.horizon)),
    };
    let groups = standings.iter().into_group_map_by(|it| key(it)).into_values().map(|members| {
        let place = place(program, members[0]).map(|(at, block)| call_path(program, at, block));
        Group { members, place: place.unwrap_or_default() }
    });
    groups.sorted_by_key(|it| (it.awaited().is_none(), std::ptr::from_ref(it.first()))).collect()
}

/// The instruction at which it waits, or else its next.
fn place(program: &Program<'_>, standing: &Standing<'_>) -> Option<(usize, BlockId)> {
    let position = standing.thread.position?;
    Some(match (standing.wait, position.poll) {
        (Some(Wait { event: Some(id), .. }), _) => {
            (program.event(id).instruction, program.block_of(id))
        }
        (Some(_), Some(Poll::Dead(header))) => (program.flow.blocks[header].code.start, header),
        _ => (position.instruction, position.block),
    })
}

/// Each thread may have a word or a mask of its own.
fn in_common(awaited: Awaited) -> Awaited {
    match awaited {
        Awaited::Lanes(_) => Awaited::Lanes(0),
        Awaited::Word { is_bounded, .. } => {
            Awaited::Word { location: None, contents: None, is_bounded }
        }
        other => other,
    }
}
