//! `barrier-deadlock`: the threads of a block or a cluster wait, and none can go on.

use itertools::Itertools;

use super::{Reporter, barrier_misuse, conditional_deadlock, evidence};
use crate::facts::values::EventKind;
use crate::machine::{Deadlock, History, Shape, Waiters, WrongTurn};
use crate::stall::{Awaited, Place};
use crate::wording;
use crate::{Finding, Label, Rule};

/// The waits that a finding tells of. Any others are at the same instructions, or are counted.
const WAITS_SHOWN: usize = 6;

impl Reporter<'_> {
    pub(in crate::machine) fn deadlock(&self, deadlock: &Deadlock) -> Option<Finding> {
        if deadlock.is_certain {
            finding(self, Rule::BarrierDeadlock, deadlock, "")
        } else {
            conditional_deadlock::finding(self, deadlock)
        }
    }
}

/// Tells who waits for whom, after `preface`.
pub(super) fn finding(
    reporter: &Reporter<'_>,
    rule: Rule,
    deadlock: &Deadlock,
    preface: &str,
) -> Option<Finding> {
    let (program, shape) = (reporter.program, deadlock.evidence.shape);
    let all = &deadlock.stall.waiters;
    let shown = all
        .iter()
        .zip(deadlock.stall.consequences())
        .sorted_by_key(|&(it, is_consequence)| (is_consequence, rank(it.awaited)))
        .map(|(it, _)| it)
        .unique_by(|it| program.event(it.event).instruction);
    let shown = shown.take(WAITS_SHOWN).collect_vec();
    let first = *shown.first()?;

    let clauses =
        shown.iter().map(|waiters| clause(reporter, shape, waiters, &deadlock.stall.exited));
    let rest = (all.len() > shown.len()).then(|| "the others wait too".to_owned());
    let message = format!("{preface}{}", clauses.chain(rest).join("; "));

    let mut waits =
        shown.iter().map(|it| program.label(it.event, format!("{} here", subject(shape, it))));
    let second_arrival = deadlock.stall.second_arrival;
    let remedy = second_arrival
        .map_or_else(|| remedy(reporter, first), |_| barrier_misuse::WAIT_OR_USE_TWO_IDS);
    let finding = Finding::new(rule, message, waits.next()?, remedy);
    let mut causes =
        Vec::from_iter(second_arrival.map(|event| {
            program.label(event, "a warp arrives here twice for one use of the barrier")
        }));
    if let History::Mbarrier { made, arrivals } = &first.history {
        let by_event = arrivals.iter().map(|&(warp, event)| (event, warp)).into_group_map();
        let arrivals = by_event.into_iter().sorted().take(WAITS_SHOWN);
        causes.push(program.label(*made, "the mbarrier is given its count here"));
        causes.extend(arrivals.map(|(event, warps)| {
            program.label(event, format!("{} arrived here", evidence::warps(shape, &warps)))
        }));
    }
    let unreached = shown.iter().filter_map(|waiters| waiters.unreached).unique();
    causes.extend(unreached.map(|event| program.label(event, "this signal does not come")));
    causes.extend(first.turn.iter().map(|turn| turn_label(reporter, shape, turn)));
    let launch = evidence::launch(reporter.arguments, &deadlock.evidence);
    Some(finding.with(waits).with(causes).note(launch))
}

/// A wait that is more likely to be the cause, and less likely to follow from it, comes first.
fn rank(awaited: Awaited) -> u8 {
    match awaited {
        Awaited::Registers { .. }
        | Awaited::TensorMemory(_)
        | Awaited::Uninitialised { .. }
        | Awaited::Nothing => 0,
        Awaited::Lanes(_) => 1,
        Awaited::Mbarrier { phase: Some(phase), .. } if phase.arrived > 0 || phase.owed != 0 => 2,
        Awaited::Barrier { .. } | Awaited::Cluster(_) => 3,
        Awaited::Mbarrier { .. } | Awaited::Word { .. } => 4,
        Awaited::Warpgroup | Awaited::Reconvergence => 5,
    }
}

/// `warp 0 waits`, `lanes 0 to 3 of warp 6 wait`.
fn subject(shape: Shape, waiters: &Waiters) -> String {
    threads(shape, &waiters.warps, waiters.lanes, ["waits", "wait"])
}

