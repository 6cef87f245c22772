//! The shapes that a kernel is run in, and the words that it finds in constant bank 0.

use itertools::{Itertools, iproduct};
use rustc_hash::{FxHashMap, FxHashSet};

use super::input::Input;
use crate::attributes::{KernelAttributes, Parameter, first_parameter};
use crate::facts::program::Program;
use crate::facts::values::{Access, Blocks, EventKind, Mbarrier, Op, Operation, Space, Transfer};
use crate::facts::words;
use crate::hash::scramble;
use crate::limits;
use crate::undecided::Undecided;
use crate::{Argument, BlockShape, Launch};

/// Made-up pointers are this far apart, and the buffers that were given lie above them all.
pub(super) const POINTER_SPACING: u32 = 1 << 20;
const FIRST_POINTER: u32 = 0x2000_0000;
const FIRST_LOADED_POINTER: u32 = 0x6000_0000;
const FIRST_BUFFER: u32 = 0x8000_0000;

/// A Rust slice is an address and a length. Any larger parameter is a structure.
const SLICE_BYTES: u32 = 16;

/// The most registers that a block can have.
const BLOCK_REGISTERS: u32 = 1 << 16;

/// The clusters that are tried where the kernel does not fix one.
const CLUSTERS: [[u32; 3]; 9] = [
    [2, 1, 1],
    [1, 1, 1],
    [1, 2, 1],
    [2, 2, 1],
    [4, 1, 1],
    [1, 4, 1],
    [1, 1, 2],
    [4, 2, 1],
    [8, 1, 1],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub block: [u32; 3],
    /// In blocks.
    pub cluster: [u32; 3],
    /// The clusters of a small grid that is run whole. Without it, one cluster stands for any.
    pub grid: Option<[u32; 3]>,
    pub is_block_guessed: bool,
    pub is_cluster_guessed: bool,
    pub is_grid_guessed: bool,
}

impl Shape {
    pub(crate) fn threads(self) -> u32 {
        self.block.iter().product()
    }

    pub(crate) fn warps(self) -> usize {
        self.threads().div_ceil(32) as usize
    }

    pub(crate) fn cluster_size(self) -> usize {
        volume(self.cluster) as usize
    }

    /// Those that are run.
    pub(crate) fn blocks(self) -> usize {
        self.cluster_size() * self.grid.map_or(1, volume) as usize
    }

    /// The one shape that the caller and the cubin leave, or else each that is worth trying.
    pub(super) fn candidates(
        program: &Program<'_>,
        block: Option<BlockShape>,
        launch: &Launch,
        attributes: &KernelAttributes,
        has_remote_accesses: bool,
    ) -> Result<Vec<Self>, Undecided> {
        let blocks = match block {
            Some(block) => vec![block.dimensions()],
            None => {
                let mut blocks = block_guesses(program, attributes.most_threads);
                let registers = attributes.registers.unwrap_or_default();
                let is_launchable =
                    |block: &[u32; 3]| volume(*block).saturating_mul(registers) <= BLOCK_REGISTERS;
                if blocks.iter().any(is_launchable) {
                    blocks.retain(is_launchable);
                }
                blocks
            }
        };
        let clusters = match launch.cluster.or(attributes.cluster) {
            Some(cluster) if !(1..=limits::CLUSTER_BLOCKS).contains(&volume(cluster)) => {
                let reason = format!("a cluster has from 1 to {} blocks", limits::CLUSTER_BLOCKS);
                return Err(Undecided::everywhere(reason));
            }
            Some(cluster) => vec![cluster],
            None if has_remote_accesses || uses_cluster(program) => {
                let divides = |cluster: &[u32; 3]| {
                    launch
                        .grid
                        .is_none_or(|grid| (0..3).all(|axis| grid[axis] % cluster[axis] == 0))
                };
                CLUSTERS.into_iter().filter(divides).collect()
            }
            None => vec![[1; 3]],
        };
        let (is_block_guessed, is_cluster_guessed) = (blocks.len() > 1, clusters.len() > 1);
        let shapes = iproduct!(blocks, clusters);
        Ok(shapes
            .map(|(block, cluster)| Self {
                block,
                cluster,
                grid: None,
                is_grid_guessed: false,
                is_block_guessed,
                is_cluster_guessed,
            })
            .collect())
    }
}

pub(super) fn volume(sides: [u32; 3]) -> u32 {
    sides.into_iter().fold(1, u32::saturating_mul)
}

