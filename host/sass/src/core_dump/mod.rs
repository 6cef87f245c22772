//! Reads a GPU core dump: the kernels that were running, and the state of each of their threads.
//!
//! The format is that of `cudacoredump.h`, which comes with cuda-gdb. Memory and registers stay slices of the
//! file, so that a mapped dump is read only where it is asked about.

mod read;
mod sections;
#[cfg(test)]
mod testing;

use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;

use crate::isa::{File, Register};
use crate::{Argument, Attributes, BlockShape, Launch};

/// The kernels that a GPU was running.
#[derive(Debug)]
pub struct CoreDump<'a> {
    /// Each launch that has a block on a GPU.
    pub grids: Vec<Grid<'a>>,
}

/// Why some bytes are not a usable core dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DumpError {
    /// It is some other kind of file.
    #[error("is not a GPU core dump; take one with `warplock why -- PROGRAM`")]
    Foreign,
    /// Its end is missing.
    #[error("is cut short; let the program finish writing it, or copy it again")]
    CutShort,
    /// Its parts do not fit each other.
    #[error("is damaged ({0}); copy it again, or take another")]
    Damaged(&'static str),
}

/// One launch of a kernel.
#[derive(Debug)]
pub struct Grid<'a> {
    /// The kernel's name in its cubin.
    pub symbol: &'a str,
    /// As it was built, or else as the driver placed it.
    pub cubin: &'a [u8],
    /// The shape of each block.
    pub block: BlockShape,
    pub(crate) size: [u32; 3],
    pub(crate) cluster: [u32; 3],
    /// Those that are resident, in the order of the grid.
    pub(crate) blocks: Vec<ResidentBlock<'a>>,
    /// Whether each multiprocessor has a block, of any launch.
    pub(crate) is_gpu_full: bool,
    /// The addresses of each section of code, with its function's symbol, in ascending order.
    code: Vec<(Range<u64>, &'a str)>,
    /// With their offset in constant bank 0.
    parameters: (u32, &'a [u8]),
    /// The global address of each constant bank.
    banks: Vec<(u32, u64)>,
    /// The generic address at which shared memory starts.
    pub(crate) shared_window: Option<u64>,
    /// By the address that each piece starts at, in ascending order.
    global_memory: Rc<[(u64, &'a [u8])]>,
}

#[derive(Debug)]
pub(crate) struct ResidentBlock<'a> {
    pub index: [u32; 3],
    /// Empty if the dump was taken without it.
    pub shared_memory: &'a [u8],
    /// Those that have not exited, in order.
    pub warps: Vec<Warp<'a>>,
}

#[derive(Debug)]
pub(crate) struct Warp<'a> {
    /// Its place in the block.
    pub number: u32,
    /// The lanes whose turn it was.
    pub active: u32,
    /// For each thread.
    pub register_count: Option<u32>,
    pub registers: Registers<'a>,
    /// Those that have not exited. There is at least one.
    pub lanes: Vec<Lane<'a>>,
}

#[derive(Debug)]
pub(crate) struct Lane<'a> {
    /// Its place in the warp.
    pub number: u32,
    pub thread: [u32; 3],
    /// The address of its next instruction, and then that of each return, innermost first.
    pub stack: smallvec::SmallVec<[u64; 2]>,
    pub registers: Registers<'a>,
}

/// A lane's registers and predicates, or a warp's uniform ones. Each takes four bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Registers<'a> {
    general: &'a [u8],
    predicates: &'a [u8],
}

impl<'a> Grid<'a> {
    /// The symbols of the kernel and of the other functions that its threads are in.
    pub fn functions(&self) -> Vec<&'a str> {
        let addresses = self.lanes().flat_map(|lane| &lane.stack).dedup();
        let symbols = addresses.filter_map(|&address| Some(self.locate(address)?.0));
        std::iter::once(self.symbol).chain(symbols).unique().collect()
    }

    /// The grid, the cluster and the arguments, which `attributes` tell apart.
    pub fn launch(&self, attributes: &Attributes) -> Launch {
        let parameters = attributes.of(self.symbol).into_iter().flat_map(|it| &it.parameters);
        let arguments = parameters.map_while(|parameter| {
            let rest = self.parameters.1.get(parameter.offset as usize..)?;
            Some(Argument::Value(rest.get(..parameter.size as usize)?.to_vec()))
        });
        Launch {
            grid: Some(self.size),
            cluster: Some(self.cluster),
            arguments: arguments.collect(),
        }
    }

    pub(crate) fn block_count(&self) -> u64 {
        self.size.iter().fold(1, |blocks, &side| blocks.saturating_mul(side.into()))
    }

    pub(crate) fn cluster_size(&self) -> u32 {
        self.cluster.into_iter().fold(1, u32::saturating_mul)
    }

    pub(crate) fn cluster_of(&self, block: &ResidentBlock<'_>) -> [u32; 3] {
        std::array::from_fn(|axis| block.index[axis] / self.cluster[axis])
    }

    pub(crate) fn lanes(&self) -> impl Iterator<Item = &Lane<'a>> {
        self.blocks.iter().flat_map(|block| &block.warps).flat_map(|warp| &warp.lanes)
    }

    /// The function that has an address, and the offset into it.
    pub(crate) fn locate(&self, address: u64) -> Option<(&'a str, u32)> {
        let after = self.code.partition_point(|(range, _)| range.start <= address);
        let (range, symbol) = self.code[..after].last().filter(|it| it.0.contains(&address))?;
        Some((symbol, u32::try_from(address - range.start).ok()?))
    }

    pub(crate) fn constant(&self, bank: u32, offset: u32) -> Option<u32> {
        let (start, parameters) = self.parameters;
        let word = if bank == 0 {
            // The last word may be short.
            let rest = parameters.get(offset.checked_sub(start)? as usize..)?;
            number(rest, 0, rest.len().clamp(1, 4) as u32)
        } else {
            let (_, start) = self.banks.iter().find(|(id, _)| *id == bank)?;
            self.global(start.checked_add(offset.into())?, 4)
        };
        word.map(|word| word as u32)
    }

    /// Up to eight bytes of global memory, if the dump has them.
    pub(crate) fn global(&self, address: u64, size: u32) -> Option<u64> {
        let after = self.global_memory.partition_point(|&(start, _)| start <= address);
        let &(start, bytes) = self.global_memory[..after].last()?;
        number(bytes, usize::try_from(address - start).ok()?, size)
    }
}

impl ResidentBlock<'_> {
    /// Up to eight bytes of its shared memory, if the dump has them.
    pub(crate) fn shared(&self, offset: u32, size: u32) -> Option<u64> {
        number(self.shared_memory, offset as usize, size)
    }
}

impl Warp<'_> {
    /// The lanes that have not exited, as bits.
    pub(crate) fn live(&self) -> u32 {
        self.lanes.iter().fold(0, |mask, lane| mask | 1 << lane.number)
    }

    pub(crate) fn read(&self, lane: &Lane<'_>, register: Register) -> Option<u32> {
        let (file, index) = register.place()?;
        let words = match file {
            File::General => lane.registers.general,
            File::Predicate => lane.registers.predicates,
            File::Uniform => self.registers.general,
            File::UniformPredicate => self.registers.predicates,
        };
        number(words, 4 * index, 4).map(|word| word as u32)
    }
}

/// The little-endian number of `size` bytes, or of the first eight.
fn number(bytes: &[u8], offset: usize, size: u32) -> Option<u64> {
    let bytes = bytes.get(offset..)?.get(..size.min(8) as usize)?;
    Some(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}
