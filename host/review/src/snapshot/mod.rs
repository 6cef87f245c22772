//! The text that people review in a snapshot. Stored snapshots rely on the layout of each format.

mod census;
mod fold;

use std::{borrow::Cow, fmt::Write};

use itertools::Itertools;
use warplock_sass::Kernel;
use warplock_toolchain::Target;

use crate::{Error, KernelReview, Result, Review, review::gather};

const HEADING: &str = "warplock snapshot";

/// Which instructions a snapshot shows. Kernels with no proxy fence and no `griddepcontrol` are the same in both.
#[derive(Clone, Copy)]
enum Edition {
    Current,
    /// That of 0.1.0, which stored snapshots are checked against before they are upgraded.
    WithoutAsyncOrdering,
}

impl Edition {
    fn sass(self, kernel: &KernelReview) -> Option<Cow<'_, Kernel>> {
        kernel.sass().map(|sass| match self {
            Self::Current => Cow::Borrowed(sass),
            Self::WithoutAsyncOrdering => Cow::Owned(sass.without_async_ordering()),
        })
    }

    /// The opcodes of the PTX's synchronisation, if the PTX is at hand.
    fn ptx(self, kernel: &KernelReview) -> Option<Vec<&str>> {
        let mut opcodes = kernel.module.as_ref()?.summary.synchronisation(&kernel.symbol);
        if let Self::WithoutAsyncOrdering = self {
            opcodes.retain(|opcode| !opcode.starts_with("griddepcontrol"));
        }
        Some(opcodes)
    }
}

impl Review {
    /// Format 1. For each kernel, its PTX synchronisation instructions and, per target, the verdict and the
    /// SASS skeleton. Targets that agree are merged, and no address, register, path or hash appears.
    ///
    /// The first line names the format and the tools: snapshots that differ there are not comparable.
    pub fn snapshot(&self) -> String {
        self.format_1(Edition::Current)
    }

    /// Format 2, which is short enough to read. For each kernel, a count of each synchronisation instruction
    /// and the verdict on every target, and the skeleton on the `shown` targets alone. The skeleton has the
    /// ids and counts of barriers, and what repeats in it is folded.
    pub fn folded_snapshot(&self, shown: &[Target]) -> String {
        self.format_2(Edition::Current, shown)
    }

    /// Adds proxy fences and `griddepcontrol` to a `stored` snapshot of 0.1.0, and keeps its format. `shown` is as
    /// for [`folded_snapshot`](Self::folded_snapshot). insta's header may be there, and is left out.
    ///
    /// # Errors
    ///
    /// If anything else differs from this review, since the upgrade would hide that change.
    pub fn upgrade_snapshot(&self, stored: &str, shown: &[Target]) -> Result<String> {
        let body = stored.find(HEADING).map_or("", |start| &stored[start..]);
        let is_format_1 = body.starts_with(&format!("{HEADING} 1:"));
        let [current, old] = [Edition::Current, Edition::WithoutAsyncOrdering].map(|edition| {
            if is_format_1 { self.format_1(edition) } else { self.format_2(edition, shown) }
        });
        let is_stored = |text: &str| text.trim_end().lines().eq(body.trim_end().lines());
        if is_stored(&old) || is_stored(&current) {
            Ok(current)
        } else {
            Err(Error::StaleSnapshot(self.file.clone()))
        }
    }

    /// Turns a `stored` snapshot of any release into its [folded](Self::folded_snapshot) form.
    ///
    /// # Errors
    ///
    /// As [`upgrade_snapshot`](Self::upgrade_snapshot).
    pub fn migrate_snapshot(&self, stored: &str, shown: &[Target]) -> Result<String> {
        self.upgrade_snapshot(stored, shown).map(|_| self.folded_snapshot(shown))
    }

    fn format_1(&self, edition: Edition) -> String {
        self.snapshot_in(1, |text, targets| {
            let ptx = (targets.iter()).filter_map(|kernel| {
                Some((opcode_lines(&edition.ptx(kernel)?), kernel.target?.ptx()))
            });
            for (instructions, archs) in gather(ptx.sorted_by_key(|(_, arch)| *arch).dedup()) {
                _ = write!(text, "\n## PTX for {}\n{instructions}", archs.iter().format(", "));
            }
            write_targets(text, targets, |it| Some(edition.sass(it)?.skeleton().to_string()));
        })
    }

    fn format_2(&self, edition: Edition, shown: &[Target]) -> String {
        self.snapshot_in(2, |text, targets| {
            _ = write!(text, "\n{}", census::table(targets, edition));
            write_targets(text, targets, |kernel| {
                kernel.target.filter(|target| shown.contains(target))?;
                Some(fold::repeats(&edition.sass(kernel)?.skeleton_with_barriers().to_string()))
            });
        })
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

fn opcode_lines(opcodes: &[&str]) -> String {
    let opcodes = if opcodes.is_empty() { &["(no synchronisation)"] } else { opcodes };
    opcodes.iter().map(|opcode| format!("    {opcode}\n")).collect()
}
