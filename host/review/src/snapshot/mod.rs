//! The text that people review in a snapshot. Stored snapshots rely on the layout of each format.

mod census;
mod fold;

use std::fmt::Write;

use itertools::Itertools;
use warplock_toolchain::Target;

use crate::{Error, KernelReview, Result, Review, review::gather};

const HEADING: &str = "warplock snapshot";

impl Review {
    /// Format 1. For each kernel, its PTX synchronisation instructions and, per target, the verdict and the
    /// SASS skeleton. Targets that agree are merged, and no address, register, path or hash appears.
    ///
    /// The first line names the format and the tools: snapshots that differ there are not comparable.
    pub fn snapshot(&self) -> String {
        self.snapshot_in(1, |text, targets| {
            let ptx = targets
                .iter()
                .filter_map(|kernel| Some((ptx_synchronisation(kernel)?, kernel.target?.ptx())));
            for (instructions, archs) in gather(ptx.sorted_by_key(|(_, arch)| *arch).dedup()) {
                _ = write!(text, "\n## PTX for {}\n{instructions}", archs.iter().format(", "));
            }
            write_targets(text, targets, |kernel| Some(kernel.sass()?.skeleton().to_string()));
        })
    }

    /// Format 2, which is short enough to read. For each kernel, a count of each synchronisation instruction
    /// and the verdict on every target, and the skeleton on the `shown` targets alone. The skeleton has the
    /// ids and counts of barriers, and what repeats in it is folded.
    pub fn folded_snapshot(&self, shown: &[Target]) -> String {
        self.snapshot_in(2, |text, targets| {
            _ = write!(text, "\n{}", census::table(targets));
            write_targets(text, targets, |kernel| {
                let sass =
                    kernel.sass().filter(|_| kernel.target.is_some_and(|it| shown.contains(&it)));
                Some(fold::repeats(&sass?.skeleton_with_barriers().to_string()))
            });
        })
    }

    /// Turns a `stored` snapshot of format 1, with or without insta's header, into its
    /// [folded](Self::folded_snapshot) form.
    ///
    /// # Errors
    ///
    /// If it is not of the code that was reviewed here: the change of format would hide that of the code.
    pub fn migrate_snapshot(&self, stored: &str, shown: &[Target]) -> Result<String> {
        let body = stored.find(HEADING).map_or("", |start| &stored[start..]);
        if body.trim_end().lines().eq(self.snapshot().trim_end().lines()) {
            Ok(self.folded_snapshot(shown))
        } else {
            Err(Error::StaleSnapshot(self.file.clone()))
        }
    }

    fn snapshot_in(&self, format: u32, write: impl Fn(&mut String, &[KernelReview])) -> String {
        let mut text = format!("{HEADING} {format}: {}\n", self.tools);
        for targets in self.by_kernel() {
            _ = writeln!(text, "\n# {}", targets[0].title());
            write(&mut text, targets);
        }
        for (reason, targets) in
            gather(self.unsupported.iter().map(|(target, reason)| (reason, target)))
        {
            _ = write!(text, "\n## {}\nunsupported ({reason})\n", targets.iter().format(", "));
        }
        text
    }
}

/// The verdict and the code on each target, once for all those that agree.
fn write_targets(
    text: &mut String,
    targets: &[KernelReview],
    code: impl Fn(&KernelReview) -> Option<String>,
) {
    for ((outcome, code), kernels) in
        gather(targets.iter().map(|kernel| ((kernel.outcome(), code(kernel)), kernel)))
    {
        let names = kernels.iter().map(|kernel| kernel.target_name()).join(", ");
        _ = write!(text, "\n## {names}\n{outcome}\n{}", code.unwrap_or_default());
    }
}

fn ptx_synchronisation(kernel: &KernelReview) -> Option<String> {
    let opcodes = kernel.module.as_ref()?.summary.synchronisation(&kernel.symbol);
    let opcodes = if opcodes.is_empty() { vec!["(no synchronisation)"] } else { opcodes };
    Some(opcodes.iter().map(|opcode| format!("    {opcode}\n")).collect())
}
