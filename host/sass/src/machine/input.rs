//! What a run needs to know and the code does not say, and the values that are made up for it.

use std::collections::BTreeMap;

use super::addresses::{POINTER_SPACING, loaded_pointer_address, pointer_address};
use super::launch::Shape;
use super::{Pass, Setup};
use crate::facts::flow::BlockId;
use crate::limits;

/// More than a warp, and no multiple of one, so that loops have whole rounds and a rest.
const SPARSE_SIZE: u32 = 37;
/// A size that gives a second warp some work.
const TWO_WARPS: u32 = 40;
/// The least size that may be too large for an array.
const FEW: u32 = 5;
/// As a loaded count, it gives each of eight warps an item.
const SPREAD_START: u32 = 9;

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
    /// The same as `Global`, where the code reads or writes through it.
    LoadedPointer(u32),
    /// The same as `Global`, where it is the high word of a number.
    HighWord(u32),
    /// Which cluster of the grid is run, along an axis.
    Cluster(u8),
    /// How many clusters follow it along that axis.
    LaterClusters(u8),
    /// How often the cluster is given the work of another.
    TakenWork,
    /// The bytes of the tile that a tensor store reads from this offset in shared memory, where its map is not given.
    StoredTile(u32),
    /// The result of float arithmetic, by a hash of the operation and its operands.
    Data(u32),
    /// The result of an instruction that is not modelled, likewise.
    Unmodelled(u32),
}

/// Which blocks of a grid get ahead of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Schedule {
    #[default]
    Even,
    FirstAhead,
    LastAhead,
}

/// What the elements of global memory hold that nothing was chosen for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Filling {
    #[default]
    Zeros,
    /// They count up, as the offsets of a sparse matrix do.
    Ascending,
    /// They count up from above zero in steps of two, so that a row refers to other rows than itself.
    Spread,
    /// The same as the arguments, as where a kernel loads its sizes from a descriptor.
    Sizes,
}

/// A value for every input, and a schedule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Scenario {
    /// For the arguments that nothing was chosen for: the first and the second of each two words.
    fill: [u32; 2],
    memory: Filling,
    /// What takes the place of the fill, for inputs that only one value suits.
    presets: BTreeMap<Input, u32>,
    chosen: BTreeMap<Input, u32>,
    pub schedule: Schedule,
    /// The edges that each warp takes when it first comes to their branches, whatever it finds there.
    pub forced: Vec<(BlockId, BlockId)>,
    /// How many rounds a loop may have, if it is meant to be long.
    pub most_trips: Option<u32>,
}

impl Scenario {
    /// Where a search starts. Memory is zeros, in which locks are free.
    pub(super) fn seeds(setup: &Setup<'_>, shape: Shape) -> Vec<Self> {
        let mut sizes = match setup.pass {
            _ if setup.subject.arguments.are_all_given => return vec![Self::default()],
            // Ones suit divisors and sizes, zeros are the empty problem, and threes take nested loops round together.
            Pass::Hangs => vec![1, 0, 3],
            // Many races take a second round of a loop, and none is worth reporting for an empty problem alone.
            Pass::Races => vec![3, 4, 5, 1],
            // A length must give every warp some elements.
            Pass::Exchanges => vec![3, shape.threads()],
            // With ones, all blocks work on the same tile. Other arguments often count the blocks that meet.
            Pass::Grid => vec![1, shape.blocks() as u32, 2],
        };
        // Data that differs between threads parts them in more ways than zeros do.
        let is_varied = match setup.pass {
            // Offsets that count up give several groups work at once, which no single change does.
            Pass::Hangs => {
                !setup.is_brief
                    && setup.subject.loads_sizes()
                    && !setup.subject.arguments.has_derived()
            }
            _ => true,
        };
        let pair = match setup.pass {
            Pass::Hangs => None,
            // Threads may share an element only where one size is a multiple of another.
            Pass::Races => Some([36, 4]),
            // One argument may give every block work, and the next count the steps.
            Pass::Exchanges | Pass::Grid => Some([shape.threads() * shape.blocks() as u32, 2]),
        };
        let uneven = pair.into_iter().flat_map(|[large, small]| [[large, small], [small, large]]);
        let uneven = uneven.map(|fill| Self { fill, ..Self::default() });
        let first = Self::sized(sizes.remove(0));
        let loaded = (setup.pass == Pass::Races && setup.subject.loads_sizes())
            .then(|| Self { memory: Filling::Sizes, ..Self::sized(TWO_WARPS) });
        let varied = is_varied.then(Self::sparse_seed);
        let others = sizes.into_iter().map(Self::sized);
        [first].into_iter().chain(varied).chain(uneven).chain(loaded).chain(others).collect()
    }

    /// Where it goes on if those leave a sync out. Elements that count up suit the offsets of a sparse matrix.
    pub(super) fn sparse_seed() -> Self {
        Self { memory: Filling::Ascending, ..Self::sized(SPARSE_SIZE) }
    }

