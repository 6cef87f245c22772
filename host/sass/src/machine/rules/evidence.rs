//! How a finding names the warps, the launch and the inputs of the run that showed it.

use std::fmt;

use itertools::Itertools;

use crate::machine::{Arguments, Evidence, Input, Schedule, Shape};
use crate::wording::{listed, numbered};

/// Warps that are numbered through the cluster.
pub(super) fn warps(shape: Shape, warps: &[usize]) -> String {
    let by_block = warps.iter().sorted().chunk_by(|&warp| warp / shape.warps());
    let blocks = by_block.into_iter().map(|(rank, own)| {
        let own = numbered("warp", own.map(|warp| warp % shape.warps()));
        if shape.blocks() == 1 { own } else { format!("{own} of block {rank}") }
    });
    listed(&blocks.collect_vec())
}

/// A thread by its place in its block, counted along x first.
pub(super) fn thread(shape: Shape, warp: usize, lane: u32) -> String {
    let own = format!("thread {}", warp % shape.warps() * 32 + lane as usize);
    if shape.blocks() == 1 { own } else { format!("{own} of block {}", warp / shape.warps()) }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides = |sides: [u32; 3]| {
            let used = sides.iter().rposition(|&side| side > 1).unwrap_or_default();
            sides[..=used].iter().join(",")
        };
        write!(f, "--block {}", sides(self.block))?;
        if self.cluster_size() > 1 {
            write!(f, " --cluster {}", sides(self.cluster))?;
        }
        if let Some(clusters) = self.grid.filter(|_| !self.is_grid_partial) {
            write!(
                f,
                " --grid {}",
                sides([0, 1, 2].map(|axis| clusters[axis] * self.cluster[axis]))
            )?;
        }
        Ok(())
    }
}

/// The values that a fault needs: `argument 3 is 0`.
pub(super) fn condition(arguments: &Arguments<'_>, evidence: &Evidence) -> Option<String> {
    let decisive = evidence.decisive_values().iter().map(|&it| stated(arguments, it)).collect_vec();
    let values =
        if decisive.is_empty() { values(arguments, evidence) } else { Some(listed(&decisive)) };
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
    let values = values(arguments, evidence).map(|values| format!(", where {values}"));
    let order = match evidence.schedule {
        Schedule::Even => "",
        Schedule::FirstAhead => ", with the first blocks far ahead",
        Schedule::LastAhead => ", with the last blocks far ahead",
    };
    format!("seen with {shape}{guess}{order}{}", values.unwrap_or_default())
}

/// The values that decide a fault, and the other numbers among the arguments, which it takes to repeat the run.
fn values(arguments: &Arguments<'_>, evidence: &Evidence) -> Option<String> {
    let others = &evidence.values[evidence.decisive..];
    let is_number = |&&(input, value): &&(Input, u32)| match input {
        // The high word of a small number goes without saying.
        Input::Argument(offset) => {
            arguments.parameter_at(offset).is_some()
                && !arguments.is_field(input)
                && (value != 0 || !arguments.high_words.contains(&offset))
        }
        _ => false,
    };
    let singly = evidence.decisive_values().iter().chain(others.iter().filter(is_number));
    let mut clauses = singly.map(|&it| stated(arguments, it)).collect_vec();
    if evidence.decisive == 0 {
        clauses.extend(in_bulk(arguments, others));
    }
    (!clauses.is_empty()).then(|| listed(&clauses))
}

/// Fields and data, where no one of them decides the fault. A search starts with the same value in all of them.
fn in_bulk(arguments: &Arguments<'_>, values: &[(Input, u32)]) -> Vec<String> {
    let whole = |input| match input {
        Input::Argument(offset) => match arguments.parameter_at(offset) {
            Some((position, _)) => {
                arguments.is_field(input).then(|| format!("argument {position}"))
            }
            None => Some("the arguments".to_owned()),
        },
        Input::Constant { .. } => Some("constant memory".to_owned()),
        Input::Global(_) | Input::HighWord(_) => Some("global memory".to_owned()),
        Input::Shared(_) => Some("shared memory".to_owned()),
        _ => None,
    };
    let words = values.iter().filter_map(|&(input, value)| Some((whole(input)?, (input, value))));
    let clause = |(whole, words): (String, Vec<(Input, u32)>)| {
        let distinct =
            words.iter().map(|(_, value)| value.cast_signed()).sorted().dedup().collect_vec();
        match (&words[..], &distinct[..]) {
            (&[only], _) => stated(arguments, only),
            (_, [least, _, .., most]) => {
                format!("the words of {whole} that it tests are from {least} to {most}")
            }
            _ => format!("the words of {whole} that it tests are {}", distinct.iter().join(" or ")),
        }
    };
    words.into_group_map().into_iter().sorted().map(clause).collect()
}

fn stated(arguments: &Arguments<'_>, (input, value): (Input, u32)) -> String {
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
        Input::LoadedPointer(_) => {
            return format!(
                "a pointer that it loads is {}",
                if value == 0 { "null" } else { "not null" }
            );
        }
        Input::Global(address) | Input::HighWord(address) => global_word(arguments, address),
        Input::Shared(offset) => format!("the word of shared memory at {offset:#x}"),
        Input::Cluster(along) => format!("the index along {} of its block or cluster", axis(along)),
        Input::LaterClusters(along) => {
            format!("the number of later blocks or clusters along {}", axis(along))
        }
        Input::StoredTile(offset) => format!("the size of the tile at {offset:#x}"),
        Input::TakenWork => "the number of other blocks whose work it takes".to_owned(),
        Input::Data(_) | Input::Unmodelled(_) => {
            return format!("a float that it computes is {}", f32::from_bits(value));
        }
    };
    format!("{name} is {}", value.cast_signed())
}

pub(super) fn global_word(arguments: &Arguments<'_>, address: u32) -> String {
    match arguments.pointer_to(address) {
        Some((offset, distance)) => {
            format!("the word {distance} bytes past the pointer in {}", argument(arguments, offset))
        }
        None => "a word of global memory".to_owned(),
    }
}

fn argument(arguments: &Arguments<'_>, offset: u32) -> String {
    match arguments.parameter_at(offset) {
        Some((position, it)) if it.offset == offset && it.size <= 8 => {
            format!("argument {position}")
        }
        Some((position, it)) => {
            format!("the word at byte {} of argument {position}", offset - it.offset)
        }
        None => format!("the word at byte {offset} of the arguments"),
    }
}
