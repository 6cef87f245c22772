//! Walks the tables from the devices down to the lanes. Each constant is the offset of a field in its row.

use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;
use object::{Object, ObjectSection, ReadRef};
use rustc_hash::FxHashMap;

use super::sections::{Row, SectionKind, Sections};
use super::{
    CoreDump, DumpError, DumpedRegisters, DumpedWarp, Exception, Gpu, Grid, Lane, ResidentBlock,
};
use crate::BlockShape;

type Result<T> = std::result::Result<T, DumpError>;

/// The id of a context, a module or a grid. A block has its grid's id there.
const ID: usize = 0;
const DEVICE_NUMBER: usize = 24;

impl<'a> CoreDump<'a> {
    /// Reads the tables, the registers, shared memory, and the code of the kernels that were running.
    ///
    /// # Errors
    /// If `file` is not a whole GPU core dump.
    pub fn parse(file: impl ReadRef<'a> + 'a) -> Result<Self> {
        let reader = Reader { sections: Rc::new(Sections::parse(file)?) };
        let devices = reader.sections.rows(Row::ROOT, SectionKind::Devices).collect_vec();
        if devices.is_empty() {
            return Err(DumpError::Damaged("it names no GPU"));
        }
        let is_used =
            |device: &Row<'_>| reader.sections.rows(*device, SectionKind::Contexts).count() > 0;
        let gpus = devices.iter().copied().filter(is_used).map(|device| reader.gpu(device));
        let grids = devices.iter().map(|&device| reader.grids(device));
        Ok(Self { gpus: gpus.try_collect()?, grids: grids.flatten_ok().try_collect()? })
    }
}

struct Reader<'a> {
    sections: Rc<Sections<'a>>,
}

impl<'a> Reader<'a> {
    fn gpu(&self, device: Row<'a>) -> Result<Gpu> {
        const NAME: usize = 0;
        const PCI_BUS: usize = 28;
        const PCI_DEVICE: usize = 32;
        Ok(Gpu {
            number: device.u32(DEVICE_NUMBER)?,
            name: self.sections.string(device.u64(NAME)?).unwrap_or("no name").to_owned(),
            pci: format!("{:02x}:{:02x}", device.u32(PCI_BUS)?, device.u32(PCI_DEVICE)?),
            exception: self.exceptions(device).next().map(|(exception, _)| exception),
        })
    }

    /// What the multiprocessors report, from driver 555 on, with the instruction's address if that is known.
    fn exceptions(&self, device: Row<'a>) -> impl Iterator<Item = (Exception, Option<u64>)> {
        const EXCEPTION: usize = 8;
        const IS_ERROR_ADDRESS_VALID: usize = 12;
        const ERROR_ADDRESS: usize = 16;
        self.sections.rows(device, SectionKind::Multiprocessors).filter_map(|row| {
            let exception = Exception::from_code(row.u32(EXCEPTION).ok()?)?;
            Some((exception, row.address_if_valid(ERROR_ADDRESS, IS_ERROR_ADDRESS_VALID)))
        })
    }

    fn grids(&self, device: Row<'a>) -> Result<Vec<Grid<'a>>> {
        let mut resident = FxHashMap::<u64, Vec<_>>::default();
        let mut is_full = true;
        for multiprocessor in self.sections.rows(device, SectionKind::Multiprocessors) {
            let mut blocks = self.sections.rows(multiprocessor, SectionKind::Blocks).peekable();
            is_full &= blocks.peek().is_some();
            for block in blocks {
                resident.entry(block.u64(ID)?).or_default().push(block);
            }
        }
        let exceptions = self.exceptions(device).filter_map(|(it, address)| Some((it, address?)));
        let exceptions = exceptions.unique().collect_vec();
        let mut grids = Vec::new();
        for row in self.sections.rows(device, SectionKind::Grids) {
            let blocks = resident.remove(&row.u64(ID)?).unwrap_or_default();
            if blocks.is_empty() && exceptions.is_empty() {
                continue;
            }
            let mut grid = self.grid(device, row)?;
            let is_own = |address| grid.locate(address).is_some_and(|(it, _)| it == grid.symbol);
            grid.exceptions = exceptions.iter().copied().filter(|it| is_own(it.1)).collect();
            grid.is_gpu_full = is_full;
            grid.blocks = blocks.into_iter().map(|it| self.block(it, grid.block)).try_collect()?;
            grid.blocks.retain(|block| !block.warps.is_empty());
            grid.blocks.sort_by_key(|ResidentBlock { index: [x, y, z], .. }| [*z, *y, *x]);
            grids.extend((!grid.blocks.is_empty() || !grid.exceptions.is_empty()).then_some(grid));
        }
        if let [only] = &mut grids[..] {
            only.is_alone = true;
        }
        resident.is_empty().then_some(grids).ok_or(DumpError::Damaged("a block has no launch"))
    }

    fn grid(&self, device: Row<'a>, row: Row<'a>) -> Result<Grid<'a>> {
        const ENTRY: usize = 24;
        const MODULE: usize = 32;
        const PARAMETERS: usize = 48;
        const SIZE: usize = 72;
        const BLOCK: usize = 84;
        const CLUSTER: usize = 104;
        const CONTEXT_SHARED_WINDOW: usize = 8;
        const BANK_ADDRESS: usize = 0;
        const BANK_NUMBER: usize = 12;

        let no_code = DumpError::Damaged("it lacks the code of a kernel");
        let (entry, handle) = (row.u64(ENTRY)?, row.u64(MODULE)?);
        let mut modules = self.sections.rows(device, SectionKind::Contexts).flat_map(|context| {
            self.sections.rows(context, SectionKind::Modules).map(move |module| (context, module))
        });
        let (context, module) = modules.find(|(_, it)| it.u64(ID) == Ok(handle)).ok_or(no_code)?;
        let built = self.sections.cubin(module, SectionKind::Cubin)?;
        let relocated = self.sections.cubin(module, SectionKind::RelocatedCubin)?;
        let code = code(relocated).ok_or(no_code)?;
        let [x, y, z] = row.xyz(BLOCK)?;
        let banks = self.sections.rows(row, SectionKind::ConstantBanks);
        let banks = banks.map(|bank| Ok((bank.u32(BANK_NUMBER)?, bank.u64(BANK_ADDRESS)?)));
        Ok(Grid {
            gpu: device.u32(DEVICE_NUMBER)?,
            id: row.u64(ID)?,
            symbol: code.iter().find(|(range, _)| range.contains(&entry)).ok_or(no_code)?.1,
            cubin: if built.is_empty() { relocated } else { built },
            block: BlockShape::new(x, y, z).map_err(|_| MISFIT)?,
            size: row.xyz(SIZE)?,
            // A launch without clusters has zeros here, and drivers before 525 lack the field.
            cluster: row.xyz(CLUSTER).unwrap_or_default().map(|side| side.max(1)),
            blocks: Vec::new(),
            exceptions: Vec::new(),
            is_gpu_full: false,
            is_alone: false,
            code,
            parameters: (row.u32(PARAMETERS)?, self.sections.bytes(row, SectionKind::Parameters)),
            banks: banks.try_collect()?,
            shared_window: Some(context.u64(CONTEXT_SHARED_WINDOW)?).filter(|&start| start != 0),
            global_memory: Rc::clone(&self.sections).global_memory(),
        })
    }

