//! Picks the reads that may be polls, and has each of them simulated.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cycle::{self, Cycle};
use super::{Comparisons, Mode, NoWait, Poll, Wait};
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::program::Program;
use crate::facts::values::{Action, EventId, EventKind, Op, Scope, Space, Value};
use crate::facts::words::{Overlap, Word};
use crate::limits;

#[derive(Debug, Default)]
pub(crate) struct Waits {
    /// In the order of their polls.
    pub waits: Vec<Wait>,
    /// The CAS of each loop that is lock-free, except that a NaN in the word keeps it going.
    pub hung_by_nan: Vec<EventId>,
}

impl Waits {
    pub(crate) fn new(program: &Program<'_>) -> Self {
        let mut found = Self::default();
        let (mut settled, mut undecided) = (FxHashSet::default(), Vec::new());
        for (within, around) in program.flow.loops.iter_enumerated() {
            if cycle::is_counted(program, within) {
                continue;
            }
            let conditions = around.blocks.iter().filter_map(|&block| program.condition(block));
            let slice = program.slice_through_relays(conditions, |value| {
                program.graph()[value].defined_in >= around.header
            });
            // A large loop round a wait is a worker's, which goes on for as long as it finds tasks.
            let has_inner_wait =
                found.waits.iter().any(|wait| program.flow.is_inside(wait.poll.block, within));
            let mut tries = FxHashMap::default();
            for event in tested_reads(program, within, &slice) {
                let poll = Poll {
                    event,
                    block: program.block_of(event),
                    word: Word::of(program, program.access(event)),
                    within,
                };
                if settled.contains(&event)
                    || !program.flow.is_inside(poll.block, within)
                    || cycle::always_changes(program, program.access(event).address, within)
                {
                    continue;
                }
                let tries: &mut Vec<BlockId> = tries.entry(poll.word.key()).or_default();
                let has_tries_left = tries.len() < limits::POLLS_PER_WORD;
                // Every round that makes this read has made an earlier one, whose simulation ran this too.
                let is_covered = |&earlier: &BlockId| program.flow.dominates(earlier, poll.block);
                if !has_tries_left
                    && !program.access(event).writes()
                    && tries.iter().any(is_covered)
                {
                    continue;
                }
                let is_near = is_near(program, &poll);
                if !is_near && has_inner_wait {
                    continue;
                }
                let is_within_limits = has_tries_left && is_near;
                // Waiting on an ordinary load is not valid, so in case of doubt such a load is taken to read
                // data.
                let is_strong = program.access(event).scope != Scope::Thread;
                let may_be_endless = || {
                    Cycle::whole(program, &poll)
                        .is_some_and(|cycle| cycle.may_be_endless(program, &poll.word))
                };
                if !(is_within_limits || is_strong && may_be_endless()) || !can_poll(program, &poll)
                {
                    continue;
                }
                tries.push(poll.block);
                let tests = Comparisons::new(program, &poll, &slice);
                let why = match Wait::new(program, poll, &tests) {
                    Ok(wait) if is_within_limits => {
                        let accesses =
                            wait.cycle.blocks.iter().flat_map(|&block| program.accesses_in(block));
                        let own =
                            accesses.filter(|(_, access)| poll.word.is_touched_by(program, access));
                        settled.extend(own.map(|(id, _)| id));
                        found.waits.push(wait);
                        continue;
                    }
                    Ok(_) => "the loop is too large to tell how its word is used",
                    Err(_) if tests.compares_floats && is_hung_by_nan(program, poll) => {
                        settled.insert(event);
                        found.hung_by_nan.push(event);
                        continue;
                    }
                    Err(NoWait::Ends) => continue,
                    Err(NoWait::Undecided(reason)) => reason,
                };
                undecided.extend(is_strong.then_some((event, why)));
            }
        }
        if let Some((event, why)) =
            undecided.into_iter().find(|(event, _)| !settled.contains(event))
        {
            let reason = format!("a loop may wait on this read, but {why}");
            program.give_up(program.event(event).instruction, reason);
        }
        found.waits.sort_by_key(|wait| wait.poll.event);
        found
    }
}

