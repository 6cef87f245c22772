//! Follows the wait-for graph of the groups to its roots: a wait that no thread can end, a cycle, or threads
//! that are still running.

use itertools::Itertools;

use super::LaunchState;
use super::groups::BlockedGroup;
use super::movement::Movement;
use super::signals::Dependencies;
use crate::core_dump::{Grid, ResidentBlock};
use crate::stall::{Awaited, Place, WaitForGraph};
use crate::wording::{counted, listed, numbered};

/// The launch's state, and the reasons for it. `movement` is known only from two dumps.
pub(super) fn diagnose(
    grid: &Grid<'_>,
    groups: &[BlockedGroup<'_>],
    needs: &[Dependencies],
    movement: Option<Movement>,
) -> (LaunchState, Vec<String>) {
    let waits = |index: &usize| groups[*index].awaited().is_some();
    let waiting = (0..groups.len()).filter(waits).collect_vec();
    let mut causes = deadlocks(grid, groups, needs, &waiting);
    let state = match movement {
        None if waiting.is_empty() => LaunchState::Running,
        None => LaunchState::Waiting,
        Some(Movement::ThreadsMoved) if causes.is_empty() => LaunchState::Running,
        Some(Movement::BlocksFinished) if causes.is_empty() => LaunchState::Progressing,
        Some(_) => LaunchState::Stuck,
    };

    let needed = waiting.iter().flat_map(|&index| needs[index].providers());
    let behind = needed.filter(|it| !waits(it)).sorted().dedup().collect_vec();
    let activity = match movement {
        None if waiting.is_empty() => "the kernel is busy, and is slow or in an endless loop",
        None => "the kernel is at work, or they are in an endless loop",
        Some(Movement::None) => {
            "nothing has moved since the first look, though warplock knows of no wait there"
        }
        Some(Movement::ThreadsMoved) => {
            "the kernel has moved since the first look, so it is slow or in an endless loop"
        }
        Some(Movement::BlocksFinished) => {
            "blocks have finished since the first look, so the kernel is making progress"
        }
    };
    if waiting.is_empty() {
        causes.push(format!("no thread waits: {activity}"));
    } else if !behind.is_empty() {
        causes.push(format!("the threads of {} are behind: {activity}", names(behind)));
    }
    (state, causes)
}

/// The waits that no running thread can end: those with no provider, and the cycles.
fn deadlocks(
    grid: &Grid<'_>,
    groups: &[BlockedGroup<'_>],
    needs: &[Dependencies],
    waiting: &[usize],
) -> Vec<String> {
    let without_provider = waiting.iter().filter(|&&index| needs[index].groups.is_empty());
    let reasons = without_provider
        .map(|&index| (why_no_provider(grid, &groups[index], &needs[index]), index));
    let reasons = reasons.into_group_map().into_iter().sorted_by_key(|(_, indices)| indices[0]);
    let causes = reasons.map(|(reason, indices)| {
        format!("no thread that is left can end {}: {reason}", names(indices))
    });
    let graph = WaitForGraph::new(needs.iter().map(|it| it.providers().collect()).collect());
    causes.chain(graph.cycles().map(|it| describe_cycle(&it))).collect()
}

fn names(groups: Vec<usize>) -> String {
    listed(&groups.into_iter().map(|index| format!("[{}]", index + 1)).collect_vec())
}

fn describe_cycle(cycle: &[usize]) -> String {
    match cycle {
        [only] => format!("a cycle: the threads of [{}] wait for each other", only + 1),
        _ => {
            let rest = cycle[1..].iter().chain(&cycle[..1]).map(|index| format!("[{}]", index + 1));
            format!("a cycle: [{}] waits for {}", cycle[0] + 1, rest.format(", which waits for "))
        }
    }
}

fn why_no_provider(grid: &Grid<'_>, group: &BlockedGroup<'_>, needs: &Dependencies) -> String {
    let has_signal = !needs.unreached.is_empty();
    let reason =
        match group.awaited() {
            Some(Awaited::Nothing) => {
                "the compiler took the load out of its loop, so make that atomic or volatile"
            }
            Some(Awaited::Registers { .. }) => {
                "the block's pool has too few, and exiting gives none back"
            }
            Some(Awaited::Mbarrier { phase: Some(phase), .. }) if !phase.lacks_arrivals() => {
                "the copies have not brought exactly the bytes that were expected"
            }
            Some(Awaited::Word { .. }) if needs.poll_writes && !has_signal => {
                "only that atomic writes the word, so a lock is never given back, \
             or the value that it expects is stale"
            }
            Some(Awaited::Word { place: None | Some(Place::Global(_)), .. }) => {
                return why_unwritten(grid, has_signal);
            }
            Some(
                Awaited::Mbarrier { .. } | Awaited::Uninitialised { .. } | Awaited::Word { .. },
            ) if !has_signal => "no instruction of the kernel gives what it lacks",
            _ => match exited(grid, group.first().thread.block) {
                Some(exited) => return exited,
                None if has_lost_peer(grid, group) => "a block of its cluster has exited",
                None => "it expects more than the threads give, or they have given their last",
            },
        };
    reason.to_owned()
}

/// Why no thread writes the global word that a spin polls. `has_write` if the kernel has a store that could.
fn why_unwritten(grid: &Grid<'_>, has_write: bool) -> String {
    let resident = grid.blocks.len();
    let absent = grid.block_count().saturating_sub(resident as u64);
    if !has_write {
        "this kernel does not write the word, so look at the kernel, the GPU or the host that should"
            .to_owned()
    } else if absent > 0 && grid.is_gpu_full {
        format!(
            "the GPU is full, and the {} not resident cannot start until others exit; \
             launch at most {resident}, or cooperatively",
            counted(absent, "block")
        )
    } else {
        "the thread that should write the word has exited, is past that or waits for it too, \
         or the launch began with a wrong value in it"
            .to_owned()
    }
}

/// Names the block's warps that have exited. Single lanes are left out, since warp-specialised kernels often
/// exit those on purpose.
fn exited(grid: &Grid<'_>, block: &ResidentBlock<'_>) -> Option<String> {
    let is_gone = |&warp: &u32| block.warps.iter().all(|it| it.number != warp);
    let gone = (0..grid.block.threads().div_ceil(32))
        .filter(is_gone)
        .map(|warp| warp as usize)
        .collect_vec();
    let verb = match gone.len() {
        0 => return None,
        1 => "has",
        _ => "have",
    };
    let of_block = (grid.block_count() > 1).then(|| format!(" of {}", block_name(grid, block)));
    Some(format!("{}{} {verb} exited", numbered("warp", gone), of_block.unwrap_or_default()))
}

fn has_lost_peer(grid: &Grid<'_>, group: &BlockedGroup<'_>) -> bool {
    let own = grid.cluster_of(group.first().thread.block);
    let peers = grid.blocks.iter().filter(|block| grid.cluster_of(block) == own);
    peers.count() < grid.cluster_size() as usize
}

pub(super) fn block_name(grid: &Grid<'_>, block: &ResidentBlock<'_>) -> String {
    match (grid.size, block.index) {
        ([_, 1, 1], [x, ..]) => format!("block {x}"),
        (_, [x, y, z]) => format!("block ({x}, {y}, {z})"),
    }
}
