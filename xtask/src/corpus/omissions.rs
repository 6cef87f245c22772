//! What the checker says of a `clean` kernel once a barrier, a wait or a fence is left out of its listing.

use anyhow::{Context, Result};
use fs_err as fs;
use itertools::Itertools;
use warplock_sass::{Attributes, Listing, Options, Verdict};

use super::production::Drawn;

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
    /// The fences for the whole GPU.
    Fences,
}

impl Omission {
    const ALL: [Self; 6] = [
        Self::OneBarrier,
        Self::Barriers,
        Self::CopyWaits,
        Self::MmaWaits,
        Self::ProxyFences,
        Self::Fences,
    ];

    /// The listing without those instructions, if it has any.
    fn apply(self, listing: &str) -> Option<String> {
        let mut lines = listing.lines().map(str::to_owned).collect_vec();
        let mut chosen = lines.iter().positions(|line| self.picks(line)).collect_vec();
        if self == Self::OneBarrier {
            chosen = vec![*chosen.get(chosen.len() / 2)?];
        }
        for &index in &chosen {
            lines[index] = format!("{}*/ MOV RZ, RZ ;", lines[index].split_once("*/")?.0);
        }
        (!chosen.is_empty()).then(|| lines.join("\n"))
    }

    fn picks(self, line: &str) -> bool {
        match self {
            Self::OneBarrier | Self::Barriers => line.contains(" BAR.SYNC") && !line.contains(','),
            Self::CopyWaits => line.contains(" DEPBAR.LE SB0"),
            Self::MmaWaits => line.contains(" WARPGROUP.DEPBAR"),
            Self::ProxyFences => line.contains(" FENCE.VIEW.ASYNC"),
            Self::Fences => line.contains(" MEMBAR.") && !line.contains(".CTA"),
        }
    }
}

/// The verdict after each omission that the kernel has the instructions for.
pub(super) fn verdicts(drawn: &Drawn) -> Result<Vec<(Omission, Verdict)>> {
    let listing = fs::read_to_string(drawn.cubin.with_extension("sass"))?;
    let attributes = Attributes::of_cubin(&fs::read(&drawn.cubin)?);
    let mut options = Options::default();
    options.attributes = Some(&attributes);
    let broken = Omission::ALL.into_iter().filter_map(|kind| Some((kind, kind.apply(&listing)?)));
    let verdicts = broken.map(|(kind, text)| {
        let listing = Listing::parse(&text)?;
        let kernel = listing.kernels().find(|kernel| kernel.symbol() == drawn.symbol);
        let kernel = kernel.context("the listing lacks its kernel")?.read();
        Ok((kind, kernel.analyse(&options).verdict()))
    });
    verdicts.collect()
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
        assert_eq!(Omission::Fences.apply(&listing), None);
    }
}
