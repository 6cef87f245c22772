//! The text of PTX. What is not understood is skipped: ptxas is the judge of validity.

mod function;
mod module;
mod shared;

use std::{borrow::Cow, collections::HashMap};

pub use function::{Function, Statement, functions, names};
pub use module::modules;
pub use shared::{Scope, SharedVariable};

/// Each line without its comments and its line end. What is left keeps its columns.
pub fn lines(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    text.lines().scan(false, |is_in_comment, line| Some(code(line, is_in_comment)))
}

fn code<'a>(line: &'a str, is_in_comment: &mut bool) -> Cow<'a, str> {
    let mut code = Cow::Borrowed("");
    loop {
        if *is_in_comment {
            let Some((comment, _)) = line[code.len()..].split_once("*/") else { return code };
            code += Cow::from(" ".repeat(comment.len() + "*/".len()));
        }
        let rest = &line[code.len()..];
        let (kept, comment) = rest.split_at(comment_start(rest).unwrap_or(rest.len()));
        code += kept;
        *is_in_comment = comment.starts_with("/*");
        if !*is_in_comment {
            return code;
        }
        code += "  ";
    }
}

fn comment_start(text: &str) -> Option<usize> {
    let (bytes, mut is_quoted) = (text.as_bytes(), false);
    memchr::memchr2_iter(b'"', b'/', bytes).find(|&at| {
        is_quoted ^= bytes[at] == b'"';
        !is_quoted && matches!(bytes[at..], [b'/', b'/' | b'*', ..])
    })
}

/// What follows `name` on a line of code that starts with it.
pub fn directive<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let operands = line.trim_ascii_start().strip_prefix(name)?;
    operands.starts_with([' ', '\t']).then(|| operands.trim_ascii())
}

/// Whether `text` starts as PTX must, with its version.
pub fn is_module(text: &str) -> bool {
    lines(text).find(|line| !line.trim().is_empty()).is_some_and(|it| version_on(&it).is_some())
}

/// The module's version, in tenths: 78 is 7.8.
pub fn version(text: &str) -> Option<u32> {
    lines(text).find_map(|line| version_on(&line))
}

fn version_on(line: &str) -> Option<u32> {
    directive(line, ".version")?.split_ascii_whitespace().next()?.replace('.', "").parse().ok()
}

/// The module with another version, in tenths.
pub fn with_version(text: &str, version: u32) -> String {
    let Some((offset, line)) = lines_at(text).find(|(_, line)| version_on(line).is_some()) else {
        return text.to_owned();
    };
    let old = line.split_ascii_whitespace().nth(1).unwrap_or_default();
    let (before, after) = text.split_at(offset + line.find(old).unwrap_or_default());
    format!("{before}{}.{}{}", version / 10, version % 10, &after[old.len()..])
}

/// Each line of code, with the offset at which it starts.
fn lines_at(text: &str) -> impl Iterator<Item = (usize, Cow<'_, str>)> {
    text.lines().map(|line| line.as_ptr().addr() - text.as_ptr().addr()).zip(lines(text))
}

/// The words of its `.target`, such as `sm_52` and `debug`.
pub fn target(text: &str) -> Vec<String> {
    let words = |line: Cow<'_, str>| {
        Some(names(line.split_once(".target")?.1).map(str::to_owned).collect())
    };
    lines(text).find_map(words).unwrap_or_default()
}

/// The paths of its line table, by their numbers.
pub fn files(text: &str) -> HashMap<u32, String> {
    let entry = |line: Cow<'_, str>| {
        let (number, rest) = directive(&line, ".file")?.split_once('"')?;
        Some((number.trim().parse().ok()?, rest.split('"').next()?.to_owned()))
    };
    lines(text).filter_map(entry).collect()
}

/// A `.loc`: where the statements after it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// A key of [`files`].
    pub file: u32,
    /// From 1, or 0 for code that belongs to no line.
    pub line: u32,
    /// From 1, or 0 for the whole line.
    pub column: u32,
}

impl Location {
    /// The one on a line of code.
    pub fn on(line: &str) -> Option<Self> {
        Self::parse(directive(line, ".loc")?)
    }

    /// The call that the one on a line of code was inlined at.
    pub fn call_on(line: &str) -> Option<Self> {
        Self::parse(directive(line, ".loc")?.split_once("inlined_at")?.1)
    }

    fn parse(operands: &str) -> Option<Self> {
        let words = operands.split([' ', '\t', ',']).filter(|it| !it.is_empty());
        let mut numbers = words.map_while(|word| word.parse().ok());
        Some(Self { file: numbers.next()?, line: numbers.next()?, column: numbers.next()? })
    }
}

/// These end with their line and not a semicolon, and may hold any text.
fn is_line_table(line: &str) -> bool {
    [".loc", ".file"].iter().any(|name| directive(line, name).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_columns_and_strings_stay() {
        let text = "a /* é */ b // c\r\n/*/ d\n e */ f\n.file 1 \"g//h/*\" // \"i";
        let expected = ["a          b ", "  ", "      f", ".file 1 \"g//h/*\" "];
        assert_eq!(lines(text).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_header_is_read_past_comments() {
        let text = "// .version 1.0\n/* .target sm_90 */\n.version 8.7\n.target sm_52, debug\n";
        assert!(is_module(text) && !is_module(&format!("char *p = R\"(\n{text}")));
        assert_eq!((version(text), target(text)), (Some(87), vec!["sm_52".into(), "debug".into()]));
        assert_eq!(with_version(text, 100), text.replace("8.7", "10.0"));
    }
}
