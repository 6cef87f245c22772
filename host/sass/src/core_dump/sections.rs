//! The tree of a dump's ELF sections. Most are tables, and each names the table row that is its parent.

use std::fmt;
use std::rc::Rc;

use itertools::Itertools;
use object::elf::{FileHeader64, SHT_LOUSER, SHT_STRTAB};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, ReadRef};
use warplock_formats::cubin::is_core_dump;

use super::{DumpError, number};

type Result<T> = std::result::Result<T, DumpError>;

/// A section's type, less `SHT_LOUSER`.
#[derive(Clone, Copy, Debug)]
pub(super) enum SectionKind {
    /// Stands for the ELF string table that holds the GPUs' names.
    Strings = 0,
    ManagedMemory = 1,
    GlobalMemory = 2,
    LocalMemory = 3,
    SharedMemory = 4,
    Registers = 5,
    Cubin = 6,
    RelocatedCubin = 7,
    Frames = 8,
    Devices = 9,
    Contexts = 10,
    Multiprocessors = 11,
    Grids = 12,
    Blocks = 13,
    Warps = 14,
    Lanes = 15,
    Modules = 16,
    Predicates = 17,
    Parameters = 18,
    UniformRegisters = 19,
    UniformPredicates = 20,
    ConstantBanks = 21,
}

/// These can run to gigabytes, so they are read on demand.
const LARGE: [SectionKind; 5] = [
    SectionKind::ManagedMemory,
    SectionKind::GlobalMemory,
    SectionKind::LocalMemory,
    SectionKind::Cubin,
    SectionKind::RelocatedCubin,
];

pub(super) struct Sections<'a> {
    /// Sorted by key.
    all: Vec<DumpSection<'a>>,
    /// Reads the file, given an offset and a size.
    read: Box<dyn Fn(u64, u64) -> Result<&'a [u8]> + 'a>,
}

struct DumpSection<'a> {
    /// The index of its parent's section, its parent's row there, and its own kind.
    key: [u32; 3],
    index: u32,
    address: u64,
    row_size: usize,
    offset: u64,
    size: u64,
    /// Empty for a [`LARGE`] kind.
    bytes: &'a [u8],
}

/// One row of a table. Newer drivers add fields at its end.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    section: u32,
    index: u32,
    bytes: &'a [u8],
}

impl<'a> Sections<'a> {
    pub(super) fn parse(file: impl ReadRef<'a> + 'a) -> Result<Self> {
        let read = move |at, size| file.read_bytes_at(at, size).map_err(|()| DumpError::CutShort);
        let length = file.len().map_err(|()| DumpError::CutShort)?;
        if !is_core_dump(read(0, length.min(size_of::<FileHeader64<LittleEndian>>() as u64))?) {
            return Err(DumpError::Foreign);
        }
        // The section table is written last, so it is what a cut file lacks.
        let mut all = section_table(file).map_err(|_| DumpError::CutShort)?;
        if all.iter().any(|it| it.offset.saturating_add(it.size) > length) {
            return Err(DumpError::CutShort);
        }
        all.sort_unstable_by_key(|it| it.offset);
        if all.iter().tuple_windows().any(|(a, b)| a.end() > b.offset) {
            return Err(DumpError::Damaged("its sections overlap"));
        }
        // Every thread has several sections, so adjacent ones are read together.
        let is_small = |it: &DumpSection<'_>| LARGE.iter().all(|&kind| kind as u32 != it.key[2]);
        let runs = all.chunk_by_mut(|a, b| is_small(a) && is_small(b) && a.end() == b.offset);
        for run in runs.filter(|run| is_small(&run[0])) {
            let mut rest = read(run[0].offset, run.iter().map(|it| it.size).sum())?;
            for section in run {
                (section.bytes, rest) = rest.split_at(section.size as usize);
            }
        }
        all.sort_unstable_by_key(|section| section.key);
        Ok(Self { all, read: Box::new(read) })
    }

