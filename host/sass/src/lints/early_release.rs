//! `early-release`: one thread unlocks for others that may still be using the data.

use super::Linter;
use crate::lints::fences::Others;
use crate::{Finding, Rule};

pub(super) fn check(linter: &Linter<'_>, findings: &mut Vec<Finding>) {
    let program = linter.program;
    let unlocks = linter.locks.iter().filter_map(|lock| {
        let (&release, _) =
            lock.usage.releases.iter().find(|(_, (_, fences))| fences.others == Others::AtWork)?;
        let accesses = &lock.usage.group_accesses;
        Some((release, *accesses.range(..release).next_back().or(accesses.last())?))
    });
    for (release, access) in unlocks.filter(|_| linter.has_several_blocks()) {
        let finding = Finding::new(
            Rule::EarlyRelease,
            "one thread unlocks for its block, and does not wait for the other warps to finish with the data",
            program.label(release, "the next block can start here"),
            linter.or_give_block(format!(
                "put {} after the last use of the data, and before the fence of the thread that unlocks",
                linter.language.barrier()
            )),
        );
        findings.push(finding.with([program.label(access, "while other warps are still here")]));
    }
}
