//! What a run needs to know and the code does not say, and the values that are made up for it.

use std::collections::BTreeMap;

use super::launch::{Arguments, POINTER_SPACING, Shape, pointer_address};

/// More than a warp, and no multiple of one, so that loops have whole rounds and a rest.
const SPARSE_SIZE: u32 = 37;

/// A 32-bit word whose value is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Input {
    /// At this offset into the kernel's arguments.
    Argument(u32),
    /// The same, where the code reads or writes through it.
    Pointer(u32),
    /// Any other word of a constant bank.
    Constant {
        bank: u8,
        offset: u32,
    },
    /// What memory holds at an address before the threads write there.
    Global(u32),
    Shared(u32),
    /// Which cluster of the grid is run, along an axis.
    Cluster(u8),
    /// How many clusters follow it along that axis.
    LaterClusters(u8),
    /// How often the cluster is given the work of another.
    TakenWork,
    /// The result of float arithmetic, by its fingerprint.
    Data(u32),
    /// The result of an instruction that is not modelled, likewise.
    Unmodelled(u32),
}

/// A value for every input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Scenario {
    /// For the arguments that nothing was chosen for: the low and the high word of each eight bytes.
    fill: [u32; 2],
    /// Whether the elements of global memory that nothing was chosen for count up. Otherwise they are zeros.
    is_ascending: bool,
    chosen: BTreeMap<Input, u32>,
}

impl Scenario {
    /// Where a search starts. Ones suit divisors and sizes, the second suits sizes of 64 bits, and zeros
    /// are the empty problem. Memory starts as zeros, in which locks are free.
    pub(super) fn seeds(arguments: &Arguments<'_>) -> impl Iterator<Item = Self> + use<> {
        let fills =
            [[1, 1], [1, 0], [0, 0]].into_iter().take(if arguments.are_all_given { 1 } else { 3 });
        fills.map(|fill| Self { fill, is_ascending: false, chosen: BTreeMap::new() })
    }

    /// Where it goes on if those leave a sync out. Elements that count up suit the offsets of a sparse matrix.
    pub(super) fn sparse_seeds() -> impl Iterator<Item = Self> {
        let fills = [[SPARSE_SIZE; 2], [SPARSE_SIZE, 0]].into_iter();
        fills.map(|fill| Self { fill, is_ascending: true, chosen: BTreeMap::new() })
    }

    /// Where it ends up if a sync is still left out. A size that lets every thread in brings out every role.
    pub(super) fn full_seeds(shape: Shape) -> impl Iterator<Item = Self> {
        let size = shape.threads() * shape.blocks() as u32;
        [[size; 2], [size, 0]].into_iter().map(|fill| Self { fill, ..Self::default() })
    }

    pub(super) fn value(&self, input: Input) -> u32 {
        self.chosen.get(&input).copied().unwrap_or(match input {
            Input::Argument(offset) | Input::Constant { offset, .. } => {
                self.fill[offset as usize / 4 % 2]
            }
            Input::Pointer(offset) => pointer_address(offset),
            Input::Global(address) if self.is_ascending => {
                match (address % POINTER_SPACING, self.fill) {
                    (offset, [_, 0]) => {
                        if offset % 8 == 0 {
                            offset / 8
                        } else {
                            0
                        }
                    }
                    (offset, _) => offset / 4,
                }
            }
            _ => 0,
        })
    }

    pub(super) fn with(&self, changes: impl IntoIterator<Item = (Input, u32)>) -> Self {
        let mut other = self.clone();
        other.chosen.extend(changes);
        other
    }
}