    /// Where it ends up if a sync is still left out. A size that lets every thread in brings out every role.
    pub(super) fn full_seed(shape: Shape) -> Self {
        Self::sized(shape.threads() * shape.blocks() as u32)
    }

    /// Every thread has a row, and gathers from those of others.
    pub(super) fn spread_seed(shape: Shape) -> Self {
        Self { memory: Filling::Spread, ..Self::full_seed(shape) }
    }

    /// Every argument is `size`.
    pub(super) fn sized(size: u32) -> Self {
        Self { fill: [size; 2], ..Self::default() }
    }

    pub(super) fn value(&self, input: Input) -> u32 {
        let set = self.chosen.get(&input).or(self.presets.get(&input));
        set.copied().unwrap_or_else(|| self.default_value(input))
    }

    fn default_value(&self, input: Input) -> u32 {
        match input {
            Input::Argument(offset) | Input::Constant { offset, .. } => {
                self.fill[offset as usize / 4 % 2]
            }
            Input::Pointer(offset) => pointer_address(offset),
            Input::LaterClusters(0) if self.memory == Filling::Ascending => 2,
            Input::LoadedPointer(address) => loaded_pointer_address(address),
            Input::Global(address) => {
                let index = address % POINTER_SPACING / 4;
                match self.memory {
                    Filling::Zeros => 0,
                    Filling::Ascending => index,
                    Filling::Spread => 2 * index + SPREAD_START,
                    Filling::Sizes => self.fill[0],
                }
            }
            _ => 0,
        }
    }

    /// Whether a run of `other` would repeat one of this scenario that read these inputs.
    pub(super) fn agrees_with(&self, other: &Self, read: &[Input]) -> bool {
        (self.schedule, &self.forced, self.most_trips)
            == (other.schedule, &other.forced, other.most_trips)
            && read.iter().all(|&input| self.value(input) == other.value(input))
    }

    /// Whether memory starts with anything but zeros, apart from what the search has chosen.
    pub(super) fn has_filled_memory(&self) -> bool {
        self.memory != Filling::Zeros
    }

    /// Whether loaded indices may be far past the ends of their arrays.
    pub(super) fn has_large_data(&self) -> bool {
        matches!(self.memory, Filling::Sizes | Filling::Spread)
    }

    /// Whether nothing was chosen for it.
    pub(super) fn is_seed(&self) -> bool {
        self.chosen.is_empty()
    }

    /// Whether the search has put a value of its own into global memory.
    pub(super) fn has_chosen_data(&self) -> bool {
        self.chosen.iter().any(|(input, &value)| matches!(input, Input::Global(_)) && value != 0)
    }

    pub(super) fn with_presets(mut self, presets: &BTreeMap<Input, u32>) -> Self {
        self.presets.extend(presets);
        self
    }

    /// What the search has chosen for the driver's constants, such as the size of dynamic shared memory.
    pub(super) fn launch_constants(&self) -> impl Iterator<Item = (Input, u32)> {
        let chosen = self.chosen.iter().map(|(&input, &value)| (input, value));
        chosen.filter(|(input, _)| matches!(input, Input::Constant { bank: 0, .. }))
    }

    /// The inputs that the search has given another value than they had in the seed.
    pub(super) fn departures_from_seed(&self) -> Vec<Input> {
        let seed = Self { chosen: BTreeMap::new(), ..self.clone() };
        let changed = self.chosen.iter().filter(|&(&input, &value)| seed.value(input) != value);
        changed.map(|(&input, _)| input).collect()
    }

    /// Its like, each with the seed's size or one chosen size cut to a lower power of two.
    pub(super) fn shrunk(&self) -> impl Iterator<Item = Self> {
        let lower = |size: u32| {
            let below =
                (FEW..=limits::MADE_UP_SIZE).contains(&size).then(|| 1 << (size - 1).ilog2());
            below.into_iter().flat_map(|it: u32| [it, it / 4, it.min(FEW - 1)])
        };
        let [low, high] = self.fill;
        let seeds = lower(low.max(high))
            .map(move |size| Self { fill: [low.min(size), high.min(size)], ..self.clone() });
        let chosen = self
            .chosen
            .iter()
            .filter(|(it, _)| matches!(it, Input::Argument(_) | Input::Global(_)));
        seeds.chain(chosen.flat_map(move |(&input, &size)| {
            lower(size).map(move |size| self.with([(input, size)]))
        }))
    }

    pub(super) fn in_order(&self, schedule: Schedule) -> Self {
        Self { schedule, ..self.clone() }
    }

    pub(super) fn forcing(&self, edge: (BlockId, BlockId)) -> Self {
        Self { forced: [&self.forced[..], &[edge]].concat(), ..self.clone() }
    }

    pub(super) fn for_rounds(self, rounds: u32) -> Self {
        Self { most_trips: Some(rounds), ..self }
    }

    pub(super) fn with(&self, changes: impl IntoIterator<Item = (Input, u32)>) -> Self {
        let mut other = self.clone();
        other.chosen.extend(changes);
        other
    }
}
