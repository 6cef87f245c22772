//! `barrier-misuse`: a use of a barrier that is undefined, or whose outcome depends on the schedule.
//! `lapped-wait` is one such use.

use super::{Reporter, evidence};
use crate::machine::{Evidence, Misuse, MisuseKind, Shape};
use crate::stall::Names;
use crate::wording;
use crate::{Finding, Rule};

pub(super) const MOVE_OUT_OF_BRANCH: &str =
    "move the barrier out of the branch, so that all the lanes of a warp come to it together";
pub(super) const WAIT_OR_USE_TWO_IDS: &str = "have a warp wait until one use of a barrier is over before it arrives for the next, or use two ids";

impl Reporter<'_> {
    pub(in crate::machine) fn misuse(&self, misuse: &Misuse, evidence: &Evidence) -> Finding {
        let mbarrier =
            misuse.kind.mbarrier().map(|offset| self.mbarrier(offset)).unwrap_or_default();
        let (message, [here, there], remedy) = describe(evidence.shape, misuse, &mbarrier);
        let rule = if misuse.kind.is_lap() { Rule::LappedWait } else { Rule::BarrierMisuse };
        let finding = Finding::new(rule, message, self.program.label(misuse.event, here), remedy);
        let other = misuse.other.map(|(_, event)| self.program.label(event, there));
        finding.with(other).note(evidence::launch(self.arguments, evidence))
    }
}

/// The message, the labels of the two events, and the remedy.
fn describe(
    shape: Shape,
    misuse: &Misuse,
    mbarrier: &str,
) -> (String, [&'static str; 2], &'static str) {
    let warp = evidence::warps(shape, &[misuse.warp]);
    let other = misuse.other.map(|(other, _)| evidence::warps(shape, &[other])).unwrap_or_default();
    match misuse.kind {
        MisuseKind::PartOfWarp { id, lanes, absent } => (
            format!(
                "{warp} comes to barrier {id} with {} and without {}",
                wording::lanes(lanes),
                wording::lanes(absent)
            ),
            ["only some lanes come here", ""],
            MOVE_OUT_OF_BRANCH,
        ),
        MisuseKind::PartOfBlock { id } => (
            format!(
                "{warp} and {other} meet at barrier {id} from two instructions, one of which some threads skip"
            ),
            ["one arrives here", "and the other here"],
            "move the barrier out of the branch, or give it an id and a count of its own",
        ),
        MisuseKind::TwoCounts { id, counts: [own, others] } => (
            format!(
                "{warp} comes to barrier {id} with a count of {own}, and {other} with {others}, which kills the kernel"
            ),
            ["one count", "and the other"],
            "give every arrival at a barrier the same count, or use two barriers",
        ),
        MisuseKind::UnfitCount { id, count } => (
            format!("barrier {id} is given a count of {count}, which is no number of whole warps"),
            ["the count is given here", ""],
            "count 32 threads for each warp that comes, however many of its lanes do",
        ),
        MisuseKind::BarrierRace { id } => (
            format!(
                "{warp} can arrive at barrier {id} before {other} has for its last use, and be counted in its place"
            ),
            ["this arrival can come early", "nothing makes it wait for this one"],
            WAIT_OR_USE_TWO_IDS,
        ),
        MisuseKind::WaitWithoutArrival => (
            format!(
                "{warp} waits at the cluster's barrier without having arrived, and so waits for nobody"
            ),
            ["no arrival comes before this", ""],
            "run `barrier.cluster.arrive` in every thread that waits",
        ),
        MisuseKind::ArrivalWithoutWait => (
            format!("{warp} arrives at the cluster's barrier twice, with no wait between"),
            ["this is the second arrival", ""],
            "follow each `barrier.cluster.arrive` with a `barrier.cluster.wait` before the next",
        ),
        MisuseKind::TensorMemoryLeak { columns } => (
            format!(
                "the block exits with {columns} columns of tensor memory that it has not freed"
            ),
            ["they are allocated here", ""],
            "run `tcgen05.dealloc` for each allocation before the block exits",
        ),
        MisuseKind::UseBeforeInit { .. } => (
            format!("{warp} can use {mbarrier} before {other} has initialised it"),
            ["it is used here", "nothing makes that wait for this"],
            "sync the block after the initialisation, or the cluster if other blocks use the mbarrier",
        ),
        MisuseKind::Overflow { arrivals, pending, .. } => (
            format!(
                "{warp} makes {arrivals} arrival(s) at {mbarrier} when it lacks only {pending}, which kills the kernel"
            ),
            ["these arrivals are too many", "the mbarrier is given its count here"],
            "initialise the mbarrier with the number of threads that arrive in a phase, and have none arrive again until it is over",
        ),
        MisuseKind::PhaseRace { .. } => (
            format!(
                "{warp} can arrive at {mbarrier} before {other} has for the last phase, and be counted in its place"
            ),
            ["this arrival can come early", "nothing makes it wait for this one"],
            "have a thread wait until a phase is over before it arrives for the next",
        ),
        MisuseKind::Overrun { .. } => (
            format!(
                "{mbarrier} can go through two phases before {warp} looks, which then waits for a parity that has come and gone"
            ),
            ["this wait can be overrun", "this can end the next phase first"],
            "have the next phase wait for this warp, as a pipeline's producer waits for an empty stage",
        ),
        MisuseKind::EarlyWait { .. } => (
            format!(
                "{warp} can test {mbarrier} two phases early, when the parity lets it through at once"
            ),
            ["this wait can end too soon", "nothing makes it come after this arrival"],
            "wait for every phase in turn, or for something that follows the phase before",
        ),
        MisuseKind::ExitedPeer { rank } => (
            format!("block {rank} of the cluster can exit before {warp} uses its shared memory"),
            ["the other block may be gone", ""],
            "sync the cluster after the last use of another block's shared memory",
        ),
    }
}
