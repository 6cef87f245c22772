//! Deadlocks in waits that are not for a lock, but for a flag, a neighbour's result or a counter.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::parking;
use crate::facts::lanes::{Lanes, Uniformity};
use crate::facts::paths::Facts;
use crate::facts::scheduler;
use crate::facts::values::{Access, Action, EventId, Op, Sources, Space};
use crate::facts::waits::Wait;
use crate::facts::words::{Overlap, Word, sample};
use crate::lints::Linter;

/// When a write happens, relative to the wait that it would end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    /// Before the wait, or at a time when the spinning lanes let the writer run.
    InTime,
    /// Only after the rest of the writer's warp has stopped spinning.
    AfterWarp,
    /// Only after the rest of the writer's thread block has, because a barrier lies between.
    AfterBlock,
    /// On the other arm of a divergent branch, which cannot run while this arm spins.
    Alongside,
}

/// A write that some lane waits for, that cannot happen while it waits, and that no other write can stand in
/// for.
pub(super) fn stuck_write(linter: &Linter<'_>, wait: &Wait) -> Option<EventId> {
    let program = linter.program;
    let is_uneven = linter.is_uneven(wait);
    let yields = wait.yields(program);
    // Each write costs a walk over the code, so charge that to the budget.
    let is_affordable = |_: &_| program.spend(program.values.events.len() / 256);
    program.spend(program.values.events.len() / 16).then_some(())?;
    let writes = program
        .accesses()
        .filter(|&(id, access)| id != wait.entry() && can_end(linter, wait, access, is_uneven));
    let writes: Vec<_> = writes
        .take_while(is_affordable)
        .filter_map(|(id, _)| Some((id, timing(linter, wait, id, yields, is_uneven)?)))
        .collect();
    if writes.iter().all(|&(_, timing)| timing == Timing::InTime) {
        return None;
    }
    let blocks = &linter.footprints.blocks;
    let search = WriterSearch { linter, wait, writes, is_uneven, blocks };
    // The other sample blocks differ from the first only if the kernel reads `blockIdx`.
    let uses_index = program.graph().has_leaf(Op::BlockIndex(0));
    blocks
        .iter()
        .take(if uses_index { blocks.len() } else { 1 })
        .find_map(|block| search.stuck_in(block))
}

fn can_end(linter: &Linter<'_>, wait: &Wait, access: &Access, is_uneven: bool) -> bool {
    let (program, word) = (linter.program, &wait.poll.word);
    let is_near = || match word.overlap(program, access) {
        Overlap::Certain | Overlap::Possible => true,
        // Another thread's element of the same array.
        Overlap::Never => {
            access.space == word.space
                && program.summaries.sources(word.address).has(Sources::THREAD)
        }
        Overlap::Unrelated => false,
    };
    if !access.writes() || !is_near() {
        return false;
    }
    let is_foreseeable =
        access.operands().all(|value| program.summaries.sources(value).is_within(Sources::LAUNCH));
    let accumulates = !matches!(
        access.action,
        Action::Store | Action::Exchange | Action::And | Action::CompareAndSwap { .. }
    );
    is_uneven || accumulates || !is_foreseeable || {
        let own = Word::of(program, access);
        let before = access.expected().map_or(wait.busy, |expected| sample(program, expected));
        own.execute(program, access, Some(before), &mut Facts::default())
            .is_none_or(|after| !wait.is_blocked_by(program, after))
    }
}

fn timing(
    linter: &Linter<'_>,
    wait: &Wait,
    write: EventId,
    yields: bool,
    is_uneven: bool,
) -> Option<Timing> {
    let (program, poll) = (linter.program, wait.poll.event);
    Some(if parking::is_let_through(program, wait, write) {
        Timing::InTime
    } else if program.precedes(write, poll) {
        // Where each lane waits for its own value, an initial store can end only one lane's wait.
        (!is_uneven || program.access(write).is_atomic()).then_some(Timing::InTime)?
    } else if parking::barrier_between(program, wait, write).is_some() {
        // Where a thread that gets through writes the word itself, the next one needs no later write.
        (!program.access(wait.entry()).writes()).then_some(Timing::AfterBlock)?
    } else if yields
        || scheduler::runs_first(program, linter.lanes, program.block_of(write), wait.poll.block)
    {
        Timing::InTime
    } else if are_on_divergent_arms(linter, wait, write) {
        Timing::Alongside
    } else if program.precedes(poll, write) {
        Timing::AfterWarp
    } else {
        let fork = program.flow.common_dominator(wait.poll.block, program.block_of(write));
        let parts_lanes = program
            .condition(fork)
            .is_some_and(|condition| linter.lanes.uniformity(condition) == Uniformity::Divergent);
        if parts_lanes { Timing::Alongside } else { Timing::InTime }
    })
}

/// Whether a divergent branch sends some lanes to the wait, and only the others to `write`.
fn are_on_divergent_arms(linter: &Linter<'_>, wait: &Wait, write: EventId) -> bool {
    let program = linter.program;
    let conditions = |block| {
        program
            .conditions_met(block)
            .map(|(condition, truth)| program.graph().without_negation(condition, truth))
    };
    let own: Vec<_> = conditions(program.block_of(write)).collect();
    conditions(wait.poll.block).any(|(condition, truth)| {
        own.contains(&(condition, !truth))
            && linter.lanes.uniformity(condition) == Uniformity::Divergent
    })
}