/// Some lanes of each of `warps`, or all, with the verb that agrees with them.
fn threads(shape: Shape, warps: &[usize], lanes: Option<u32>, [one, many]: [&str; 2]) -> String {
    let is_one = lanes.map_or(warps.len() == 1, u32::is_power_of_two);
    let lanes = lanes.map(|lanes| wording::lanes(lanes) + " of ").unwrap_or_default();
    format!("{lanes}{} {}", evidence::warps(shape, warps), if is_one { one } else { many })
}

fn turn_label(reporter: &Reporter<'_>, shape: Shape, turn: &WrongTurn) -> Label {
    let block = &reporter.program.flow.blocks[turn.branch];
    let who = threads(shape, &turn.warps, turn.lanes, ["goes", "go"]);
    let branch = block.test.unwrap_or(block.code.end.saturating_sub(1));
    Label::new(reporter.program.kernel, branch, format!("{who} another way here"))
}

/// Whether lanes wait at the warp sync that ptxas puts before a barrier, which the source does not have.
fn is_gathering_for_barrier(reporter: &Reporter<'_>, waiters: &Waiters) -> bool {
    let program = reporter.program;
    let later =
        program.events_in(program.block_of(waiters.event)).filter(|&(id, _)| id > waiters.event);
    let next = later.map(|(_, event)| &event.kind).find(|kind| {
        matches!(
            kind,
            EventKind::Barrier(_) | EventKind::Collective(_) | EventKind::WarpSync { .. }
        )
    });
    matches!(next, Some(EventKind::Barrier(_)))
}

fn clause(reporter: &Reporter<'_>, shape: Shape, waiters: &Waiters, exited: &[usize]) -> String {
    let what = match waiters.awaited {
        Awaited::Lanes(missing) if is_gathering_for_barrier(reporter, waiters) => {
            format!("at a barrier for {}", wording::lanes(missing))
        }
        awaited => awaited.describe(reporter),
    };
    let (gone, alive): (Vec<_>, Vec<_>) =
        waiters.wanted.iter().partition(|warp| exited.contains(warp));
    let whom = match (&alive[..], &gone[..]) {
        ([], []) => String::new(),
        ([], [_]) => format!(", for {}, which has exited", evidence::warps(shape, &gone)),
        ([], _) => format!(", for {}, which have exited", evidence::warps(shape, &gone)),
        _ => format!(", for {}", evidence::warps(shape, &alive)),
    };
    format!("{} {what}{whom}", subject(shape, waiters))
}

fn remedy(reporter: &Reporter<'_>, waiters: &Waiters) -> &'static str {
    match waiters.awaited {
        Awaited::Barrier { .. } => {
            "give the barrier the count of the threads that come to it, and have each come as often as the others; a barrier in one role's code needs an id and a count of its own"
        }
        Awaited::Mbarrier { phase: Some(phase), .. } if !phase.lacks_arrivals() => {
            "expect exactly the bytes that the phase's copies bring"
        }
        Awaited::Mbarrier { phase: Some(phase), .. } if phase.arrived > 0 => {
            "initialise the mbarrier with the number of threads that arrive in a phase, and have each of them arrive; one that leaves early must arrive and drop"
        }
        Awaited::Mbarrier { .. } => {
            "have every role go round as often as the others, with an arrival for each wait, and check each wait's parity: that for an empty stage starts at 1"
        }
        Awaited::Uninitialised { .. } => {
            "initialise it in one thread, and sync the block before any uses it"
        }
        Awaited::Cluster(_) => "have every warp of every block arrive, whatever its role",
        Awaited::Warpgroup => "have all four warps of a warpgroup run each matrix instruction",
        Awaited::Lanes(_) if is_gathering_for_barrier(reporter, waiters) => {
            barrier_misuse::MOVE_OUT_OF_BRANCH
        }
        Awaited::Lanes(_) | Awaited::Reconvergence => {
            "name in the mask only the lanes that come here, or have all of them come"
        }
        Awaited::Registers { .. } => {
            "ask for no more registers in all than the block starts with: a warp gives some back only by `setmaxnreg.dec`, and not by exiting"
        }
        Awaited::TensorMemory(_) => {
            "have one warp allocate, and hold at most 512 columns at a time"
        }
        Awaited::Word { .. } if waiters.history == History::Unwritten => {
            "no block writes this word: have the one whose turn it is pass the turn on, with a release"
        }
        Awaited::Word { place: Some(Place::Global(_)), .. } => {
            "make the value that is waited for agree with what the blocks write: check the count, the turn that is passed on, or the value that unlocks"
        }
        Awaited::Word { .. } | Awaited::Nothing => {
            "write the flag before any wait that depends on the threads which spin on it"
        }
    }
}
