//! Which of a kernel's launches are kept: those that lie furthest apart.

use rustc_hash::FxHashMap;
use warplock_formats::{
    launch::Launch,
    value::{Leaf, Value},
};

pub(crate) const MOST_LAUNCHES: usize = 8;

/// What a difference counts, beside that of one number, which counts from 1 to 64.
const OTHER_BLOCK: u64 = 1 << 16;
const OTHER_POINTERS: u64 = 256;

/// What sets a launch apart from others of its kernel. Where an allocation lies does not.
#[derive(Debug, PartialEq, Eq)]
struct Profile {
    /// The block, the cluster and the attributes.
    roles: [u32; 8],
    /// For each pointer: its place, its alignment, and the first pointer that is equal to it.
    pointers: Vec<(u64, u32, usize)>,
    /// The kernel before, and which of the pointers it had too.
    previous: Option<(String, Vec<usize>)>,
    numbers: Vec<u32>,
    /// A hash of what is known of the buffers, unless that is zeros.
    contents: u64,
}

impl Profile {
    fn of(launch: &Launch) -> Self {
        let [grid, [x, y, z], [across, down, deep]] =
            [launch.grid, launch.block, launch.cluster].map(Option::unwrap_or_default);
        let attributes = [launch.cooperative, launch.dependent == Some(true)].map(u32::from);
        let mut numbers = [&grid[..], &[launch.dynamic_shared.unwrap_or_default()]].concat();
        let (mut pointers, mut firsts) = (Vec::new(), FxHashMap::default());
        for (at, leaf) in launch.arguments.iter().flat_map(|argument| argument.layout().leaves) {
            match leaf {
                Leaf::Bytes(bytes) => numbers.extend(bytes.chunks(4).map(|word| {
                    word.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte))
                })),
                Leaf::Box(bytes) | Leaf::Zeros(bytes) | Leaf::Unknown(bytes) => numbers.push(bytes),
                Leaf::Pointer(pointer) => {
                    let first = *firsts.entry(pointer).or_insert(pointers.len());
                    pointers.push((at, pointer.offset.trailing_zeros().min(4), first));
                    // So that the later numbers stay in line with those of a launch that has null here.
                    numbers.extend([0; 2]);
                }
            }
        }
        let previous = launch.previous.as_ref().map(|previous| {
            let shared = previous.pointers.values().filter_map(|pointer| firsts.get(pointer));
            (previous.kernel.clone(), shared.copied().collect())
        });
        let contents = launch.allocations.values().flat_map(|it| it.contents.values());
        let contents = contents.filter(|value| !matches!(value, Value::Zeros(_)));
        let contents =
            contents.flat_map(|value| value.layout().leaves).map(|(_, leaf)| match leaf {
                Leaf::Bytes(bytes) => {
                    std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, bytes)
                }
                _ => 0,
            });
        let roles = [x, y, z, across, down, deep, attributes[0], attributes[1]];
        Self { roles, pointers, previous, numbers, contents: contents.fold(0, u64::wrapping_add) }
    }

    /// Two sizes differ most if one is far larger, or is a multiple of a tile where the other is ragged.
    fn distance(&self, other: &Self) -> u64 {
        let pairs = self.numbers.iter().zip(&other.numbers).filter(|(a, b)| a != b);
        let numbers = pairs.map(|(a, b)| {
            let magnitude = a.leading_zeros().abs_diff(b.leading_zeros());
            u64::from(1 + magnitude + a.trailing_zeros().abs_diff(b.trailing_zeros()))
        });
        numbers.sum::<u64>()
            + OTHER_BLOCK * u64::from(self.roles != other.roles)
            + OTHER_POINTERS
                * u64::from((&self.pointers, &self.previous) != (&other.pointers, &other.previous))
            + u64::from(self.contents != other.contents)
    }
}

/// Whether two launches differ at most in what is known of their buffers.
pub(crate) fn has_arguments_of(launch: &Launch, other: &Launch) -> bool {
    let [own, other] = [launch, other].map(|launch| Profile { contents: 0, ..Profile::of(launch) });
    own == other
}

/// What becomes of a launch that is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    /// One that is kept is just like it.
    Repeat,
    Add,
    Replace(usize),
    LeaveOut,
}

/// Once there is no room, it takes the place of one of the two closest, if it is further from the rest than that.
pub(crate) fn choose(kept: &[Launch], offered: &Launch) -> Choice {
    let (kept, offered): (Vec<_>, _) =
        (kept.iter().map(Profile::of).collect(), Profile::of(offered));
    let nearest = |profile: &Profile, except: Option<usize>| {
        let others = kept.iter().enumerate().filter(|&(index, _)| Some(index) != except);
        others.map(|(_, other)| profile.distance(other)).min()
    };
    if kept.contains(&offered) {
        return Choice::Repeat;
    }
    if kept.len() < MOST_LAUNCHES {
        return Choice::Add;
    }
    // The first launch stays, as it is the one that a user expects to find.
    let crowded = (1..kept.len()).map(|index| (nearest(&kept[index], Some(index)), index)).min();
    let crowded = crowded.filter(|&(distance, index)| nearest(&offered, Some(index)) > distance);
    crowded.map_or(Choice::LeaveOut, |(_, index)| Choice::Replace(index))
}

#[cfg(test)]
mod tests {
    use warplock_formats::value::Pointer;

    use super::*;

    fn launch(size: i32, offsets: [u64; 2]) -> Launch {
        let pointers =
            offsets.map(|offset| Value::Pointer(Pointer { to: "a".into(), offset, len: None }));
        let arguments = pointers.into_iter().chain([Value::I32(vec![size].into())]).collect();
        Launch { arguments, ..Launch::default() }
    }

    #[test]
    fn another_address_is_a_repeat_unless_it_aliases_or_is_unaligned() {
        let kept = [launch(5, [0, 512])];
        assert_eq!(choose(&kept, &launch(5, [1024, 2048])), Choice::Repeat);
        assert_eq!(choose(&kept, &launch(5, [512, 512])), Choice::Add);
        assert_eq!(choose(&kept, &launch(5, [0, 516])), Choice::Add);
    }

    #[test]
    fn an_empty_and_a_ragged_size_push_out_sizes_that_are_alike() {
        let mut kept: Vec<_> =
            (0..8).map(|step| launch(65_536 + 256 + 512 * step, [0, 512])).collect();
        assert_eq!(choose(&kept, &launch(65_536 + 256 + 512 * 9, [0, 512])), Choice::LeaveOut);
        for size in [0, 1001] {
            let Choice::Replace(index @ 1..) = choose(&kept, &launch(size, [0, 512])) else {
                panic!("{size}")
            };
            kept[index] = launch(size, [0, 512]);
        }
        assert!(kept.contains(&launch(0, [0, 512])));
    }
}
