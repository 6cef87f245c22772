//! Reads text as people save it.

use std::{borrow::Cow, io, path::Path};

use fs_err as fs;
use itertools::Itertools;
use warplock_sass::has_instructions;

pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// A text file, in any encoding that has a byte order mark, or else UTF-8.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    Ok(decode(&fs::read(path)?).into_owned())
}

/// Saved output of nvdisasm or cuobjdump.
pub(crate) fn read_printout(path: &Path) -> io::Result<String> {
    read_text(path).map(tidy)
}

/// Drops what a terminal, a web page, a log or a reply added, and the table of `nvdisasm -plr`.
pub(super) fn tidy(mut text: String) -> String {
    if text.contains(['\x1b', '\u{a0}']) {
        text = anstream::adapter::strip_str(&text).to_string().replace('\u{a0}', " ");
    }
    if !has_instructions(&text) {
        text = Some(each_line(&text, without_margin))
            .filter(|it| has_instructions(it))
            .unwrap_or(text);
    }
    if text.contains("// +-") {
        text = each_line(&text, |line| {
            line.split("// |").flat_map(|it| it.split("// +")).next().unwrap_or(line)
        });
    }
    text
}

fn each_line(text: &str, keep: fn(&str) -> &str) -> String {
    text.lines().map(keep).join("\n")
}

/// The line after its marks of quotation, its date and its time.
fn without_margin(mut line: &str) -> &str {
    loop {
        line = line.trim_start_matches(['>', ' ', '\t']);
        let word = line.split([' ', '\t']).next().unwrap_or(line);
        let is_time = word.contains([':', '-'])
            && word.trim_start_matches('[').starts_with(|c: char| c.is_ascii_digit())
            && word.chars().all(|c| c.is_ascii_digit() || "[]TZ:.,+-".contains(c));
        if !is_time {
            return line;
        }
        line = &line[word.len()..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_margin_goes_and_the_code_stays() {
        for margin in
            ["> ", ">> ", "2026-01-02T03:04:05.6789Z ", "[2026-01-02 03:04:05] > ", "[12:00:01]\t"]
        {
            let text =
                format!("{margin}.L_x_0:\n{margin}  /*0000*/ BRA 0x0 ; // +--+\n{margin}.....");
            assert_eq!(tidy(text), ".L_x_0:\n/*0000*/ BRA 0x0 ; \n.....", "{margin}");
        }
    }
}
