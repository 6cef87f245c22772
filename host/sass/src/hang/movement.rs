//! Compares two dumps of one launch, to tell the threads that are stuck from those that are slow.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::awaited::ThreadState;
use super::thread::Time;
use crate::facts::program::Program;
use crate::isa::Register;
use crate::stall::{Awaited, PolledValue};

/// What has happened to a launch between two dumps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Movement {
    /// Every thread is where it was, or in the same spin.
    None,
    ThreadsMoved,
    BlocksFinished,
}

/// Clears the wait of each thread that has moved: a wait that began after the first dump proves nothing.
pub(super) fn compare<'a>(
    program: &'a Program<'a>,
    before: &[ThreadState<'a>],
    now: &mut [ThreadState<'a>],
) -> Movement {
    let key = |it: &ThreadState<'_>| (it.thread.block.index, it.thread.lane.thread);
    let blocks = |all: &[ThreadState<'_>]| all.iter().map(|it| key(it).0).dedup().collect_vec();
    let earlier: FxHashMap<_, _> = before.iter().map(|it| (key(it), it)).collect();
    let mut has_any_moved = before.len() != now.len();
    for thread in now.iter_mut() {
        if earlier.get(&key(thread)).is_none_or(|before| has_moved(program, before, thread)) {
            thread.wait = None;
            has_any_moved = true;
        }
    }
    match has_any_moved {
        false => Movement::None,
        true if blocks(before) == blocks(now) => Movement::ThreadsMoved,
        true => Movement::BlocksFinished,
    }
}

fn has_moved<'a>(
    program: &'a Program<'a>,
    before: &ThreadState<'a>,
    now: &ThreadState<'a>,
) -> bool {
    let spins = before.thread.position.zip(now.thread.position);
    let spins = spins.filter(|(a, b)| a.poll_header == b.poll_header && now.wait.is_some());
    let Some((position, header)) = spins.and_then(|(_, it)| Some((it, it.poll_header?))) else {
        let [before, now] = [before, now].map(|it| it.thread.lane);
        return before.stack != now.stack || before.registers != now.registers;
    };
    // A spin changes its own counters and clock readings. It is a later run of the same loop only if a value
    // from before the loop has changed, such as the counter of an outer loop.
    let [mut old, mut new] = [before, now].map(|it| it.thread.values(program, Time::Now));
    // Predicates are left out: the loop that retries `setmaxnreg` overwrites one, and the values follow only its first round.
    let held = position
        .registers
        .iter()
        .filter(|(_, (register, _))| !Register::holds_predicate(register.index()));
    let mut invariants =
        held.map(|(value, _)| value).filter(|&&it| program.graph()[it].defined_in < header);
    invariants.any(|&value| differ(old.of(value), new.of(value)))
        || differ(polled_value(before), polled_value(now))
}

fn polled_value(thread: &ThreadState<'_>) -> Option<u64> {
    match thread.wait?.awaited {
        Awaited::Word { contents, .. } => contents.map(PolledValue::value),
        _ => None,
    }
}

/// Whether both are known, and unequal.
fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a != b)
}
