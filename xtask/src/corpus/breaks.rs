//! Edits to a working pipeline's listing that leave it nothing to do but hang.

use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Break {
    /// No thread arrives at an mbarrier while telling it how many bytes to expect.
    ProducerArrivals,
    /// No thread makes any other arrival.
    OtherArrivals,
    /// Every named barrier waits for one warp more than a block can have.
    Counts,
    /// Every wait is for an even phase, even a producer's first, which should pass at once.
    Parities,
}

impl Break {
    pub(super) const ALL: [Self; 4] =
        [Self::ProducerArrivals, Self::OtherArrivals, Self::Counts, Self::Parities];

    /// The broken listing, unless it has nothing of the kind to break.
    pub(super) fn apply(self, listing: &str) -> Option<String> {
        let broken = listing
            .lines()
            .map(|line| self.edit(line).unwrap_or_else(|| line.to_owned()))
            .collect_vec();
        (!listing.lines().eq(&broken)).then(|| broken.join("\n"))
    }

    fn edit(self, line: &str) -> Option<String> {
        let (address, code) = line.split_once("*/")?;
        let opcode = code.split_whitespace().find(|word| !word.starts_with('@'))?;
        let with_last_operand =
            |operand| Some(format!("{}, {operand} ;", line.rsplit_once(',')?.0));
        let arrives = opcode.starts_with("SYNCS.ARRIVE") && !opcode.contains(".A0T");
        let expects_bytes = !opcode.ends_with("T0");
        match self {
            Self::ProducerArrivals if arrives && expects_bytes => {
                Some(format!("{address}*/ NOP ;"))
            }
            Self::OtherArrivals if arrives && !expects_bytes => Some(format!("{address}*/ NOP ;")),
            Self::Counts if opcode.starts_with("BAR.SYNC") && code.contains(", 0x") => {
                with_last_operand("0x420")
            }
            Self::Parities if opcode.starts_with("SYNCS.PHASECHK") => with_last_operand("RZ"),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_break_edits_its_own_instructions() {
        let lines = [
            "/*0010*/ @P0 SYNCS.ARRIVE.TRANS64 RZ, [UR4], R2 ;",
            "/*0020*/ SYNCS.ARRIVE.TRANS64.RED.A1T0 RZ, [R2], RZ ;",
            "/*0030*/ BAR.SYNC.DEFER_BLOCKING 0x1, 0x80 ;",
            "/*0040*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R3 ;",
            "/*0050*/ BAR.SYNC.DEFER_BLOCKING 0x0 ;",
        ];
        let edited = [
            "/*0010*/ NOP ;",
            "/*0020*/ NOP ;",
            "/*0030*/ BAR.SYNC.DEFER_BLOCKING 0x1, 0x420 ;",
            "/*0040*/ SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], RZ ;",
        ];
        for (index, kind) in Break::ALL.into_iter().enumerate() {
            let mut expected = lines;
            expected[index] = edited[index];
            assert_eq!(kind.apply(&lines.join("\n")), Some(expected.join("\n")));
            assert_eq!(kind.apply(lines[4]), None);
        }
    }
}