    fn block(&self, row: Row<'a>, shape: BlockShape) -> Result<ResidentBlock<'a>> {
        const INDEX: usize = 8;
        let warps = self.sections.rows(row, SectionKind::Warps).map(|warp| self.warp(warp, shape));
        let mut warps: Vec<_> = warps.flatten_ok().try_collect()?;
        warps.sort_by_key(|warp| warp.number);
        if warps.iter().tuple_windows().any(|(a, b)| a.number == b.number) {
            return Err(MISFIT);
        }
        let shared_memory = self.sections.bytes(row, SectionKind::SharedMemory);
        Ok(ResidentBlock { index: row.xyz(INDEX)?, shared_memory, warps })
    }

    /// `None` if all its lanes have exited.
    fn warp(&self, row: Row<'a>, shape: BlockShape) -> Result<Option<DumpedWarp<'a>>> {
        const ERROR_ADDRESS: usize = 0;
        const ACTIVE: usize = 16;
        const IS_HALTED: usize = 20;
        const IS_ERROR_ADDRESS_VALID: usize = 24;
        const REGISTER_COUNT: usize = 32;
        let lanes: Vec<_> = self
            .sections
            .rows(row, SectionKind::Lanes)
            .map(|lane| self.lane(lane))
            .try_collect()?;
        let Some(first) = lanes.first() else { return Ok(None) };
        let warp = DumpedWarp {
            number: shape.place_of(first.thread).ok_or(MISFIT)? / 32,
            active: row.u32(ACTIVE)?,
            is_halted: row.u32(IS_HALTED)? != 0,
            error_address: row.address_if_valid(ERROR_ADDRESS, IS_ERROR_ADDRESS_VALID),
            register_count: row.u32(REGISTER_COUNT).ok(),
            registers: self
                .registers(row, [SectionKind::UniformRegisters, SectionKind::UniformPredicates]),
            lanes,
        };
        (warp.live().count_ones() as usize == warp.lanes.len()).then_some(Some(warp)).ok_or(MISFIT)
    }

    fn lane(&self, row: Row<'a>) -> Result<Lane<'a>> {
        const NEXT_INSTRUCTION: usize = 0;
        const NUMBER: usize = 16;
        const THREAD: usize = 20;
        const EXCEPTION: usize = 32;
        const FRAME_RETURN: usize = 8;
        let returns =
            self.sections.rows(row, SectionKind::Frames).map(|frame| frame.u64(FRAME_RETURN));
        Ok(Lane {
            number: Some(row.u32(NUMBER)?).filter(|&number| number < 32).ok_or(MISFIT)?,
            thread: row.xyz(THREAD)?,
            exception: Exception::from_code(row.u32(EXCEPTION)?),
            stack: std::iter::once(row.u64(NEXT_INSTRUCTION)).chain(returns).try_collect()?,
            registers: self.registers(row, [SectionKind::Registers, SectionKind::Predicates]),
        })
    }

    fn registers(&self, owner: Row<'a>, kinds: [SectionKind; 2]) -> DumpedRegisters<'a> {
        let [general, predicates] = kinds.map(|kind| self.sections.bytes(owner, kind));
        DumpedRegisters { general, predicates }
    }
}

const MISFIT: DumpError = DumpError::Damaged("its threads do not fit their blocks");

/// The address range at which the driver loaded each function of a cubin. With lazy loading, some have none.
fn code(relocated: &[u8]) -> Option<Vec<(Range<u64>, &str)>> {
    let file = object::File::parse(relocated).ok()?;
    let functions =
        file.sections().filter(|section| section.address() != 0).filter_map(|section| {
            let end = section.address().checked_add(section.size())?;
            Some((section.address()..end, section.name().ok()?.strip_prefix(".text.")?))
        });
    Some(functions.sorted_by_key(|(range, _)| range.start).collect())
}