/// The largest comes first, as it shows the most of what the code does with the thread's index.
fn block_guesses(program: &Program<'_>, bound: Option<u32>) -> Vec<[u32; 3]> {
    let reads = |axis| program.graph().has_leaf(Op::Thread(axis));
    if !reads(1) && !reads(2) {
        let sizes = [1024, 256, 128].into_iter().chain((32..1024).step_by(32)).unique();
        return bound.map_or_else(|| sizes.map(|x| [x, 1, 1]).collect(), |x| vec![[x, 1, 1]]);
    }
    let depths: &[u32] = if reads(2) { &[2, 1] } else { &[1] };
    let totals = bound.map_or(vec![256, 1024, 128, 64], |bound| vec![bound]);
    let rows = totals.iter().map(|&total| [total, 1, 1]);
    let shapes = iproduct!(&totals, depths, [32, 16, 64, 8, 128, 4, 256, 2, 1]);
    let shapes = shapes.filter(|&(total, z, x)| total % (x * z) == 0);
    shapes.map(|(total, &z, x)| [x, total / (x * z), z]).chain(rows).unique().collect()
}

fn uses_cluster(program: &Program<'_>) -> bool {
    program.events().any(|(_, event)| match event.kind {
        EventKind::ClusterArrive | EventKind::ClusterWait => true,
        EventKind::Mbarrier(Mbarrier { operation: Operation::TakeWork { .. }, .. }) => false,
        EventKind::Mbarrier(it) => matches!(it.blocks, Blocks::Mask(_) | Blocks::Pairs(_)),
        _ => false,
    })
}

/// What the driver puts into bank 0 about the cluster.
#[derive(Clone, Copy, Debug)]
pub(super) enum ClusterWord {
    IsExplicit,
    Side(u8),
    /// As a float, which a block's index is multiplied by.
    Reciprocal(u8),
    /// The clusters of the grid along an axis.
    Count(u8),
    Blocks,
}

impl ClusterWord {
    pub(super) fn at(architecture: u32, offset: u32) -> Option<Self> {
        let (explicit, sides, reciprocals, counts, blocks) = match architecture {
            ..90 => return None,
            90..100 => (0x140, 0x144, 0x150, 0x15c, 0x188),
            _ => (0x36c, 0x2a0, 0x2b0, 0x2c0, 0x2cc),
        };
        let axis = |first: u32| {
            (first..first + 12).contains(&offset).then(|| ((offset - first) / 4) as u8)
        };
        (offset == explicit)
            .then_some(Self::IsExplicit)
            .or((offset == blocks).then_some(Self::Blocks))
            .or(axis(sides).map(Self::Side))
            .or(axis(reciprocals).map(Self::Reciprocal))
            .or(axis(counts).map(Self::Count))
    }
}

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

