//! Finds the threads that trapped or raised an exception, and the instruction that did it.
//!
//! A dump's program counters are past that instruction. After a trap they are on the next one, which is often
//! another line's trap. After an exception they can be further on, and the warp has the address apart.

use itertools::Itertools;

use super::position::instruction_at;
use super::thread::Thread;
use super::{CallPath, Hang, LaunchState, ThreadGroup, describe};
use crate::Kernel;
use crate::core_dump::{Exception, Grid};
use crate::isa::Class;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stop {
    Trap,
    Exception(Exception),
}

/// `None` if nothing has faulted.
pub(super) fn explain(kernel: &Kernel, grid: &Grid<'_>) -> Option<Hang> {
    let stopped = Thread::all(grid).filter_map(|thread| Some((stop(kernel, thread)?, thread)));
    let stopped = stopped.into_group_map().into_iter().map(|((stop, place), threads)| {
        let (subject, _) = describe::subject(grid, &threads);
        group(stop, place, &subject, threads.len())
    });
    let mut groups = stopped.sorted_by(|a, b| a.place.cmp(&b.place)).collect_vec();
    if groups.is_empty() {
        groups.extend(grid.exceptions.iter().map(|&(exception, address)| {
            let place = Vec::from_iter(instruction_at(kernel, grid, address));
            group(Stop::Exception(exception), place, "a warp that has since exited", 0)
        }));
    }
    let cause = match groups.first()?.kind {
        Some("trap") => "the kernel trapped at [1], as a panic or a failed check does",
        _ => "the kernel raised an exception at [1]",
    };
    let cause = format!("{cause}; it is not hung, and the process's CUDA calls will fail");
    Some(Hang::without_waits(grid, LaunchState::Faulted, groups, &cause))
}

fn stop(kernel: &Kernel, thread: Thread<'_>) -> Option<(Stop, CallPath)> {
    let Thread { grid, warp, lane, .. } = thread;
    let instruction = |address| instruction_at(kernel, grid, address);
    let previous = |address| instruction(address)?.checked_sub(1);
    let is_unattributed =
        warp.error_address.is_some() && warp.lanes.iter().all(|it| it.exception.is_none());
    let exception =
        lane.exception.or((is_unattributed && thread.is_active()).then_some(Exception::UNKNOWN));
    let (stop, place) = match exception {
        // The driver raises this one, as its function returns.
        Some(it @ Exception::ASSERTION) => (Stop::Exception(it), previous(lane.stack[0])),
        Some(it) => {
            let place = warp.error_address.map_or_else(|| previous(lane.stack[0]), instruction);
            (Stop::Exception(it), place)
        }
        None if warp.is_halted && thread.is_active() => {
            // Outside the kernel's code it is in the driver's, which traps for `assert`.
            let place = previous(lane.stack[0]);
            let is_trap = place.is_none_or(|it| kernel.instructions[it].class == Class::Trap);
            is_trap.then_some((Stop::Trap, place))?
        }
        None => return None,
    };
    let calls = lane.stack[1..].iter().filter_map(|&address| previous(address));
    Some((stop, place.into_iter().chain(calls).collect()))
}

fn group(stop: Stop, place: CallPath, subject: &str, threads: usize) -> ThreadGroup {
    let (kind, message) = match stop {
        Stop::Trap => ("trap", format!("{subject} trapped")),
        Stop::Exception(exception) => ("exception", format!("{subject} stopped on {exception}")),
    };
    let (figures, signals) = Default::default();
    ThreadGroup { kind: Some(kind), threads, message, place, figures, signals }
}
