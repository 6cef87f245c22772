//! Writes the messages that describe a launch, its groups and their waits.

use std::ptr;

use itertools::Itertools;

use super::groups::BlockedGroup;
use super::position::call_path;
use super::signals::Dependencies;
use super::thread::Thread;
use super::{Signal, ThreadGroup, cause};
use crate::core_dump::Grid;
use crate::facts::program::Program;
use crate::stall::{Arrivals, Awaited, Names, Phase, Place};
use crate::wording::{self, counted, numbered};

pub(super) fn group(
    program: &Program<'_>,
    grid: &Grid<'_>,
    group: &BlockedGroup<'_>,
    needs: &Dependencies,
) -> ThreadGroup {
    let (subject, is_one) = subject(grid, &group.members.iter().map(|it| it.thread).collect_vec());
    let [wait, run] = if is_one { ["waits", "is running"] } else { ["wait", "are running"] };
    let message = match group.awaited() {
        Some(awaited) => {
            format!("{subject} {wait} {}{}", awaited.describe(&Addresses), other_words(group))
        }
        None if group.place.is_empty() => format!("{subject} {run} code that is not followed"),
        None => format!("{subject} {run}"),
    };
    ThreadGroup {
        kind: group.awaited().map(kind),
        threads: group.members.len(),
        message,
        place: group.place.clone(),
        figures: group.awaited().map(figures).unwrap_or_default(),
        signals: signals(program, needs),
    }
}

fn signals(program: &Program<'_>, needs: &Dependencies) -> Vec<Signal> {
    let given = needs.groups.iter().map(|&(group, signal)| (signal, group));
    let unreached = needs.unreached.iter().map(|&id| (Some(id), Vec::new()));
    let all = given.into_group_map().into_iter().chain(unreached).sorted();
    let place = |id| call_path(program, program.event(id).instruction, program.block_of(id));
    all.map(|(id, groups)| Signal { place: id.map(place).unwrap_or_default(), groups }).collect()
}

pub(super) fn launch(grid: &Grid<'_>) -> String {
    let (resident, threads) = (grid.blocks.len() as u64, u64::from(grid.block.threads()));
    let exited = (resident * threads).saturating_sub(grid.lanes().count() as u64);
    let parts = [
        Some(format!("{} of {}", counted(grid.block_count(), "block"), counted(threads, "thread"))),
        (grid.cluster_size() > 1).then(|| format!("in clusters of {}", grid.cluster_size())),
        (resident < grid.block_count()).then(|| format!("{resident} of them resident")),
        (exited > 0).then(|| format!("with {} exited", counted(exited, "thread"))),
    ];
    parts.into_iter().flatten().join(", ")
}

/// Names some threads, as in `lane 0 of warps 0 and 1`, and says whether that takes a singular verb.
pub(super) fn subject(grid: &Grid<'_>, threads: &[Thread<'_>]) -> (String, bool) {
    let blocks = threads.chunk_by(|a, b| ptr::eq(a.block, b.block)).collect_vec();
    let warps = blocks[0].chunk_by(|a, b| ptr::eq(a.warp, b.warp)).map(|lanes| {
        (lanes[0].warp.number, lanes.iter().fold(0, |mask, it| mask | 1 << it.lane.number))
    });
    let warps = warps.collect_vec();
    let is_whole = |&(warp, mask): &(u32, u32)| {
        mask.count_ones() == (grid.block.threads() - 32 * warp).min(32)
    };
    let names = numbered("warp", warps.iter().map(|&(warp, _)| warp as usize));
    let (own, is_one) = match warps.iter().map(|&(_, mask)| mask).all_equal_value() {
        _ if warps.iter().all(is_whole) => (names, warps.len() == 1),
        Ok(mask) => (format!("{} of {names}", wording::lanes(mask)), blocks[0].len() == 1),
        Err(_) => (format!("{} threads of {names}", blocks[0].len()), false),
    };
    let block = cause::block_name(grid, threads[0].block);
    match blocks.len() {
        _ if grid.block_count() == 1 => (own, is_one),
        1 => (format!("{own} of {block}"), is_one),
        count => (
            format!("{} threads of {count} blocks, such as {own} of {block},", threads.len()),
            false,
        ),
    }
}

fn kind(awaited: Awaited) -> &'static str {
    match awaited {
        Awaited::Barrier { .. } => "barrier",
        Awaited::Mbarrier { .. } | Awaited::Uninitialised { .. } => "mbarrier",
        Awaited::Cluster(_) => "cluster",
        Awaited::Lanes(_) | Awaited::Reconvergence | Awaited::Warpgroup => "warp",
        Awaited::Registers { .. } => "registers",
        Awaited::Word { .. } | Awaited::TensorMemory(_) | Awaited::Nothing => "spin",
    }
}

/// Names things by their addresses, which in a dump are the real ones.
struct Addresses;

impl Names for Addresses {
    fn mbarrier(&self, offset: u32) -> String {
        format!("the mbarrier at {offset:#x}")
    }

    fn word(&self, place: Place) -> String {
        match place {
            Place::Global(address) => format!("the word at {address:#x}"),
            Place::Shared(offset) => format!("the word at {offset:#x} of shared memory"),
        }
    }
}

/// Says how many different words a group polls, if there are several.
fn other_words(group: &BlockedGroup<'_>) -> String {
    let words = group.members.iter().filter_map(|it| match it.wait?.awaited {
        Awaited::Word { place: shared @ Some(Place::Shared(_)), .. } => {
            Some((shared, it.thread.block.index))
        }
        Awaited::Word { place, .. } => Some((place, [0; 3])),
        _ => None,
    });
    match words.dedup().unique().count() {
        0 | 1 => String::new(),
        count => format!("; they poll {count} words in all"),
    }
}

fn figures(awaited: Awaited) -> Vec<(&'static str, i128)> {
    let figure = |name, number: Option<u32>| Some((name, number?.into()));
    let count = |it: Option<Arrivals>| {
        [figure("arrived", it.map(|it| it.arrived)), figure("expected", it.map(|it| it.expected))]
    };
    let figures = match awaited {
        Awaited::Barrier { id, arrivals, .. } => {
            [&count(arrivals)[..], &[figure("barrier", id)]].concat()
        }
        Awaited::Cluster(arrivals) => count(arrivals).to_vec(),
        Awaited::Mbarrier {
            offset,
            phase: Some(Phase { number, arrived, expected, owed, .. }),
        } => {
            let own = [
                figure("offset", offset),
                figure("parity", Some(number)),
                Some(("owed", owed.into())),
            ];
            [&count(Some(Arrivals::exact(arrived, expected)))[..], &own].concat()
        }
        Awaited::Mbarrier { offset, .. } => vec![figure("offset", offset)],
        Awaited::Uninitialised { offset } => vec![figure("offset", Some(offset))],
        Awaited::Word { place, contents, .. } => vec![
            place.map(|place| match place {
                Place::Global(address) => ("word", address.into()),
                Place::Shared(offset) => ("offset", offset.into()),
            }),
            contents.map(|it| ("value", it.value().into())),
        ],
        _ => Vec::new(),
    };
    figures.into_iter().flatten().collect()
}