    fn under(&self, parent: Row<'_>, kind: SectionKind) -> impl Iterator<Item = &DumpSection<'a>> {
        let key = [parent.section, parent.index, kind as u32];
        let first = self.all.partition_point(|section| section.key < key);
        self.all[first..].iter().take_while(move |section| section.key == key)
    }

    pub(super) fn rows(&self, parent: Row<'_>, kind: SectionKind) -> impl Iterator<Item = Row<'a>> {
        self.under(parent, kind).filter(|table| table.row_size > 0).flat_map(|table| {
            let rows = (0..).zip(table.bytes.chunks_exact(table.row_size));
            rows.map(|(index, bytes)| Row { section: table.index, index, bytes })
        })
    }

    /// Empty if the dump lacks that section.
    pub(super) fn bytes(&self, parent: Row<'_>, kind: SectionKind) -> &'a [u8] {
        self.under(parent, kind).next().map_or(&[], |section| section.bytes)
    }

    /// Reads a module's cubin from the file. Empty if the dump lacks it.
    pub(super) fn cubin(&self, module: Row<'_>, kind: SectionKind) -> Result<&'a [u8]> {
        self.under(module, kind).next().map_or(Ok(&[]), |it| (self.read)(it.offset, it.size))
    }

    pub(super) fn global_memory(self: Rc<Self>) -> GlobalMemory<'a> {
        GlobalMemory(Rc::new(move |address, size| {
            let length = u64::from(size.min(8));
            let ranges = [SectionKind::GlobalMemory, SectionKind::ManagedMemory]
                .map(|it| self.under(Row::ROOT, it));
            let offset = ranges.into_iter().flatten().find_map(|range| {
                let within = address.checked_sub(range.address)?;
                (within.checked_add(length)? <= range.size).then(|| range.offset + within)
            })?;
            number((self.read)(offset, length).ok()?, 0, size)
        }))
    }

    pub(super) fn string(&self, offset: u64) -> Option<&'a str> {
        let rest =
            self.bytes(Row::ROOT, SectionKind::Strings).get(usize::try_from(offset).ok()?..)?;
        std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()
    }
}

/// The sections that are not empty, with none of their bytes yet.
fn section_table<'a>(file: impl ReadRef<'a>) -> object::Result<Vec<DumpSection<'a>>> {
    let header = FileHeader64::<LittleEndian>::parse(file)?;
    let headers = header.section_headers(LittleEndian, file)?;
    let section_names = header.shstrndx(LittleEndian, file)?;
    let sections = (0..).zip(headers).filter_map(|(index, header)| {
        let kind = match header.sh_type(LittleEndian) {
            SHT_STRTAB if index != section_names => SectionKind::Strings as u32,
            other => other.0.checked_sub(SHT_LOUSER)?,
        };
        Some(DumpSection {
            key: [header.sh_link(LittleEndian), header.sh_info(LittleEndian), kind],
            index,
            address: header.sh_addr(LittleEndian),
            row_size: header.sh_entsize(LittleEndian) as usize,
            offset: header.sh_offset(LittleEndian),
            size: header.sh_size(LittleEndian),
            bytes: &[],
        })
    });
    Ok(sections.filter(|section| section.size > 0).collect())
}

impl DumpSection<'_> {
    fn end(&self) -> u64 {
        self.offset + self.size
    }
}

/// The GPU's global and managed memory, which stays in the file until a word of it is asked for.
#[derive(Clone)]
pub(super) struct GlobalMemory<'a>(pub Rc<dyn Fn(u64, u32) -> Option<u64> + 'a>);

impl fmt::Debug for GlobalMemory<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GlobalMemory").finish_non_exhaustive()
    }
}

impl Row<'_> {
    /// The parent of the top-level sections.
    pub(super) const ROOT: Row<'static> = Row { section: 0, index: 0, bytes: &[] };

    pub(super) fn u64(self, offset: usize) -> Result<u64> {
        number(self.bytes, offset, 8).ok_or(SHORT_ROW)
    }

    pub(super) fn u32(self, offset: usize) -> Result<u32> {
        number(self.bytes, offset, 4).map(|word| word as u32).ok_or(SHORT_ROW)
    }

    pub(super) fn xyz(self, offset: usize) -> Result<[u32; 3]> {
        Ok([self.u32(offset)?, self.u32(offset + 4)?, self.u32(offset + 8)?])
    }

    /// The address at `offset`, if the row has it and the flag at `validity` is set.
    pub(super) fn address_if_valid(self, offset: usize, validity: usize) -> Option<u64> {
        self.u64(offset).ok().filter(|_| self.u32(validity).is_ok_and(|flag| flag != 0))
    }
}

const SHORT_ROW: DumpError = DumpError::Damaged("the rows of a table are too short");
