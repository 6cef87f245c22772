//! How the rules on barriers name warps, lanes, launches and made-up values.

use std::fmt;

use itertools::Itertools;

use crate::machine::{Arguments, Evidence, Input, Shape};

/// The made-up values that a finding lists.
const VALUES_SHOWN: usize = 6;

/// `warp 3`, `warps 0 and 1`, `warps 0 to 3 and 6`.
pub(crate) fn numbered(noun: &str, numbers: impl IntoIterator<Item = usize>) -> String {
    let numbers = numbers.into_iter().sorted().dedup().collect_vec();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).flat_map(|run| match run {
        [first, _, .., last] => vec![format!("{first} to {last}")],
        _ => run.iter().map(usize::to_string).collect(),
    });
    format!("{noun}{} {}", if numbers.len() == 1 { "" } else { "s" }, listed(&runs.collect_vec()))
}

/// `1 block`, `2 blocks`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What follows the arrivals of an mbarrier that lacks so many bytes.
pub(crate) fn owed(bytes: i32) -> String {
    match bytes {
        0 => String::new(),
        1.. => format!(" and is owed {bytes} bytes"),
        _ => format!(" and {} bytes more than it expects", bytes.unsigned_abs()),
    }
}

pub(crate) fn listed(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// A mask is clearer than a list of many scattered lanes.
pub(crate) fn lanes(mask: u32) -> String {
    if (mask & !(mask << 1)).count_ones() > 3 {
        return format!("lanes {mask:#010x}");
    }
    numbered("lane", (0..32).filter(|lane| mask >> lane & 1 == 1))
}

/// Warps that are numbered through the cluster.
pub(super) fn warps(shape: Shape, warps: &[usize]) -> String {
    let by_block = warps.iter().sorted().chunk_by(|&warp| warp / shape.warps());
    let blocks = by_block.into_iter().map(|(rank, own)| {
        let own = numbered("warp", own.map(|warp| warp % shape.warps()));
        if shape.blocks() == 1 { own } else { format!("{own} of block {rank}") }
    });
    listed(&blocks.collect_vec())
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides = |sides: [u32; 3]| {
            let used = sides.iter().rposition(|&side| side > 1).unwrap_or_default();
            sides[..=used].iter().join(",")
        };
        write!(f, "--block {}", sides(self.block))?;
        if self.blocks() > 1 {
            write!(f, " --cluster {}", sides(self.cluster))?;
        }
        Ok(())
    }
}

/// The values that a fault needs: `argument 3 is 0`.
pub(super) fn condition(arguments: &Arguments<'_>, evidence: &Evidence) -> Option<String> {
    let count = if evidence.decisive > 0 { evidence.decisive } else { evidence.values.len() };
    let values = values(arguments, &evidence.values[..count]);
    let is_guessed = evidence.shape.is_block_guessed || evidence.shape.is_cluster_guessed;
    values.or_else(|| is_guessed.then(|| format!("it is launched with {}", evidence.shape)))
}

/// The whole launch that shows a fault.
pub(super) fn launch(arguments: &Arguments<'_>, evidence: &Evidence) -> String {
    let Evidence { shape, .. } = *evidence;
    let guess = match (shape.is_block_guessed, shape.is_cluster_guessed) {
        (false, false) => "",
        (true, false) => " (a guess: give the real one with --block)",
        (false, true) => " (the cluster is a guess: give the real one with --cluster)",
        (true, true) => " (guesses: give the real ones with --block and --cluster)",
    };
    let values = values(arguments, &evidence.values).map(|values| format!(", where {values}"));
    format!("seen with {shape}{guess}{}", values.unwrap_or_default())
}

fn values(arguments: &Arguments<'_>, values: &[(Input, u32)]) -> Option<String> {
    let shown =
        values.iter().take(VALUES_SHOWN).map(|&(input, value)| stated(arguments, input, value));
    let rest = values.len().checked_sub(VALUES_SHOWN).filter(|&rest| rest > 0);
    let rest = rest.map(|rest| format!("{rest} more values are made up"));
    (!values.is_empty()).then(|| listed(&shown.chain(rest).collect_vec()))
}

fn stated(arguments: &Arguments<'_>, input: Input, value: u32) -> String {
    let axis = |axis: u8| ["x", "y", "z"][usize::from(axis)];
    let name = match input {
        Input::Pointer(offset) => {
            let state = match value {
                0 => "null",
                _ if value.is_multiple_of(16) => "not null",
                _ => "not aligned to 16 bytes",
            };
            return format!("{} is {state}", argument(arguments, offset));
        }
        Input::Argument(offset) => argument(arguments, offset),
        Input::Constant { bank, offset } => format!("the constant c[{bank:#x}][{offset:#x}]"),
        Input::Global(address) => match arguments.pointer_to(address) {
            Some((offset, distance)) => {
                format!(
                    "the word {distance} bytes past the pointer in {}",
                    argument(arguments, offset)
                )
            }
            None => "a word that it loads".to_owned(),
        },
        Input::Shared(offset) => format!("the word of shared memory at {offset:#x}"),
        Input::Cluster(along) => format!("the index along {} of its block or cluster", axis(along)),
        Input::LaterClusters(along) => {
            format!("the number of later blocks or clusters along {}", axis(along))
        }
        Input::TakenWork => "the number of other blocks whose work it takes".to_owned(),
        Input::Data(_) | Input::Unmodelled(_) => {
            return format!("a float that it computes is {}", f32::from_bits(value));
        }
    };
    format!("{name} is {}", value.cast_signed())
}

fn argument(arguments: &Arguments<'_>, offset: u32) -> String {
    let mut parameters = (1..).zip(&arguments.parameters);
    match parameters.find(|(_, it)| (it.offset..it.offset + it.size).contains(&offset)) {
        Some((position, it)) if it.offset == offset && it.size <= 8 => {
            format!("argument {position}")
        }
        Some((position, it)) => {
            format!("the word at byte {} of argument {position}", offset - it.offset)
        }
        None => format!("the word at byte {offset} of the arguments"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_listed_in_runs() {
        assert_eq!(numbered("warp", [3]), "warp 3");
        assert_eq!(numbered("warp", [1, 0]), "warps 0 and 1");
        assert_eq!(numbered("warp", [0, 1, 2, 3, 6, 8]), "warps 0 to 3, 6 and 8");
        assert_eq!([0xffff_fff0, 0x5555_5555].map(lanes), ["lanes 4 to 31", "lanes 0x55555555"]);
    }
}
