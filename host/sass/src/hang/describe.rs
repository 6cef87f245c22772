//! Writes the messages that describe a launch, its groups and their waits.

use std::ptr;

use itertools::Itertools;

use super::awaited::{Arrivals, Blocker, PolledValue};
use super::groups::BlockedGroup;
use super::mbarrier::MbarrierState;
use super::position::call_path;
use super::signals::Dependencies;
use super::thread::{Place, Thread};
use super::{Signal, ThreadGroup, cause};
use crate::core_dump::Grid;
use crate::facts::program::Program;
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
        Some(awaited) => format!("{subject} {wait} {}", object(group, awaited)),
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

fn kind(awaited: Blocker) -> &'static str {
    match awaited {
        Blocker::Barrier { .. } => "barrier",
        Blocker::Mbarrier { .. } => "mbarrier",
        Blocker::Cluster(_) => "cluster",
        Blocker::Lanes(_) | Blocker::Reconvergence | Blocker::Warpgroup => "warp",
        Blocker::Registers { .. } => "registers",
        Blocker::Word { .. } | Blocker::TensorMemory | Blocker::Nothing => "spin",
    }
}

fn object(group: &BlockedGroup<'_>, awaited: Blocker) -> String {
    let so_far = |arrivals: Option<Arrivals>| {
        let Some(Arrivals { arrived, expected, is_lower_bound }) = arrivals else {
            return String::new();
        };
        let at_least = if is_lower_bound { "at least " } else { "" };
        format!(", which has {at_least}{arrived} of {expected} threads")
    };
    match awaited {
        Blocker::Barrier { id: Some(id), arrivals, .. } => {
            format!("at barrier {id}{}", so_far(arrivals))
        }
        Blocker::Barrier { id: None, .. } => "at a named barrier".to_owned(),
        Blocker::Mbarrier { offset: Some(offset), state } => {
            format!("on the mbarrier at {offset:#x}{}", state.map(phase).unwrap_or_default())
        }
        Blocker::Mbarrier { offset: None, .. } => "on an mbarrier".to_owned(),
        Blocker::Cluster(arrivals) => format!("at the cluster's barrier{}", so_far(arrivals)),
        Blocker::Lanes(missing) => {
            format!("at a warp sync, vote or shuffle for {}", wording::lanes(missing))
        }
        Blocker::Warpgroup => "at a matrix instruction for the rest of the warpgroup".to_owned(),
        Blocker::Reconvergence => "for the warp's other lanes".to_owned(),
        Blocker::Registers { wanted: Some(wanted), owned: Some(owned) } => {
            format!("to go from {owned} registers a thread to {wanted}")
        }
        Blocker::Registers { .. } => "for registers".to_owned(),
        Blocker::TensorMemory => "for tensor memory".to_owned(),
        Blocker::Word { location, contents, is_bounded } => {
            let limit = if is_bounded { ", up to a limit," } else { "" };
            let others = match words(group) {
                1 => String::new(),
                count => format!("; they poll {count} words in all"),
            };
            format!("in a spin{limit} on {}{others}", word(location, contents))
        }
        Blocker::Nothing => "in a loop that reads nothing".to_owned(),
    }
}

/// How many different words a group polls.
fn words(group: &BlockedGroup<'_>) -> usize {
    let words = group.members.iter().filter_map(|it| match it.wait?.awaited {
        Blocker::Word { location: shared @ Some(Place::Shared(_)), .. } => {
            Some((shared, it.thread.block.index))
        }
        Blocker::Word { location, .. } => Some((location, [0; 3])),
        _ => None,
    });
    words.dedup().unique().count()
}

fn word(location: Option<Place>, contents: Option<PolledValue>) -> String {
    let shown =
        |number: u64| if number < 1 << 16 { number.to_string() } else { format!("{number:#x}") };
    let word = match location {
        Some(Place::Global(address)) => format!("the word at {address:#x}"),
        Some(Place::Shared(offset)) => format!("the word at {offset:#x} of shared memory"),
        None => "a word".to_owned(),
    };
    match contents {
        Some(PolledValue::InMemory(number)) => format!("{word}, which holds {}", shown(number)),
        Some(PolledValue::InRegister(number)) => format!("{word}, last read as {}", shown(number)),
        None => word,
    }
}

fn phase(state: MbarrierState) -> String {
    let MbarrierState::InPhase { parity, arrived, expected, owed } = state else {
        return ", which is not initialised".to_owned();
    };
    let parity = if parity == 0 { "even" } else { "odd" };
    format!(", whose {parity} phase has {arrived} of {expected} arrivals{}", wording::owed(owed))
}

fn figures(awaited: Blocker) -> Vec<(&'static str, i128)> {
    let figure = |name, number: Option<u32>| Some((name, number?.into()));
    let count = |it: Option<Arrivals>| {
        [figure("arrived", it.map(|it| it.arrived)), figure("expected", it.map(|it| it.expected))]
    };
    let figures = match awaited {
        Blocker::Barrier { id, arrivals, .. } => {
            [&count(arrivals)[..], &[figure("barrier", id)]].concat()
        }
        Blocker::Cluster(arrivals) => count(arrivals).to_vec(),
        Blocker::Mbarrier {
            offset,
            state: Some(MbarrierState::InPhase { parity, arrived, expected, owed }),
        } => {
            let own = [
                figure("offset", offset),
                figure("parity", Some(parity)),
                Some(("owed", owed.into())),
            ];
            [&count(Some(Arrivals { arrived, expected, is_lower_bound: false }))[..], &own].concat()
        }
        Blocker::Mbarrier { offset, .. } => vec![figure("offset", offset)],
        Blocker::Word { location, contents, .. } => vec![
            location.map(|location| match location {
                Place::Global(address) => ("word", address.into()),
                Place::Shared(offset) => ("offset", offset.into()),
            }),
            contents.map(|it| ("value", it.value().into())),
        ],
        _ => Vec::new(),
    };
    figures.into_iter().flatten().collect()
}
