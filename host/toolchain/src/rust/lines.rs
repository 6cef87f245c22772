//! Points a module's line table at the user's own code.
//!
//! LLVM gives an inlined instruction the line of the innermost function, which for an atomic or a fence is
//! a one-line wrapper in a library. The calls that lead there appear only in a comment:
//!
//! ```text
//! .loc 3 41 9 // warplock-device/ptx/atom.rs:41:9 @[ own/spin.rs:12:11 ]
//! ```
//!
//! So each `.loc` is rewritten to the innermost of those places that is the user's. The comment stays.

use std::{fmt::Write, path::Path};

use itertools::Itertools;

use crate::diagnostic::Place;

/// What the user's folder is called in debug information, to tell its files from a library's.
const MARK: &str = "own";

/// The flag that has rustc mark the files in `folder`.
pub(super) fn mark_as_users(folder: &Path) -> String {
    format!("--remap-path-prefix={}={MARK}", folder.display())
}

pub(super) fn attribute_to_user(assembly: &str) -> String {
    let mut files = Vec::new();
    let mut text = String::with_capacity(assembly.len());
    for line in assembly.lines().filter(|line| !line.starts_with("\t.file\t")) {
        let Some(location) = line.strip_prefix("\t.loc\t") else {
            text.extend([&ascii(line), "\n"]);
            continue;
        };
        let calls = location.split_once("// ").map_or("", |(_, calls)| calls);
        // Without a place of the user's, an instruction keeps the line of the one before it.
        if let Some((file, row, column)) = calls.split(" @[ ").find_map(users_place) {
            let index = files.iter().position(|known| *known == file).unwrap_or_else(|| {
                files.push(file);
                files.len() - 1
            });
            _ = writeln!(text, "\t.loc\t{} {row} {column} // {}", index + 1, ascii(calls));
        } else {
            _ = writeln!(text, "\t// .loc // {}", ascii(calls));
        }
    }
    for (index, file) in (1..).zip(files) {
        _ = writeln!(text, "\t.file\t{index} \"{}\"", ascii(&file.replace(['"', '\\'], "_")));
    }
    text
}

/// The innermost place of the user's in a chain of calls that ends `text`.
pub(super) fn place_in(text: &str, source_folder: &Path) -> Option<Place> {
    let calls = &text[text.find(&format!("{MARK}/"))?..];
    let (file, line, column) = calls.split(" @[ ").find_map(users_place)?;
    let (line, column) = (line.parse().ok()?, column.parse().ok()?);
    Some(Place { file: source_folder.join(file), line, column, length: None })
}

fn users_place(call: &str) -> Option<(&str, &str, &str)> {
    let place = call.strip_prefix(MARK)?.strip_prefix('/')?.trim_end_matches([' ', ']']);
    let (column, row, file) = place.rsplitn(3, ':').collect_tuple()?;
    (row != "0").then_some((file, row, column))
}

/// ptxas refuses any other byte, even in a comment.
fn ascii(text: &str) -> String {
    text.bytes().fold(String::new(), |mut ascii, byte| {
        _ = if byte.is_ascii() {
            ascii.write_char(byte.into())
        } else {
            write!(ascii, "\\{byte:03o}")
        };
        ascii
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_becomes_the_innermost_of_the_users() {
        let assembly = "\t.loc\t2 9 1 // src/cell.rs:9:1 @[ own/a.rs:7:3 @[ src/ops.rs:1:1 @[ own/a.rs:20:5 ] ] ]\n\
                        \tmembar.gl;\n\
                        \t.loc\t2 0 1 // src/cell.rs:0:1\n\
                        \t.file\t2 \"/sysroot/src/cell.rs\"\n";
        let text = attribute_to_user(assembly);
        let code: Vec<_> = text.lines().map(|line| line.split(" //").next().unwrap()).collect();
        assert_eq!(code, ["\t.loc\t1 7 3", "\tmembar.gl;", "\t// .loc", "\t.file\t1 \"a.rs\""]);
    }

    #[test]
    fn the_result_is_ascii() {
        assert!(attribute_to_user("\t.loc\t1 1 1 // own/zäh.rs:1:1\n\tnop; // é\n").is_ascii());
    }
}
