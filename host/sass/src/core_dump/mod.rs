//! Reads a GPU core dump: the kernels that were running, and the state of each of their threads.
//!
//! The format is that of `cudacoredump.h`, which comes with cuda-gdb. Global memory and the code of kernels
//! that were not running stay on disk, so a dump of any size is read quickly.

mod exception;
mod read;
mod sections;
#[cfg(test)]
mod testing;

use std::fmt;
use std::ops::Range;

use itertools::Itertools;

use crate::isa::{File, Register};
use crate::{Attributes, BlockShape, Launch};

pub use exception::Exception;
use sections::GlobalMemory;

/// The kernels that one process was running.
#[derive(Debug)]
pub struct CoreDump<'a> {
    /// The GPUs on which the process has a context.
    pub gpus: Vec<Gpu>,
    /// Each launch that has a resident block, or that raised an exception.
    pub grids: Vec<Grid<'a>>,
}

/// A GPU. It displays as `GPU 0 (NVIDIA H200, PCI 3b:00)`.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// CUDA's device number.
    pub number: u32,
    /// The product name.
    pub name: String,
    /// Its PCI bus and device, which do not depend on `CUDA_VISIBLE_DEVICES`.
    pub pci: String,
    /// An exception that it reports. This remains when the warp that raised it has exited.
    pub exception: Option<Exception>,
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} ({}, PCI {})", self.number, self.name, self.pci)
    }
}

/// Why some bytes are not a usable core dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DumpError {
    /// It is some other kind of file.
    #[error("is not a GPU core dump; take one with `warplock why --pid PID`")]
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
    /// The [number](Gpu::number) of the GPU that runs it.
    pub gpu: u32,
    /// Tells it from other launches on that GPU.
    id: u64,
    /// The kernel's name in its cubin.
    pub symbol: &'a str,
    /// The cubin as it was built or, if the dump lacks that, as the driver relocated it.
    pub cubin: &'a [u8],
    /// The shape of each block.
    pub block: BlockShape,
    pub(crate) size: [u32; 3],
    pub(crate) cluster: [u32; 3],
    /// The resident blocks, in grid order.
    pub(crate) blocks: Vec<ResidentBlock<'a>>,
    /// The exceptions that multiprocessors report in this kernel, each with its instruction's address.
    pub(crate) exceptions: Vec<(Exception, u64)>,
    /// Whether every multiprocessor has a resident block, of this or another launch.
    pub(crate) is_gpu_full: bool,
    /// Whether the process has no other launch on this GPU.
    pub(crate) is_alone: bool,
    /// The address range and the symbol of each function, in ascending order.
    code: Vec<(Range<u64>, &'a str)>,
    /// The offset of the kernel's parameters in constant bank 0, and their bytes.
    parameters: (u32, &'a [u8]),
    /// The global address of each constant bank.
    banks: Vec<(u32, u64)>,
    /// The generic address at which shared memory starts.
    pub(crate) shared_window: Option<u64>,
    global_memory: GlobalMemory<'a>,
}

#[derive(Debug)]
pub(crate) struct ResidentBlock<'a> {
    pub index: [u32; 3],
    /// Empty if the dump was taken without it.
    pub shared_memory: &'a [u8],
    /// The warps that have not exited, in order.
    pub warps: Vec<DumpedWarp<'a>>,
}

#[derive(Debug)]
pub(crate) struct DumpedWarp<'a> {
    /// Its index in the block.
    pub number: u32,
    /// The mask of the lanes that were executing. The others had diverged from them.
    pub active: u32,
    /// Whether a trap or a debugger's breakpoint has stopped it.
    pub is_halted: bool,
    /// The address of the instruction that raised an exception. The lanes may have run on past it.
    pub error_address: Option<u64>,
    /// The registers that each of its threads owns, which `setmaxnreg` changes.
    pub register_count: Option<u32>,
    pub registers: DumpedRegisters<'a>,
    /// The lanes that have not exited. There is at least one.
    pub lanes: Vec<Lane<'a>>,
}

#[derive(Debug)]
pub(crate) struct Lane<'a> {
    /// Its index in the warp.
    pub number: u32,
    pub thread: [u32; 3],
    pub exception: Option<Exception>,
    /// The address of its next instruction, and then each return address, innermost first.
    pub stack: smallvec::SmallVec<[u64; 2]>,
    pub registers: DumpedRegisters<'a>,
}

/// A lane's registers and predicates, or a warp's uniform ones. Each takes four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DumpedRegisters<'a> {
    general: &'a [u8],
    predicates: &'a [u8],
}

/// What the tables of a dump show, before any code is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// No kernel is running.
    Idle,
    /// One is.
    Running,
    /// A warp has trapped, or a GPU reports an exception.
    Faulted,
}

impl CoreDump<'_> {
    /// What the process's GPUs are doing.
    pub fn activity(&self) -> Activity {
        let mut warps = self.grids.iter().flat_map(Grid::warps);
        let has_fault = warps.any(|warp| warp.is_halted || warp.error_address.is_some())
            || self.gpus.iter().any(|gpu| gpu.exception.is_some());
        match self.grids[..] {
            _ if has_fault => Activity::Faulted,
            [] => Activity::Idle,
            _ => Activity::Running,
        }
    }
}

impl<'a> Grid<'a> {
    /// The symbols of the kernel and of the other functions that its threads are in.
    pub fn functions(&self) -> Vec<&'a str> {
        let addresses = self.lanes().flat_map(|lane| &lane.stack).dedup();
        let errors = self.warps().filter_map(|warp| warp.error_address.as_ref());
        let symbols = addresses.chain(errors).filter_map(|&at| Some(self.locate(at)?.0));
        std::iter::once(self.symbol).chain(symbols).unique().collect()
    }

    /// Whether `other`, from another dump of the same process, is this launch.
    pub(crate) fn is_same_launch(&self, other: &Grid<'_>) -> bool {
        (self.gpu, self.id, self.symbol) == (other.gpu, other.id, other.symbol)
    }

    /// The shape and the arguments. `attributes` say where each argument starts.
    pub fn launch(&self, attributes: &Attributes) -> Launch {
        let parameters = attributes.of(self.symbol).into_iter().flat_map(|it| &it.parameters);
        let arguments = parameters.map_while(|parameter| {
            let rest = self.parameters.1.get(parameter.offset as usize..)?;
            Some(rest.get(..parameter.size as usize)?.to_vec().into())
        });
        Launch {
            grid: Some(self.size),
            block: Some(self.block.dimensions()),
            cluster: Some(self.cluster),
            arguments: arguments.collect(),
            ..Launch::default()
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

    pub(crate) fn warps(&self) -> impl Iterator<Item = &DumpedWarp<'a>> {
        self.blocks.iter().flat_map(|block| &block.warps)
    }

    pub(crate) fn lanes(&self) -> impl Iterator<Item = &Lane<'a>> {
        self.warps().flat_map(|warp| &warp.lanes)
    }

    /// The function that contains an address, and the offset into it.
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
        (self.global_memory.0)(address, size)
    }
}

impl ResidentBlock<'_> {
    /// Up to eight bytes of its shared memory, if the dump has them.
    pub(crate) fn shared(&self, offset: u32, size: u32) -> Option<u64> {
        number(self.shared_memory, offset as usize, size)
    }
}

impl DumpedWarp<'_> {
    /// The mask of the lanes that have not exited.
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
