//! The text that people review in a snapshot.

use std::fmt::Write;

use itertools::Itertools;

use crate::{KernelReview, Review, review::gather};

/// The version of the layout below. Stored snapshots rely on it.
const FORMAT: u32 = 1;

impl Review {
    /// For each kernel, its PTX synchronisation instructions and, per target, the verdict and the SASS
    /// skeleton. Targets that agree are merged, and no address, register, path or hash appears.
    ///
    /// The first line names the format and the tools: snapshots that differ there are not comparable.
    pub fn snapshot(&self) -> String {
        let mut text = format!("warplock snapshot {FORMAT}: {}\n", self.tools);
        for targets in self.by_kernel() {
            _ = writeln!(text, "\n# {}", targets[0].name);
            let ptx = targets
                .iter()
                .filter_map(|kernel| Some((ptx_synchronisation(kernel)?, kernel.target?.ptx())));
            for (instructions, archs) in gather(ptx.sorted_by_key(|(_, arch)| *arch).dedup()) {
                _ = write!(text, "\n## PTX for {}\n{instructions}", archs.iter().format(", "));
            }
            let skeleton =
                |kernel: &KernelReview| kernel.sass().map(|sass| sass.skeleton().to_string());
            for ((outcome, skeleton), kernels) in
                gather(targets.iter().map(|kernel| ((kernel.outcome(), skeleton(kernel)), kernel)))
            {
                let names = kernels.iter().map(|kernel| kernel.target_name()).join(", ");
                _ = write!(text, "\n## {names}\n{outcome}\n{}", skeleton.unwrap_or_default());
            }
        }
        for (reason, targets) in
            gather(self.unsupported.iter().map(|(target, reason)| (reason, target)))
        {
            _ = write!(text, "\n## {}\nunsupported ({reason})\n", targets.iter().format(", "));
        }
        text
    }
}

fn ptx_synchronisation(kernel: &KernelReview) -> Option<String> {
    let opcodes = kernel.module.as_ref()?.summary.synchronisation(&kernel.symbol);
    let opcodes = if opcodes.is_empty() { vec!["(no synchronisation)"] } else { opcodes };
    Some(opcodes.iter().map(|opcode| format!("    {opcode}\n")).collect())
}
