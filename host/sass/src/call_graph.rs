//! Which functions the calls of a linked cubin can reach, by name or through pointers.
//!
//! Its `.nv.callgraph` section is a list of pairs of words. A pair that starts with zero says what those after it are.

use std::collections::BTreeMap;

use object::{File, Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::limits;
use crate::pattern::is_callee;

/// A function and one that it calls by name.
const CALLS: u32 = -1_i32 as u32;
/// A function whose address is taken, and its prototype.
const ADDRESS_TAKEN: u32 = -2_i32 as u32;
/// A function, and the prototype of a call that it makes through a pointer.
const CALLS_THROUGH_POINTER: u32 = -3_i32 as u32;

type Prototype = Vec<u8>;

/// Functions are known by their symbols.
#[derive(Clone, Debug, Default)]
pub(crate) struct CallGraph {
    callees: FxHashMap<String, Vec<String>>,
    pointer_calls: FxHashMap<String, Vec<Prototype>>,
    /// Each with its size in bytes.
    address_taken: FxHashMap<Prototype, Vec<(String, u64)>>,
}

impl CallGraph {
    /// Code that has yet to be linked has none, as other units may add to it.
    pub(crate) fn of(file: &File<'_>) -> Option<Self> {
        let contents = |name| file.section_by_name(name)?.data().ok();
        let pairs = contents(".nv.callgraph").filter(|_| file.kind() != ObjectKind::Relocatable)?;
        let strings = contents(".strtab")?;
        let symbol = |index: u32| file.symbol_by_index(SymbolIndex(index as usize)).ok();
        let name = |index| Some(symbol(index)?.name().ok()?.to_owned());
        // What follows a bar is about registers.
        let prototype = |offset: u32| {
            Some(
                strings
                    .get(offset as usize..)?
                    .split(|byte| b"|\0".contains(byte))
                    .next()?
                    .to_vec(),
            )
        };

        let (mut graph, mut list) = (Self::default(), 0);
        for pair in pairs.as_chunks::<4>().0.as_chunks::<2>().0 {
            let [first, second] = pair.map(u32::from_le_bytes);
            match (first, list) {
                (0, _) => list = second,
                (_, CALLS) => graph.callees.entry(name(first)?).or_default().push(name(second)?),
                (_, ADDRESS_TAKEN) => {
                    let function = (name(first)?, symbol(first)?.size());
                    graph.address_taken.entry(prototype(second)?).or_default().push(function);
                }
                (_, CALLS_THROUGH_POINTER) => {
                    graph.pointer_calls.entry(name(first)?).or_default().push(prototype(second)?);
                }
                _ => {}
            }
        }
        Some(graph)
    }

    /// The functions that fit a call which `caller` makes through a pointer, and `pattern`, with their sizes.
    pub(crate) fn pointees(
        &self,
        caller: &str,
        pattern: Option<&str>,
    ) -> impl Iterator<Item = (&str, u64)> {
        let prototypes = self.pointer_calls.get(caller).into_iter().flatten();
        let fitting =
            prototypes.filter_map(|prototype| self.address_taken.get(prototype)).flatten();
        let chosen = fitting.filter(move |(symbol, _)| is_callee(symbol, pattern));
        chosen.map(|(symbol, bytes)| (symbol.as_str(), *bytes))
    }

    /// Those of a kernel and of all that it calls, or none if they are too large.
    pub(crate) fn all_pointees<'a>(&'a self, kernel: &str, pattern: Option<&str>) -> Vec<&'a str> {
        let found = self.reach(kernel, pattern, Depth::ThroughPointers);
        let is_small = fits(found.values().copied());
        found.into_keys().filter(|_| is_small).collect()
    }

    /// If they are too large, those that no other pointer leads up to, in parts that are not.
    pub(crate) fn parts(&self, kernel: &str, pattern: &str) -> Vec<Vec<String>> {
        let reach = |depth| self.reach(kernel, Some(pattern), depth);
        if fits(reach(Depth::ThroughPointers).into_values()) {
            return Vec::new();
        }
        let (mut parts, mut taken) = (Vec::<Vec<_>>::new(), 0_u64);
        for (symbol, bytes) in reach(Depth::UpToPointers) {
            match parts.last_mut().filter(|_| fits([taken, bytes])) {
                Some(part) => {
                    part.push(symbol.to_owned());
                    taken += bytes;
                }
                None => {
                    parts.push(vec![symbol.to_owned()]);
                    taken = bytes;
                }
            }
        }
        parts
    }

    /// The functions that pointers lead to from a kernel, with their sizes.
    fn reach(&self, kernel: &str, pattern: Option<&str>, depth: Depth) -> BTreeMap<&str, u64> {
        let (mut found, mut seen, mut pending) =
            (BTreeMap::new(), FxHashSet::default(), vec![kernel]);
        while let Some(caller) = pending.pop() {
            if seen.insert(caller) {
                pending.extend(self.callees.get(caller).into_iter().flatten().map(String::as_str));
                for (symbol, bytes) in self.pointees(caller, pattern) {
                    pending.extend((depth == Depth::ThroughPointers).then_some(symbol));
                    found.insert(symbol, bytes);
                }
            }
        }
        found
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    UpToPointers,
    ThroughPointers,
}

/// Whether functions of these sizes can be followed at once.
fn fits(sizes: impl IntoIterator<Item = u64>) -> bool {
    sizes.into_iter().fold(0, u64::saturating_add) <= limits::POINTEE_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `kernel` calls `helper`, whose pointer fits `small` and `large`.
    fn graph(large: u64) -> CallGraph {
        let fitting = vec![("small".into(), 1), ("large".into(), large)];
        CallGraph {
            callees: FxHashMap::from_iter([("kernel".into(), vec!["helper".into()])]),
            pointer_calls: FxHashMap::from_iter([("helper".into(), vec![b"#v".to_vec()])]),
            address_taken: FxHashMap::from_iter([
                (b"#v".to_vec(), fitting),
                (b"#i".to_vec(), vec![("unfit".into(), 1)]),
            ]),
        }
    }

    #[test]
    fn pointees_are_all_followed_or_none_is_unless_some_are_named() {
        let [within, past] = [limits::POINTEE_BYTES - 1, limits::POINTEE_BYTES].map(graph);
        assert_eq!(within.all_pointees("kernel", None), ["large", "small"]);
        assert_eq!(past.all_pointees("kernel", None), [""; 0]);
        assert_eq!(past.all_pointees("kernel", Some("sm*")), ["small"]);
    }

    #[test]
    fn named_pointees_come_in_parts_only_if_they_are_too_large() {
        let [within, past] = [limits::POINTEE_BYTES - 1, limits::POINTEE_BYTES].map(graph);
        assert!(within.parts("kernel", "*").is_empty() && past.parts("kernel", "sm*").is_empty());
        assert_eq!(past.parts("kernel", "*"), [["large"], ["small"]]);

        // What only a pointee points to is no choice of the kernel's.
        let mut nested = graph(1);
        nested.pointer_calls.insert("small".into(), vec![b"#i".to_vec()]);
        nested.address_taken.insert(b"#i".to_vec(), vec![("inner".into(), limits::POINTEE_BYTES)]);
        assert_eq!(nested.parts("kernel", "*"), [["large", "small"]]);
    }
}
