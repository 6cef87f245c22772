//! Where things lie in the machine's global memory, whose addresses have 32 bits.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use warplock_formats::value::{Leaf, Pointer};

use crate::Launch;
use crate::hash::scramble;

/// Made-up pointers are this far apart, and the allocations that were given lie above them all.
pub(super) const POINTER_SPACING: u32 = 1 << 20;
/// Where a kernel finds its arguments through a generic pointer, as it does a tensor map among them.
pub(super) const ARGUMENTS_ADDRESS: u32 = 0x0800_0000;
const FIRST_POINTER: u32 = 0x2000_0000;
const FIRST_LOADED_POINTER: u32 = 0x6000_0000;
const FIRST_ALLOCATION: u32 = 0x8000_0000;
/// An address keeps its place within a page of this size, and so its alignment.
const PAGE: u64 = 4096;

/// Where a symbol lies that an instruction names. `hash` is that of the operand.
pub(super) fn symbol_address(hash: u32) -> u32 {
    0x1000_0000 | hash & 0x0fff_ff00
}

pub(super) fn pointer_address(offset: u32) -> u32 {
    FIRST_POINTER + offset / 8 % 1024 * POINTER_SPACING
}

/// Where the pointer leads that is stored at an address.
pub(super) fn loaded_pointer_address(stored_at: u32) -> u32 {
    FIRST_LOADED_POINTER + scramble(stored_at) % 512 * POINTER_SPACING
}

/// The allocations of a launch.
///
/// They may be far larger than this memory. So the places that pointers lead to keep their distances only up to a limit,
/// and a longer stretch between two is shortened.
#[derive(Debug, Default)]
pub(super) struct Allocations<'a> {
    /// By allocation and offset.
    addresses: BTreeMap<(&'a str, u64), u32>,
    /// By their addresses: the lengths of the ranges that are known, and their bytes before any zeros.
    contents: BTreeMap<u32, (u64, Vec<u8>)>,
}

impl<'a> Allocations<'a> {
    pub(super) fn of(launch: &'a Launch) -> Self {
        let filled = || {
            launch.allocations.iter().flat_map(|(name, allocation)| {
                allocation.contents.iter().map(|(&offset, value)| ((name.as_str(), offset), value))
            })
        };
        let targets = launch.pointers().map(|it| (it.to.as_str(), it.offset));
        let places: BTreeSet<_> = targets.chain(filled().map(|(place, _)| place)).collect();
        // An odd number of pages, so that elements a power of two apart in two buffers do not meet.
        let longest = ((u64::from(FIRST_ALLOCATION) / PAGE / (places.len() as u64 + 1))
            .saturating_sub(4)
            | 1)
            * PAGE;

        let (mut allocations, mut address) = (Self::default(), u64::from(FIRST_ALLOCATION));
        for (name, places) in &places.into_iter().chunk_by(|&(name, _)| name) {
            let size = launch.allocations.get(name).map_or(0, |it| it.bytes);
            let mut last = 0;
            for (_, offset) in places {
                let distance = offset - std::mem::replace(&mut last, offset);
                address +=
                    if allocations.addresses.last_key_value().is_some_and(|it| it.0.0 == name) {
                        distance.min(longest + distance % PAGE)
                    } else {
                        distance % PAGE
                    };
                allocations.addresses.insert((name, offset), address as u32);
            }
            let rest = size.saturating_sub(last).saturating_add(POINTER_SPACING.into());
            address = (address + rest.min(longest)).next_multiple_of(PAGE);
        }
        for (place, value) in filled() {
            let start = allocations.addresses[&place];
            for (at, leaf) in value.layout().leaves {
                let (length, bytes) = match leaf {
                    Leaf::Bytes(bytes) if bytes.iter().all(|&byte| byte == 0) => {
                        (bytes.len() as u64, Vec::new())
                    }
                    Leaf::Bytes(bytes) => (bytes.len() as u64, bytes),
                    Leaf::Zeros(length) => (length.into(), Vec::new()),
                    Leaf::Pointer(pointer) => {
                        (8, allocations.address(pointer).to_le_bytes().into())
                    }
                    Leaf::Unknown(_) | Leaf::Box(_) => continue,
                };
                allocations.fill(start.wrapping_add(at as u32), length, bytes);
            }
        }
        allocations
    }

    /// Has so many bytes at an address be these, and then zeros.
    pub(super) fn fill(&mut self, address: u32, length: u64, bytes: Vec<u8>) {
        self.contents.extend((length > 0).then_some((address, (length, bytes))));
    }

    /// That of one of the launch's pointers.
    pub(super) fn address(&self, pointer: &Pointer) -> u32 {
        self.addresses[&(pointer.to.as_str(), pointer.offset)]
    }

    pub(super) fn is_in_table(&self, address: u32) -> bool {
        let range = self.contents.range(..=address).next_back();
        range.is_some_and(|(&start, (_, bytes))| ((address - start) as usize) < bytes.len())
    }

    /// The word at an address, if its first byte is known.
    pub(super) fn word(&self, address: u32) -> Option<u32> {
        let byte = |at: u32| {
            let (&start, (length, bytes)) = self.contents.range(..=at).next_back()?;
            (u64::from(at - start) < *length)
                .then(|| bytes.get((at - start) as usize).copied().unwrap_or(0))
        };
        byte(address)?;
        Some(u32::from_le_bytes([0, 1, 2, 3].map(|it| byte(address.wrapping_add(it)).unwrap_or(0))))
    }
}

#[cfg(test)]
mod tests {
    use warplock_formats::launch::Allocation;
    use warplock_formats::value::Value;

    use super::*;

    #[test]
    fn pointers_keep_their_distance_and_alignment_in_an_allocation_of_any_size() {
        let pointers = [("huge", 8), ("huge", 520), ("huge", (64 << 30) + 4), ("small", 0)]
            .map(|(to, offset)| Pointer { to: to.into(), offset, len: None });
        let contents = [((64 << 30) + 4, Value::U16(vec![1, 2, 3].into()))].into();
        let allocations = [
            ("huge".into(), Allocation { bytes: 80 << 30, contents }),
            ("small".into(), Allocation { bytes: 4, ..Allocation::default() }),
        ];
        let arguments = pointers.iter().cloned().map(Value::Pointer).collect();
        let launch = Launch { arguments, allocations: allocations.into(), ..Launch::default() };
        let placed = Allocations::of(&launch);
        let [first, near, far, other] = pointers.each_ref().map(|it| placed.address(it));
        assert_eq!((first % 4096, near - first, far % 4096), (8, 512, 4));
        assert!(
            near + (256 << 20) < far && far + (256 << 20) < other,
            "{near:#x} {far:#x} {other:#x}"
        );
        assert_eq!([0, 4, 8].map(|at| placed.word(far + at)), [Some(0x2_0001), Some(3), None]);
    }
}
