//! `not-resident`: all blocks wait for each other, and the grid has more than a GPU can hold at once.

use itertools::Itertools;

use super::Linter;
use crate::attributes::first_parameter;
use crate::facts::values::{EventId, Op, Sources};
use crate::facts::waits::Wait;
use crate::facts::words;
use crate::residency::Residency;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let Some(grid) = linter.grid else { return };
    let blocks = grid.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    let largest = resident_blocks(linter).or_else(|| residency(linter).largest_grid());
    let Some(largest) = largest.filter(|&it| blocks > it.into()) else { return };
    let Some(wait) = grid_barrier(linter).filter(|wait| is_for_all(linter, wait)) else { return };
    let finding = Finding::new(
        Rule::NotResident,
        "blocks wait here for others that cannot start until they have ended",
        linter.program.label(wait.poll.event, "the resident blocks stay here for ever"),
        linter.or_give_block(format!("launch at most {largest} blocks, and let each loop over its share; or split the kernel at this wait")),
    );
    findings.push(finding.note(format!("the grid has {blocks} blocks, and {}", capacity(linter))));
}

pub(super) fn assumption(linter: &Linter<'_>) -> Option<String> {
    let is_checked =
        resident_blocks(linter).is_some() || linter.launch.is_some_and(|it| it.cooperative);
    grid_barrier(linter).filter(|_| linter.has_several_blocks() && !is_checked)?;
    let guess = if linter.lanes.shape.is_given {
        ""
    } else {
        "; give --block and --grid to have a launch checked"
    };
    Some(format!(
        "its blocks, which wait for each other, are all resident at once: {}{guess}",
        capacity(linter)
    ))
}

/// What the driver said of the launch.
fn resident_blocks(linter: &Linter<'_>) -> Option<u32> {
    linter.launch?.resident_blocks
}

/// Where the block is not given, it is the smallest that counts.
fn residency(linter: &Linter<'_>) -> Residency {
    let shape = linter.lanes.shape;
    let threads = if shape.is_given { shape.sizes.iter().product() } else { 1 };
    let dynamic_shared = linter.launch.and_then(|it| it.dynamic_shared).unwrap_or_default();
    Residency::new(linter.program.kernel.architecture, threads, dynamic_shared, linter.attributes)
}

fn capacity(linter: &Linter<'_>) -> String {
    if let Some(blocks) = resident_blocks(linter) {
        return format!("its GPU holds {blocks} at once");
    }
    let (residency, architecture) = (residency(linter), linter.program.kernel.architecture);
    let size = if linter.lanes.shape.is_given { "" } else { " of one warp" };
    let whole = residency.largest_grid().zip(residency.sms);
    let whole =
        whole.map(|(blocks, sms)| format!(", which is {blocks} on the {sms} SMs of the largest"));
    format!(
        "an sm_{architecture} GPU holds at most {} blocks{size} on each SM{}",
        residency.blocks_per_sm,
        whole.unwrap_or_default()
    )
}

/// A wait for a later block, if no block can end before that wait has. A wait for earlier blocks alone needs only
/// that they start in order.
fn grid_barrier<'a>(linter: &Linter<'a>) -> Option<&'a Wait> {
    let (program, footprints) = (linter.program, &linter.footprints);
    let waits = linter.waits.iter().filter(|wait| {
        !wait.takes()
            && program.access(wait.poll.event).is_signal()
            && !is_the_drivers(linter, wait)
    });
    let waits = waits.collect_vec();
    let writes = program
        .accesses()
        .filter(|(_, it)| it.writes() && it.is_signal())
        .map(|(id, _)| id)
        .collect_vec();
    let is_behind = |write, block, wait: &Wait| {
        program.precedes(wait.poll.event, write) && footprints.reaches(block, wait.poll.event)
    };
    // Each write that can end a wait, with the block that waits and the one that writes.
    let ends = |wait: &Wait| -> Vec<(EventId, (usize, usize))> {
        let meetings = |write| {
            footprints
                .meetings(wait.poll.event, write)
                .into_iter()
                .map(move |blocks| (write, blocks))
        };
        writes.iter().copied().take_while(|_| program.spend(1)).flat_map(meetings).collect()
    };
    waits.iter().copied().find(|gather| {
        let is_held_up = |block| {
            footprints.reaches(block, gather.poll.event)
                || waits.iter().flat_map(|wait| ends(wait)).any(|(write, (waiter, writer))| {
                    waiter == block && is_behind(write, writer, gather)
                })
        };
        // The last block may be the one that lets the others go.
        ends(gather)
            .into_iter()
            .any(|(write, (waiter, writer))| waiter < writer && !is_behind(write, writer, gather))
            && (0..footprints.blocks.len() - 1).all(is_held_up)
    })
}

/// The barrier of cooperative groups is in memory that only a cooperative launch provides, and that refuses too large a grid.
fn is_the_drivers(linter: &Linter<'_>, wait: &Wait) -> bool {
    let program = linter.program;
    let first = first_parameter(program.kernel.architecture);
    let bases = words::bases(program, [wait.poll.word.address]);
    bases.into_iter().any(|base| matches!(program.graph()[base].op, Op::Parameter { bank: 0, offset } if offset < first))
}

/// Whether every block takes part, and not only those of a group or below some count.
fn is_for_all(linter: &Linter<'_>, wait: &Wait) -> bool {
    let (program, summaries) = (linter.program, &linter.program.summaries);
    let picks_blocks = |(condition, _)| {
        let sources = summaries.sources(condition);
        sources.has(Sources::BLOCK_INDEX) && sources.has(Sources::PARAMETER)
    };
    !summaries.sources(wait.poll.word.address).has(Sources::BLOCK_INDEX)
        && !program.conditions_met(wait.poll.block).any(picks_blocks)
}
