//! Whether operations on one word can be put in one order.

use std::collections::{BTreeMap, btree_map::Entry};

/// Each operation is an edge, from the value that it returned to the one that it must then have left.
/// An order is a path from `first` to `last` that takes every edge once. By Euler, there is one if
/// each value is entered as often as it is left, and all can be reached.
pub(super) fn find_fault(first: u128, edges: &[(u128, u128)], last: u128) -> Option<String> {
    let mut surplus = BTreeMap::<u128, i64>::new();
    let mut successors = BTreeMap::<u128, Vec<u128>>::new();
    for &(from, to) in edges.iter().chain([&(last, first)]) {
        *surplus.entry(from).or_default() += 1;
        *surplus.entry(to).or_default() -= 1;
        successors.entry(from).or_default().push(to);
    }
    if let Some((value, count)) = surplus.iter().find(|&(_, &count)| count > 0) {
        return Some(format!("{value:#x} was seen {count} more time(s) than it was stored"));
    }
    let mut reached = vec![first];
    while let Some(value) = reached.pop() {
        if let Entry::Occupied(next) = successors.entry(value) {
            reached.extend(next.remove());
        }
    }
    successors.keys().next().map(|value| format!("nothing leads to {value:#x}"))
}

#[test]
fn only_a_whole_path_is_an_order() {
    assert_eq!(find_fault(0, &[(1, 2), (1, 1), (0, 1)], 2), None);
    assert_eq!(find_fault(5, &[], 5), None);
    // The right total from wrong old values, a lost update, a cycle apart, and a disturbed neighbour.
    assert!(find_fault(0, &[(0, 1), (0, 1)], 2).is_some());
    assert!(find_fault(0, &[(0, 1), (1, 2)], 1).is_some());
    assert!(find_fault(0, &[(0, 1), (7, 8), (8, 7)], 1).is_some());
    assert!(find_fault(5, &[], 6).is_some());
}