struct WriterSearch<'a> {
    linter: &'a Linter<'a>,
    wait: &'a Wait,
    writes: Vec<(EventId, Timing)>,
    is_uneven: bool,
    /// The sample thread blocks.
    blocks: &'a [Lanes<'a>],
}

impl WriterSearch<'_> {
    /// Evaluates the addresses of waiters and writers in one sample thread block, and returns a write that
    /// holds up a waiter for ever.
    fn stuck_in(&self, lanes: &Lanes<'_>) -> Option<EventId> {
        let program = self.linter.program;
        let address = self.wait.poll.word.address;
        let (waiters, wanted) =
            (lanes.threads(self.wait.poll.block), lanes.thread_values.of(address));
        let is_crowded = lanes.crowd(self.wait.poll.block).lanes;
        let mut unhelped = waiters.clone();
        let mut stuck = Vec::new();
        let sampled = few_of_each(waiters.ones(), |waiter| (waiter / 32, wanted[waiter]));
        for &(write, timing) in &self.writes {
            let writers = writers_by_address(self.linter, lanes, write, waiters);
            // The address depends on loaded data, so any other lane may be writing the polled word.
            let is_anyones = !matches!(timing, Timing::InTime | Timing::AfterBlock)
                && is_crowded
                && self.may_be_neighbours(lanes, write);
            for &waiter in &sampled {
                let writers = writers.get(&wanted[waiter]).map_or(&[][..], Vec::as_slice);
                let waits_alike = |writer: usize| {
                    let differs =
                        (self.is_uneven || wanted[writer] != wanted[waiter]) && is_crowded;
                    writer == waiter
                        || waiters.contains(writer) && !differs && timing != Timing::Alongside
                };
                let is_held_up = |writer: usize| {
                    timing == Timing::AfterBlock && !waiters.contains(writer)
                        || writer / 32 == waiter / 32
                };
                // A writer in a warp with no waiter is free to run. But unless the block's size was given, that
                // warp may not exist.
                let is_spare = |writer: usize| {
                    timing != Timing::AfterBlock
                        && lanes.shape.is_given
                        && is_in_warp_without_waiter(waiters, writer)
                };
                if writers.iter().any(|&writer| timing == Timing::InTime || is_spare(writer)) {
                    unhelped.remove(waiter);
                } else if is_anyones
                    || writers.iter().any(|&writer| is_held_up(writer) && !waits_alike(writer))
                {
                    stuck.push((waiter, write));
                } else if writers.iter().any(|&writer| !is_held_up(writer) && !waits_alike(writer))
                {
                    unhelped.remove(waiter);
                }
            }
            program.spend(sampled.len());
        }
        let mut stuck = stuck.into_iter().filter(|&(waiter, _)| unhelped.contains(waiter));
        stuck
            .next()
            .filter(|&(waiter, _)| !self.is_helped_by_another_block(wanted[waiter]))
            .map(|(_, write)| write)
    }

    fn may_be_neighbours(&self, lanes: &Lanes<'_>, write: EventId) -> bool {
        let (program, word) = (self.linter.program, &self.wait.poll.word);
        let access = program.access(write);
        word.space == Space::Global
            && word.overlap(program, access) == Overlap::Possible
            && [self.wait.poll.event, write]
                .into_iter()
                .any(|it| self.linter.footprints.is_picked_by_data(it))
            && [word.address, access.address]
                .into_iter()
                .all(|it| lanes.uniformity(it) == Uniformity::Divergent)
            && lanes.crowd(program.block_of(write)).lanes
    }

    fn is_helped_by_another_block(&self, address: u32) -> bool {
        let program = self.linter.program;
        let counts_blocks =
            !self.is_uneven
                && self.wait.comparands.iter().any(|&comparand| {
                    program.summaries.sources(comparand).has(Sources::BLOCK_INDEX)
                });
        let helps = |block: &Lanes<'_>| {
            block.threads(self.wait.poll.block).is_clear()
                && self.writes.iter().any(|&(write, _)| {
                    writers_by_address(self.linter, block, write, &FixedBitSet::new())
                        .contains_key(&address)
                })
        };
        self.wait.poll.word.space == Space::Global
            && (counts_blocks || self.blocks.iter().any(helps))
    }
}

fn writers_by_address(
    linter: &Linter<'_>,
    lanes: &Lanes<'_>,
    write: EventId,
    waiters: &FixedBitSet,
) -> FxHashMap<u32, Vec<usize>> {
    let addresses = lanes.thread_values.of(linter.program.access(write).address);
    let mut writers: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
    let threads = lanes.threads(linter.program.block_of(write)).ones();
    for thread in
        few_of_each(threads, |thread| (thread / 32, addresses[thread], waiters.contains(thread)))
    {
        writers.entry(addresses[thread]).or_default().push(thread);
    }
    writers
}

/// Keeps the first two of each run of threads of one `kind`. Two are enough for one to be a writer other than
/// the waiter.
fn few_of_each<Kind: PartialEq>(
    threads: impl Iterator<Item = usize>,
    kind: impl Fn(usize) -> Kind,
) -> Vec<usize> {
    let mut kept: Vec<usize> = Vec::new();
    for thread in threads {
        if !matches!(kept[..], [.., a, b] if kind(a) == kind(thread) && kind(b) == kind(thread)) {
            kept.push(thread);
        }
    }
    kept
}

fn is_in_warp_without_waiter(waiters: &FixedBitSet, thread: usize) -> bool {
    let first = thread & !31;
    !waiters.contains_any_in_range(first..waiters.len().min(first + 32))
}
