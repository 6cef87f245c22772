//! What an argument holds after a launch, as text and as JSON.

use std::iter;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{argument::Holds, collection::Item};

/// Text shows this many runs of equal values from a buffer. JSON has them all.
const RUNS_SHOWN: usize = 256;

/// `u32 [1, 2]`, or `Table<u32, u64> [7: 2, 9: 1]`.
pub(super) fn text(holds: &Holds, bytes: &[u8]) -> String {
    match holds {
        Holds::Elements(element) => format!("{} {}", element.name, list(element.runs(bytes))),
        Holds::Entries(written) => {
            let entries = written.entries(bytes).map(|items| items.iter().join(": "));
            format!("{written} {}", list(entries.dedup_with_count()))
        }
    }
}

/// An entry of a map is an array of its key and its value.
pub(super) fn json(position: usize, holds: &Holds, bytes: &[u8]) -> Value {
    let item = |Item { numbers, is_array }| {
        let mut numbers = numbers.into_iter().map(number);
        if is_array { numbers.collect() } else { numbers.next().unwrap_or_default() }
    };
    let (name, values): (_, Value) = match holds {
        Holds::Elements(element) => {
            let values =
                element.runs(bytes).flat_map(|(count, value)| iter::repeat_n(number(value), count));
            (element.name.into(), values.collect())
        }
        Holds::Entries(written) => {
            let entry = |items: Vec<_>| {
                items.into_iter().map(item).exactly_one().unwrap_or_else(Value::from_iter)
            };
            (written.to_string(), written.entries(bytes).map(entry).collect())
        }
    };
    json!({ "argument": position, "type": name, "values": values })
}

/// JSON has no NaN and no infinity, so those stay text.
fn number(value: String) -> Value {
    value.parse().map_or(Value::String(value), Value::Number)
}

/// `[1, 2, 0 × 30]`
fn list(mut runs: impl Iterator<Item = (usize, String)>) -> String {
    let show = |(count, value): (usize, String)| match count {
        ..=4 => vec![value; count].join(", "),
        _ => format!("{value} × {count}"),
    };
    let shown = runs.by_ref().take(RUNS_SHOWN).map(show).join(", ");
    match runs.map(|(count, _)| count).sum::<usize>() {
        0 => format!("[{shown}]"),
        rest => format!("[{shown}, and {rest} more, which --format json shows]"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::Typed;

    #[test]
    fn a_collection_shows_its_entries() {
        let bytes = bytemuck::cast_slice(&[7_u32, 2, 42]);
        for (argument, as_text, values) in [
            ("Set<u32>[9]", "Set<u32> [7, 2, 42]", json!([7, 2, 42])),
            ("Queue<[u32;3]>[9]", "Queue<[u32; 3]> [[7, 2, 42]]", json!([[7, 2, 42]])),
            ("Table<u32,[u32;2]>[9]", "Table<u32, [u32; 2]> [7: [2, 42]]", json!([[7, [2, 42]]])),
        ] {
            let holds = argument.parse::<Typed>().unwrap().holds;
            assert_eq!(text(&holds, bytes), as_text);
            assert_eq!(json(1, &holds, bytes)["values"], values);
        }
    }

    #[test]
    fn a_long_run_is_folded_and_a_long_list_is_cut() {
        assert_eq!(list([(2, "7".into()), (30, "0".into())].into_iter()), "[7, 7, 0 × 30]");
        assert!(list((0..300).map(|value| (1, value.to_string()))).contains(", 255, and 44 more"));
    }

    #[test]
    fn values_that_json_lacks_stay_text() {
        let values =
            ["18446744073709551615", "-0.5", "NaN", "inf"].map(|value| number(value.into()));
        assert_eq!(json!(values), json!([u64::MAX, -0.5, "NaN", "inf"]));
    }
}
