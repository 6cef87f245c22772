//! The rules, one to a file.

mod barrier_deadlock;
mod barrier_misuse;
mod conditional_deadlock;
mod dead_spin;
mod early_release;
mod float_compare;
mod language;
mod local_atomic;
mod lock_leak;
mod lock_order;
mod missed_signal;
mod missing_fence;
mod narrow_scope;
mod not_resident;
mod relock;
mod stale_expected;
mod sync_while_held;
mod unguarded_access;
mod wait_removed;
mod warp_deadlock;
pub(crate) mod wording;

use itertools::Itertools;

use self::language::Language;
pub(crate) use self::stale_expected::stale_read;
use crate::attributes::KernelAttributes;
use crate::hand_offs::{self, HandOff};
use crate::lanes::{Footprints, Lanes, Uniformity};
use crate::locks::{self, Lock};
use crate::machine::Outcome;
use crate::program::Program;
use crate::ptx::Hazards;
use crate::values::EventId;
use crate::waits::{Wait, WaitIndex, Waits};
use crate::{Finding, Label, Level, Options, Rule};

pub(crate) use warp_deadlock::reconvergence_points;

/// Everything that the layers found out about one kernel.
pub(crate) struct Context<'a> {
    pub program: &'a Program<'a>,
    pub lanes: &'a Lanes<'a>,
    pub waits: &'a [Wait],
    pub wait_index: WaitIndex<'a>,
    pub locks: Vec<Lock<'a>>,
    pub machine: Outcome<'a>,
    hung_by_nan: &'a [EventId],
    footprints: Footprints<'a>,
    hand_offs: Vec<HandOff>,
    grid: Option<[u32; 3]>,
    attributes: Option<&'a KernelAttributes>,
    ptx: Option<Hazards>,
    ptx_target: Option<u32>,
    language: Language,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        program: &'a Program<'a>,
        lanes: &'a Lanes<'a>,
        waits: &'a Waits,
        machine: Outcome<'a>,
        options: &Options<'a>,
    ) -> Self {
        let (kernel, module) = (program.kernel, options.ptx);
        let locks = locks::find(program, lanes, &waits.waits);
        let footprints = Footprints::new(lanes);
        let hand_offs = hand_offs::find(program, lanes, &footprints, &waits.waits, &locks);
        Self {
            program,
            lanes,
            waits: &waits.waits,
            wait_index: WaitIndex::of(&waits.waits),
            locks,
            machine,
            hung_by_nan: &waits.hung_by_nan,
            footprints,
            hand_offs,
            grid: options.launch.and_then(|launch| launch.grid),
            attributes: options.attributes.and_then(|all| all.of(&kernel.symbol)),
            ptx: module.and_then(|module| module.hazards(&kernel.symbol)),
            ptx_target: options.ptx_target.or(kernel.ptx_target).or_else(|| module?.target()),
            language: Language::of(kernel, module),
        }
    }

    pub(crate) fn check(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for &rule in Rule::ALL {
            let check = match rule {
                Rule::WarpDeadlock => warp_deadlock::check,
                Rule::SyncWhileHeld => sync_while_held::check,
                Rule::Relock => relock::check,
                Rule::LockLeak => lock_leak::check,
                Rule::DeadSpin => dead_spin::check,
                Rule::StaleExpected => stale_expected::check,
                Rule::WaitRemoved => wait_removed::check,
                Rule::LocalAtomic => local_atomic::check,
                Rule::BarrierDeadlock => barrier_deadlock::check,
                Rule::ConditionalDeadlock => conditional_deadlock::check,
                Rule::BarrierMisuse => barrier_misuse::check,
                Rule::MissingFence => missing_fence::check,
                Rule::NarrowScope => narrow_scope::check,
                Rule::FloatCompare => float_compare::check,
                Rule::LockOrder => lock_order::check,
                Rule::EarlyRelease => early_release::check,
                Rule::UnguardedAccess => unguarded_access::check,
                Rule::MissedSignal => missed_signal::check,
                Rule::NotResident => not_resident::check,
            };
            check(self, &mut findings);
        }
        // A hang on a lock stalls the machine too, and the lock's own rule tells it better.
        let is_stall = |finding: &Finding| {
            matches!(finding.rule(), Rule::BarrierDeadlock | Rule::ConditionalDeadlock)
        };
        let errors = findings.iter().filter(|it| it.level() == Level::Error && !is_stall(it));
        let told = errors.flat_map(Finding::labels).map(Label::instruction).collect_vec();
        let holds_at_sync = findings.iter().any(|finding| finding.rule() == Rule::SyncWhileHeld);
        let is_told = |stall: &Finding| {
            holds_at_sync || stall.labels().iter().any(|label| told.contains(&label.instruction()))
        };
        findings.retain(|finding| !(is_stall(finding) && is_told(finding)));
        // Each copy of a callee finds its fault again.
        let place = |finding: &Finding| (finding.rule(), finding.labels()[0].instruction());
        let rank = |finding: &Finding| Rule::ALL.iter().position(|&rule| rule == finding.rule());
        findings.into_iter().unique_by(place).sorted_by_key(rank).collect()
    }

    /// What the verdict takes to be so.
    pub(crate) fn assumptions(&self) -> Vec<String> {
        self.machine.assumptions.iter().cloned().chain(not_resident::assumption(self)).collect()
    }

    /// Adds to a remedy that the block's shape was guessed, if it was.
    fn or_give_block(&self, remedy: impl std::fmt::Display) -> String {
        let [x, y, z] = self.lanes.shape.sizes;
        let assumed = if y == 1 { format!("{x} threads") } else { format!("{x},{y},{z}") };
        if self.lanes.shape.is_given {
            return remedy.to_string();
        }
        format!("{remedy} (a block of {assumed} was assumed: give the real one with --block)")
    }

    /// Whether blocks can share anything.
    fn has_several_blocks(&self) -> bool {
        self.grid != Some([1; 3])
    }

    /// Whether the lanes of a warp wait for different contents.
    fn is_uneven(&self, wait: &Wait) -> bool {
        wait.comparands
            .iter()
            .any(|&comparand| self.lanes.uniformity(comparand) == Uniformity::Divergent)
    }

    fn is_reachable(&self, event: EventId) -> bool {
        !self.lanes.threads(self.program.block_of(event)).is_clear()
    }
}

#[cfg(test)]
mod tests;
