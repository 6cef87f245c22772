//! The names of kernels and files, as people type and read them.

use std::borrow::Cow;

use itertools::Itertools;
use wildmatch::WildMatch;

/// Stands for what [`shortened`] left out.
const GAP: char = '…';

/// Whether `wanted` is one of the kernel's names, or a pattern that one matches. Spaces do not count.
pub(crate) fn is_called(symbol: &str, demangled: &str, wanted: &str) -> bool {
    let unwrapped = demangled.trim_start_matches("void ").replace("(anonymous namespace)::", "");
    let instance = without_parameters(&unwrapped);
    let path = instance.split(['<', '(']).next().unwrap_or_default();
    let own = path.rfind("::").map_or(0, |at| at + "::".len());
    let names = [symbol, demangled, &unwrapped, instance, path, &instance[own..], &path[own..]];

    let wanted = wanted.replace(' ', "");
    let pattern = is_pattern(&wanted).then(|| WildMatch::new(&wanted.replace(GAP, "*")));
    let mut names = names.into_iter().map(|name| name.replace(' ', ""));
    names.any(|name| name == wanted || pattern.as_ref().is_some_and(|it| it.matches(&name)))
}

/// A template's arguments may have parentheses too.
fn without_parameters(name: &str) -> &str {
    let mut depth = 0;
    let opening = name.rmatch_indices(['(', ')']).find(|&(_, bracket)| {
        depth += if bracket == ")" { 1 } else { -1 };
        depth == 0
    });
    opening.filter(|_| name.ends_with(')')).map_or(name, |(at, _)| &name[..at])
}

/// A `*` that follows a type in brackets is a pointer, so that `k(int*)` does not name `k(int, int)` too.
fn is_pattern(name: &str) -> bool {
    name.contains([GAP, '?'])
        || name.ends_with('*')
        || name.split(['<', '(']).next().is_some_and(|path| path.contains('*'))
        || ["<*", ",*"].iter().any(|start| name.contains(start))
}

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
    use super::*;

    fn answers(name: &str) -> bool {
        is_called("_Z1x", "void gpu::push<S<int, (bool)1> >(int*, gpu::List)", name)
    }

    #[test]
    fn a_kernel_answers_to_each_form_of_its_name_and_to_no_part_of_one() {
        let names =
            ["_Z1x", "gpu::push<S<int,(bool)1>>", "push<S<int, (bool)1>>", "gpu::push", "push"];
        assert!(names.into_iter().all(answers));
        assert!(!["", "gpu", "pus", "List", "void"].into_iter().any(answers));
    }

    #[test]
    fn a_star_is_a_wildcard_unless_it_is_a_pointer() {
        assert!(
            ["*", "pu*", "*::p?sh", "push<*>", "push<S<int, *>>", "*List*"]
                .into_iter()
                .all(answers)
        );
        assert!(
            !["*pop*", "push<T*", "gpu::push<S<int, (bool)1> >(int*)"].into_iter().any(answers)
        );
    }

    #[test]
    fn a_shortened_name_is_short_and_picks_its_kernel() {
        let name = format!("void k<{}>(int*)", "é, ".repeat(2000));
        assert!(shortened(&name).len() < 210 && is_called("_Z1k", &name, &shortened(&name)));
    }
}
