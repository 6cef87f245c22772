//! Whether the checker notices that a barrier, a wait, a fence or a release has been left out of a kernel's listing.

use anyhow::{Context, Result};
use fs_err as fs;
use itertools::Itertools;
use warplock_sass::{Attributes, Listing, Options};

use super::production::Drawn;

/// The lines from a release's fence to its write, and from the barrier before it to that fence.
const RELEASE_LINES: usize = 16;
const BARRIER_LINES: usize = 40;

/// Not every omission makes a race: a barrier may be redundant, or order only global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Omission {
    /// The middle one of the barriers for the whole block.
    OneBarrier,
    /// All of those.
    Barriers,
    /// The waits for `cp.async` and for bulk stores.
    CopyWaits,
    /// The waits for `wgmma`.
    MmaWaits,
    ProxyFences,
    /// The writes by which the blocks of a split-K or stream-K GEMM pass their turns on.
    Releases,
    ReleaseFences,
    /// The last barrier before each of those.
    ReleaseBarriers,
}

impl Omission {
    const IN_BLOCK: [Self; 5] =
        [Self::OneBarrier, Self::Barriers, Self::CopyWaits, Self::MmaWaits, Self::ProxyFences];
    const BETWEEN_BLOCKS: [Self; 3] = [Self::Releases, Self::ReleaseFences, Self::ReleaseBarriers];

    /// The listing without those instructions, if it has any.
    fn apply(self, listing: &str) -> Option<String> {
        let mut lines = listing.lines().map(str::to_owned).collect_vec();
        let chosen = self.positions(&lines);
        for &index in &chosen {
            lines[index] = format!("{}*/ MOV RZ, RZ ;", lines[index].split_once("*/")?.0);
        }
        (!chosen.is_empty()).then(|| lines.join("\n"))
    }

    fn positions(self, lines: &[String]) -> Vec<usize> {
        let all = |is_it: fn(&str) -> bool| lines.iter().positions(|it| is_it(it)).collect_vec();
        let barriers = || all(|it| it.contains(" BAR.SYNC") && !it.contains(','));
        let fences = || all(|it| it.contains(" MEMBAR.") && !it.contains(".CTA")).into_iter();
        let is_signal = |line: &String| line.contains(".STRONG") && !line.contains(" LD");
        let releases = fences().filter_map(|fence| {
            let mut next = lines[fence..].iter().take(RELEASE_LINES);
            Some((fence, fence + next.position(is_signal)?))
        });
        let barrier_before = |(fence, _)| {
            (0..fence).rev().take(BARRIER_LINES).find(|&it| lines[it].contains(" BAR.SYNC"))
        };
        match self {
            Self::OneBarrier => barriers().get(barriers().len() / 2).copied().into_iter().collect(),
            Self::Barriers => barriers(),
            Self::CopyWaits => all(|it| it.contains(" DEPBAR.LE SB0")),
            Self::MmaWaits => all(|it| it.contains(" WARPGROUP.DEPBAR")),
            Self::ProxyFences => all(|it| it.contains(" FENCE.VIEW.ASYNC")),
            Self::Releases => releases.map(|(_, write)| write).collect(),
            Self::ReleaseFences => fences().collect(),
            Self::ReleaseBarriers => releases.filter_map(barrier_before).collect(),
        }
    }
}

/// For each omission that a kernel has the instructions for, whether it brings a new finding. Those within a block are
/// made in `clean` kernels that write to shared memory, and the others in kernels that poll with an acquire.
pub(super) fn outcomes(drawn: &Drawn, is_clean: bool) -> Result<Vec<(Omission, bool)>> {
    let listing = fs::read_to_string(drawn.cubin.with_extension("sass"))?;
    let attributes = Attributes::of_cubin(&fs::read(&drawn.cubin)?);
    let mut options = Options::default();
    options.attributes = Some(&attributes);
    let findings = |text: &str| -> Result<Vec<_>> {
        let listing = Listing::parse(text)?;
        let kernel = listing.kernels().find(|kernel| kernel.symbol() == drawn.symbol);
        let analysis = kernel.context("the listing lacks its kernel")?.read().analyse(&options);
        Ok(analysis.findings().iter().map(|it| (it.rule(), it.address())).collect())
    };

    let polls = listing
        .lines()
        .tuple_windows()
        .any(|(load, next)| load.contains(" LDG.E.STRONG.GPU") && next.contains(" CCTL.IVALL"));
    let known = if polls && !is_clean { findings(&listing)? } else { Vec::new() };
    let shares = [" STS", " LDGSTS", " ATOMS"].iter().any(|it| listing.contains(it));
    let in_block = Omission::IN_BLOCK.into_iter().filter(|_| is_clean && shares);
    let kinds = in_block.chain(Omission::BETWEEN_BLOCKS.into_iter().filter(|_| polls));
    kinds
        .filter_map(|kind| Some((kind, kind.apply(&listing)?)))
        .map(|(kind, text)| Ok((kind, findings(&text)?.iter().any(|it| !known.contains(it)))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_barriers_for_the_whole_block_are_left_out() {
        let [whole, named] = ["/*0*/ BAR.SYNC.DEFER_BLOCKING 0x0 ;", "/*0*/ BAR.SYNC 0x1, 0x80 ;"];
        let (listing, gone) = ([whole, named, whole, whole].join("\n"), "/*0*/ MOV RZ, RZ ;");
        assert_eq!(Omission::Barriers.apply(&listing), Some([gone, named, gone, gone].join("\n")));
        assert_eq!(
            Omission::OneBarrier.apply(&listing),
            Some([whole, named, gone, whole].join("\n"))
        );
        assert_eq!(Omission::ReleaseFences.apply(&listing), None);
    }

    #[test]
    fn a_release_is_known_by_its_fence() {
        let code = [
            "BAR.SYNC 0x0",
            "BAR.SYNC 0x0",
            "MEMBAR.ALL.GPU",
            "REDG.E.ADD.STRONG.GPU",
            "STG.E.STRONG.GPU",
        ];
        let lines = code.map(|it| format!("/*0*/ {it} ;"));
        assert_eq!(Omission::BETWEEN_BLOCKS.map(|it| it.positions(&lines)), [[3], [2], [1]]);
    }
}
