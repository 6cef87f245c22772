//! Checks that a saved listing is complete. A line that was lost or wrapped could be the very one that hangs.

use super::{Listing, ParseError, Section, is_cut_short, lines, section};
use crate::demangle;

/// The size of an instruction from Volta on. Before that it is 8 bytes, and every fourth slot holds scheduling
/// information and is not listed.
const INSTRUCTION_BYTES: u32 = 16;

impl Listing<'_> {
    /// Checks that no line of any function is missing or broken. [`parse`](Self::parse) checks only the ends of
    /// the listing.
    ///
    /// # Errors
    /// If one is. A listing that ends just where a function does cannot be told from a whole one.
    pub fn verify(&self) -> Result<(), ParseError> {
        let mut rest = self.text;
        for section in &self.sections {
            let (before, after) =
                rest.split_at(section.body.as_ptr().addr() - rest.as_ptr().addr());
            rest = &after[section.body.len()..];
            if has_code(before) {
                return Err(ParseError::Headless);
            }
            if !has_every_line(section) || is_cut_short(section.body) {
                return Err(ParseError::Incomplete(demangle(section.symbol)));
            }
            if !is_closed(section, rest) {
                return Err(ParseError::Truncated(demangle(section.symbol)));
            }
        }
        if has_code(rest) { Err(ParseError::Headless) } else { Ok(()) }
    }
}

/// Each instruction's address, with its whole line.
fn instructions(text: &str) -> impl Iterator<Item = (u32, &str)> {
    lines(text).filter_map(|(_, line)| Some((section::instruction_line(line)?.0, line)))
}

fn has_code(text: &str) -> bool {
    instructions(text).next().is_some()
}

fn has_every_line(section: &Section<'_>) -> bool {
    let is_wide = section.header.architecture >= Some(70);
    let step = if is_wide { INSTRUCTION_BYTES } else { INSTRUCTION_BYTES / 2 };
    let mut expected = (0..).step_by(step as usize).filter(|address| is_wide || address % 32 != 0);
    // A dual-issue pair on Maxwell ends with a brace, which may be on the next line.
    instructions(section.body)
        .all(|(address, line)| expected.next() == Some(address) && (line.contains(';') || !is_wide))
}

/// Whether a function's end marker is there. cuobjdump prints a row of dots after each function. nvdisasm ends
/// one with the label that its `.size` directive refers to.
fn is_closed(section: &Section<'_>, after: &str) -> bool {
    if section.body.trim_ascii_start().starts_with("Function") {
        // A listing that was written by hand has neither the header nor the dots.
        return !section.body.contains(".headerflags") || !after.trim_ascii().is_empty();
    }
    let sizes = lines(section.body).filter(|(_, line)| line.starts_with(".size"));
    let mut ends = sizes.filter_map(|(_, line)| line.split_once('(')?.1.split_once(" - "));
    ends.all(|(label, _)| section.body.contains(&format!("{label}:")))
}
