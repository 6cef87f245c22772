//! How reports name warps, lanes and counts.

use itertools::Itertools;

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

pub(crate) fn listed(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// Puts the names that are known in place of `argument 1`, `argument 2` and so on.
pub(crate) fn with_parameter_names(text: &str, names: &[Option<String>]) -> String {
    const NOUN: &str = "argument ";
    let mut parts = text.split(NOUN);
    let start = parts.next().unwrap_or_default().to_owned();
    let named = parts.map(|part| {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
        let position = part[..part.len() - rest.len()].parse::<usize>().ok();
        match position.and_then(|it| names.get(it.checked_sub(1)?)?.as_ref()) {
            Some(name) => format!("`{name}`{rest}"),
            None => format!("{NOUN}{part}"),
        }
    });
    std::iter::once(start).chain(named).collect()
}

/// A mask is clearer than a list of many scattered lanes.
pub(crate) fn lanes(mask: u32) -> String {
    if (mask & !(mask << 1)).count_ones() > 3 {
        return format!("lanes {mask:#010x}");
    }
    numbered("lane", (0..32).filter(|lane| mask >> lane & 1 == 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_arguments_whose_names_are_known_are_named() {
        let text = "argument 1, argument 2, argument 12 and no argument at all";
        assert_eq!(
            with_parameter_names(text, &[Some("n".into()), None]),
            "`n`, argument 2, argument 12 and no argument at all"
        );
    }

    #[test]
    fn numbers_are_listed_in_runs() {
        assert_eq!(numbered("warp", [3]), "warp 3");
        assert_eq!(numbered("warp", [1, 0]), "warps 0 and 1");
        assert_eq!(numbered("warp", [0, 1, 2, 3, 6, 8]), "warps 0 to 3, 6 and 8");
        assert_eq!([0xffff_fff0, 0x5555_5555].map(lanes), ["lanes 4 to 31", "lanes 0x55555555"]);
    }
}
