//! Picks the reads that are worth running as polls.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cycle::{self, Cycle};
use super::{Mode, Poll, Tests, Wait};
use crate::program::Program;
use crate::values::{Action, EventId, EventKind, Scope, Space};
use crate::words::{Overlap, Word};

/// How many polls of one word are tried in one loop. More than that are unrolled copies.
const POLLS_PER_WORD: usize = 3;
/// How many loops round a poll are tried.
const LEVELS: usize = 3;
/// The most blocks in a loop that retries a bounded spin, or polls with a plain load or an add.
const SMALL_LOOP: usize = 24;

#[derive(Debug, Default)]
pub(crate) struct Waits {
    /// In the order of their polls.
    pub waits: Vec<Wait>,
    /// The CASes of loops that would be lock-free, but that a NaN keeps going.
    pub hung_by_nan: Vec<EventId>,
}

impl Waits {
    pub(crate) fn new(program: &Program<'_>) -> Self {
        let mut found = Self::default();
        let mut settled = FxHashSet::default();
        for (within, around) in program.flow.loops.iter_enumerated() {
            if cycle::is_counted(program, within) {
                continue;
            }
            let conditions = around.blocks.iter().filter_map(|&block| program.condition(block));
            let slice = program
                .slice(conditions, |value| program.graph()[value].defined_in >= around.header);
            let mut tries = FxHashMap::default();
            for event in slice.iter().filter_map(|&value| program.reader(value)).dedup() {
                let poll = Poll {
                    event,
                    block: program.block_of(event),
                    word: Word::of(program, program.access(event)),
                    within,
                };
                if settled.contains(&event) || !can_poll(program, &poll) {
                    continue;
                }
                let tries: &mut usize = tries.entry(poll.word.key()).or_default();
                *tries += 1;
                if *tries > POLLS_PER_WORD {
                    continue;
                }
                let tests = Tests::new(program, &poll, &slice);
                if let Some(wait) = Wait::new(program, poll, &tests) {
                    let accesses =
                        wait.cycle.blocks.iter().flat_map(|&block| program.accesses_in(block));
                    settled.extend(
                        accesses
                            .filter(|(_, access)| poll.word.is_touched_by(program, access))
                            .map(|(id, _)| id),
                    );
                    found.waits.push(wait);
                } else if tests.compares_floats && is_hung_by_nan(program, poll) {
                    settled.insert(event);
                    found.hung_by_nan.push(event);
                }
            }
        }
        found.waits.sort_by_key(|wait| wait.poll.event);
        found
    }
}

/// Leaves out the reads that are plainly not polls, which is nearly all of them.
fn can_poll(program: &Program<'_>, poll: &Poll) -> bool {
    let (flow, access) = (&program.flow, program.access(poll.event));
    let is_small = flow.loops[poll.within].blocks.len() <= SMALL_LOOP;
    let levels = match (access.scope, access.space, is_small) {
        (Scope::Thread, Space::Global, false) => 0,
        (.., false) if access.action == Action::Add && access.writes() => 0,
        (Scope::Thread, ..) | (.., false) => 1,
        _ => LEVELS,
    };
    if !flow.loops_around(poll.block).take(levels).contains(&poll.within) {
        return false;
    }
    // Plain loads abound, so one is tried only where no way round the loop makes progress.
    let is_endless =
        || Cycle::whole(program, poll).is_some_and(|cycle| cycle.is_endless(program, &poll.word));
    // Threads that pass a barrier in each round, or write near the word, are working on it.
    let is_worked_on = || {
        let mut events =
            flow.loops[poll.within].blocks.iter().flat_map(|&block| program.events_in(block));
        events.any(|(_, event)| match &event.kind {
            EventKind::Access(other) => {
                other.writes() && poll.word.overlap(program, other) == Overlap::Possible
            }
            kind => matches!(kind, EventKind::Barrier { .. }),
        })
    };
    // A long loop that moves the address on any path is reading volatile data.
    let walks = || {
        Cycle::whole(program, poll)
            .is_some_and(|cycle| cycle.changes(program, &poll.word, access.address))
    };
    !cycle::always_changes(program, access.address, poll.within)
        && (is_small || access.is_atomic() || !walks())
        && (access.scope != Scope::Thread || !is_worked_on() && is_endless())
}

fn is_hung_by_nan(program: &Program<'_>, poll: Poll) -> bool {
    let spins = |mode| {
        poll.run(program, 1, mode).cycle.is_some_and(|cycle| cycle.is_endless(program, &poll.word))
    };
    program.access(poll.event).expected().is_some() && spins(Mode::Nan) && !spins(Mode::Plain)
}
