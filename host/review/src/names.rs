//! The names of kernels and files, as people type and read them.

use std::borrow::Cow;

use itertools::Itertools;
use warplock_sass::GAP;

/// A name or a line without its middle, if it is too long to read. As a kernel's name, it still picks that kernel.
pub fn shortened(text: &str) -> Cow<'_, str> {
    const START: usize = 130;
    const END: usize = 70;
    if text.len() <= START + END {
        return text.into();
    }
    let (start, end) = (text.floor_char_boundary(START), text.ceil_char_boundary(text.len() - END));
    format!("{}{GAP}{}", &text[..start], &text[end..]).into()
}

/// The first few of a list. A library has thousands of kernels, and a message is to stay one line.
pub fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 20;
    let mut names = names.into_iter();
    let shown =
        names.by_ref().take(SHOWN).map(|it| shortened(&it.to_string()).into_owned()).join(", ");
    match names.count() {
        0 => shown,
        hidden => format!("{shown} and {hidden} more"),
    }
}

/// `text` without the characters that drive a terminal or turn the order of a line. Line ends and tabs stay.
pub fn printable(text: impl std::fmt::Display) -> String {
    let is_harmful = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.to_string().replace("\r\n", "\n").replace(is_harmful, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use warplock_sass::is_called;

    use super::*;

    #[test]
    fn a_shortened_name_is_short_and_picks_its_kernel() {
        let name = format!("void k<{}>(int*)", "é, ".repeat(2000));
        assert!(shortened(&name).len() < 210 && is_called("_Z1k", &name, &shortened(&name)));
    }
}
