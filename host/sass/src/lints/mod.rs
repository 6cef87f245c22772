//! What one thread does wrong on some path, whatever the inputs. Each rule has a file.

mod dead_spin;
mod early_release;
mod fences;
mod float_compare;
mod local_atomic;
mod lock_leak;
mod lock_order;
pub(crate) mod locks;
mod missing_fence;
mod narrow_scope;
mod not_resident;
mod relock;
mod reordering;
mod stale_expected;
mod sync_while_held;
mod unguarded_access;
mod wait_removed;
mod warp_deadlock;

use self::locks::Lock;
pub(crate) use self::stale_expected::stale_read;
use crate::attributes::KernelAttributes;
use crate::facts::lanes::{Footprints, Lanes, Uniformity};
use crate::facts::program::Program;
use crate::facts::values::EventId;
use crate::facts::waits::{Wait, WaitIndex, Waits};
use crate::language::Language;
use crate::ptx::Hazards;
use crate::{Finding, Launch, Options};

pub(crate) use warp_deadlock::reconvergence_points;

/// The facts about one kernel that the lints share.
pub(crate) struct Linter<'a> {
    pub program: &'a Program<'a>,
    pub lanes: &'a Lanes<'a>,
    pub waits: &'a [Wait],
    pub wait_index: WaitIndex<'a>,
    pub locks: Vec<Lock<'a>>,
    hung_by_nan: &'a [EventId],
    footprints: Footprints<'a>,
    grid: Option<[u32; 3]>,
    launch: Option<&'a Launch>,
    attributes: Option<&'a KernelAttributes>,
    ptx: Option<Hazards>,
    ptx_target: Option<u32>,
    language: Language,
}

impl<'a> Linter<'a> {
    pub(crate) fn new(
        program: &'a Program<'a>,
        lanes: &'a Lanes<'a>,
        waits: &'a Waits,
        options: &Options<'a>,
    ) -> Self {
        let (kernel, module) = (program.kernel, options.ptx);
        let locks = locks::find(program, lanes, &waits.waits);
        let footprints = Footprints::new(lanes);
        Self {
            program,
            lanes,
            waits: &waits.waits,
            wait_index: WaitIndex::of(&waits.waits),
            locks,
            hung_by_nan: &waits.hung_by_nan,
            footprints,
            grid: options.launch.and_then(|launch| launch.grid),
            launch: options.launch,
            attributes: options.attributes.and_then(|all| all.of(&kernel.symbol)),
            ptx: module.and_then(|module| module.hazards(&kernel.symbol)),
            ptx_target: options.ptx_target.or(kernel.ptx_target).or_else(|| module?.target()),
            language: Language::of(kernel, module),
        }
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        let checks = [
            warp_deadlock::check,
            sync_while_held::check,
            relock::check,
            lock_leak::check,
            dead_spin::check,
            stale_expected::check,
            wait_removed::check,
            local_atomic::check,
            not_resident::check,
            missing_fence::check,
            narrow_scope::check,
            reordering::check,
            float_compare::check,
            lock_order::check,
            early_release::check,
            unguarded_access::check,
        ];
        let mut findings = Vec::new();
        checks.into_iter().for_each(|check| check(self, &mut findings));
        findings
    }

    /// What the verdict takes to be so.
    pub(crate) fn assumption(&self) -> Option<String> {
        not_resident::assumption(self)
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