/// The reads that a loop's branches may depend on. `slice` is the backward slice of those branches.
fn tested_reads(program: &Program<'_>, within: LoopId, slice: &[Value]) -> Vec<EventId> {
    let (graph, header) = (program.graph(), program.flow.loops[within].header);
    // A relay that the loop itself writes only passes on another read's result, so it is not a poll.
    let is_fresh_read =
        |&&value: &&Value| graph.told(value).is_none_or(|told| graph[told].defined_in < header);
    let direct = slice.iter().filter(is_fresh_read).filter_map(|&value| program.reader(value));
    // A result can also reach the branches through stack memory that is not tracked.
    let uses_stack = slice.iter().any(|&value| program.graph()[value].op == Op::Private);
    let blocks = program.flow.loops[within]
        .blocks
        .iter()
        .filter(|&&block| uses_stack && program.flow.blocks[block].innermost_loop == Some(within));
    let accesses = blocks.flat_map(|&block| program.accesses_in(block));
    let indirect = accesses.filter(|(_, access)| access.reads() && access.scope != Scope::Thread);
    direct.chain(indirect.map(|(id, _)| id)).unique().collect()
}

/// Whether the loop is small enough, and nested closely enough around the read, for the rules to treat it as a
/// wait.
fn is_near(program: &Program<'_>, poll: &Poll) -> bool {
    let (flow, access) = (&program.flow, program.access(poll.event));
    let is_small = flow.loops[poll.within].blocks.len() <= limits::SMALL_LOOP;
    let levels = match (access.scope, access.space, is_small) {
        (Scope::Thread, Space::Global, false) => 0,
        (.., false) if access.action == Action::Add && access.writes() => 0,
        (Scope::Thread, ..) | (.., false) => 1,
        _ => limits::POLL_LEVELS,
    };
    flow.loops_around(poll.block).take(levels).contains(&poll.within)
}

/// A cheap filter for the reads that are clearly not polls, which is nearly all of them.
fn can_poll(program: &Program<'_>, poll: &Poll) -> bool {
    let (flow, access) = (&program.flow, program.access(poll.event));
    let is_small = flow.loops[poll.within].blocks.len() <= limits::SMALL_LOOP;
    // Ordinary loads are everywhere, so one is tried only if its loop could be endless on any of its paths.
    let is_endless =
        || Cycle::whole(program, poll).is_some_and(|cycle| cycle.is_endless(program, &poll.word));
    // Threads that pass a barrier in each iteration, or write to the same array, are computing on the word.
    // A small loop may test an mbarrier and a flag in turn.
    let is_worked_on = || {
        let mut events =
            flow.loops[poll.within].blocks.iter().flat_map(|&block| program.events_in(block));
        events.any(|(_, event)| match &event.kind {
            EventKind::Access(other) => {
                other.writes() && poll.word.overlap(program, other) == Overlap::Possible
            }
            kind => kind.waits_for_warps() || !is_small && kind.is_mbarrier_test(),
        })
    };
    // A large loop that advances the address on any path is reading volatile data.
    let walks = || {
        Cycle::whole(program, poll)
            .is_some_and(|cycle| cycle.changes(program, &poll.word, access.address))
    };
    (is_small || access.is_atomic() || !walks())
        && (access.scope != Scope::Thread || !is_worked_on() && is_endless())
}

fn is_hung_by_nan(program: &Program<'_>, poll: Poll) -> bool {
    let spins = |mode| {
        poll.run(program, 1, mode).cycle.is_some_and(|cycle| cycle.is_endless(program, &poll.word))
    };
    program.access(poll.event).expected().is_some() && spins(Mode::Nan) && !spins(Mode::Normal)
}