/// The kernel's arguments: those that were given, and which of the others are pointers.
#[derive(Debug)]
pub(crate) struct Arguments<'a> {
    /// Where they start in bank 0.
    pub(super) start: u32,
    pub(super) are_all_given: bool,
    pub parameters: Vec<Parameter>,
    /// By offset.
    given: FxHashMap<u32, u32>,
    pointers: FxHashSet<u32>,
    /// Each with its address.
    buffers: Vec<(u32, &'a [u8])>,
    temporaries: Vec<(u32, &'a [u8])>,
}

impl<'a> Arguments<'a> {
    pub(super) fn new(
        program: &Program<'_>,
        launch: &'a Launch,
        attributes: Option<&'a KernelAttributes>,
    ) -> Result<Self, Undecided> {
        let start = first_parameter(program.kernel.architecture);
        let given = &launch.arguments;
        let parameters = attributes.map_or_else(|| lay_out(given), |it| it.parameters.clone());
        if let Some(reason) = launch.misfit_to(&parameters) {
            let remedy = "give one --arg for each parameter, and --kernel";
            return Err(Undecided::everywhere(format!("it {reason}: {remedy}")));
        }
        let temporaries = attributes.iter().flat_map(|it| it.temporaries.iter());
        let temporaries = temporaries.map(|(name, bytes)| {
            (symbol_address(scramble(format!("32@lo({name})").as_str())), &bytes[..])
        });
        let mut arguments = Self {
            start,
            are_all_given: attributes.is_some() && given.len() == parameters.len(),
            pointers: pointers(program, start),
            parameters,
            given: FxHashMap::default(),
            buffers: Vec::new(),
            temporaries: temporaries.collect(),
        };
        for (index, argument) in given.iter().enumerate() {
            arguments.pass(arguments.parameters[index], argument);
        }
        Ok(arguments)
    }

    fn pass(&mut self, Parameter { offset, size }: Parameter, argument: &'a Argument) {
        let bytes = match argument {
            Argument::Value(bytes) => bytes.clone(),
            Argument::Buffer { bytes, len } => {
                let end = |&(at, bytes): &(u32, &[u8])| at.wrapping_add(bytes.len() as u32);
                let address = self.buffers.last().map_or(FIRST_BUFFER, |last| {
                    (end(last) / POINTER_SPACING + 2).wrapping_mul(POINTER_SPACING)
                });
                self.buffers.push((address, bytes));
                let slice = [u64::from(address), *len as u64].map(u64::to_le_bytes).concat();
                slice[..if size == SLICE_BYTES { 16 } else { 8 }].to_vec()
            }
        };
        for (at, byte) in (offset..).zip(bytes) {
            *self.given.entry(at & !3).or_default() |= u32::from(byte) << (at % 4 * 8);
        }
    }

    /// The word at an offset, unless it is to be made up. A made-up pointer has no high word.
    pub(super) fn word(&self, offset: u32) -> Option<u32> {
        let is_high = offset.checked_sub(4).is_some_and(|low| self.is_pointer(low));
        self.given.get(&offset).copied().or(is_high.then_some(0))
    }

    /// The offsets of the high words of the parameters that have 64 bits.
    pub(super) fn high_words(&self) -> impl Iterator<Item = u32> {
        self.parameters.iter().filter(|it| it.size == 8).map(|it| it.offset + 4)
    }

    /// Whether an input is a word of a structure, and not a number, a pointer or a slice of its own.
    pub(super) fn is_field(&self, input: Input) -> bool {
        let (Input::Argument(offset) | Input::Pointer(offset)) = input else { return false };
        self.parameter_at(offset).is_some_and(|(_, parameter)| parameter.size > SLICE_BYTES)
    }

    pub(super) fn has_fields(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.size > SLICE_BYTES)
    }

    /// The parameter that has the byte at an offset, with its position from 1.
    pub(super) fn parameter_at(&self, offset: u32) -> Option<(usize, Parameter)> {
        let mut parameters = (1..).zip(self.parameters.iter().copied());
        parameters.find(|(_, it)| (it.offset..it.offset + it.size).contains(&offset))
    }

    /// The position, from 1, of the parameter that has a pointer at this offset of bank 0.
    pub(super) fn pointer_parameter(&self, offset: u32) -> Option<usize> {
        let offset = offset.checked_sub(self.start).filter(|&it| self.is_pointer(it))?;
        Some(self.parameter_at(offset)?.0)
    }

    pub(super) fn is_pointer(&self, offset: u32) -> bool {
        self.pointers.contains(&offset)
    }

    /// The word of a given buffer, or of a constant of the compiler's, at an address.
    pub(super) fn contents(&self, address: u32) -> Option<u32> {
        self.buffers.iter().chain(&self.temporaries).find_map(|&(start, bytes)| {
            let rest = bytes
                .get(address.checked_sub(start)? as usize..)
                .filter(|rest| !rest.is_empty())?;
            Some(rest.iter().take(4).rfold(0, |word, &byte| word << 8 | u32::from(byte)))
        })
    }

    /// The offset of the made-up pointer that an address is near, and how far past it that is.
    pub(crate) fn pointer_to(&self, address: u32) -> Option<(u32, u32)> {
        let distance =
            |&offset: &u32| Some((offset, address.checked_sub(pointer_address(offset))?));
        self.pointers.iter().filter_map(distance).find(|&(_, distance)| distance < POINTER_SPACING)
    }
}

/// Where the arguments go if each is aligned to its size.
fn lay_out(arguments: &[Argument]) -> Vec<Parameter> {
    let places = arguments.iter().scan(0_u32, |end, argument| {
        let size = if let Argument::Value(bytes) = argument { bytes.len() as u32 } else { 8 };
        let offset = end.next_multiple_of(size.clamp(1, 8));
        *end = offset + size;
        Some(Parameter { offset, size })
    });
    places.collect()
}

/// The offsets of the arguments that global addresses are made from.
fn pointers(program: &Program<'_>, start: u32) -> FxHashSet<u32> {
    let graph = program.graph();
    let addresses = program.events().filter_map(|(_, event)| match event.kind {
        EventKind::Access(Access { space: Space::Global, address, .. })
        | EventKind::Transfer(Transfer { space: Space::Global, address, .. }) => Some(address),
        _ => None,
    });
    let bases = words::bases(program, addresses);
    let offsets = bases.into_iter().filter_map(|base| match graph[base].op {
        Op::Parameter { bank: 0, offset } => {
            let has_high_word = graph.has_leaf(Op::Parameter { bank: 0, offset: offset + 4 });
            offset.checked_sub(start).filter(|_| offset % 8 == 0 && has_high_word)
        }
        _ => None,
    });
    offsets.collect()
}
