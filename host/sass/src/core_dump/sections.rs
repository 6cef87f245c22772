//! The tree of a dump's sections. Most are tables, and each names the row of another that it belongs to.

use object::LittleEndian;
use object::elf::{FileHeader64, SHT_LOUSER};
use object::read::elf::{FileHeader, SectionHeader};
use warplock_formats::cubin::is_core_dump;

use super::{DumpError, number};

/// A section's type, less `SHT_LOUSER`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    ManagedMemory = 1,
    GlobalMemory = 2,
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

/// Sorted by their keys.
pub(super) struct Sections<'a>(Vec<Section<'a>>);

struct Section<'a> {
    /// The number of the section that it belongs to, the row there, and its kind.
    key: [u32; 3],
    number: u32,
    address: u64,
    row_size: usize,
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
    pub(super) fn parse(file: &'a [u8]) -> Result<Self, DumpError> {
        if !is_core_dump(file) {
            return Err(DumpError::Foreign);
        }
        // The table of sections is written last.
        let headers = FileHeader64::<LittleEndian>::parse(file)
            .and_then(|header| header.section_headers(LittleEndian, file))
            .map_err(|_| DumpError::CutShort)?;
        let (mut sections, mut room) = (Vec::with_capacity(headers.len()), file.len());
        for (number, header) in (0..).zip(headers) {
            let Some(kind) = header.sh_type(LittleEndian).0.checked_sub(SHT_LOUSER) else {
                continue;
            };
            let bytes = header.data(LittleEndian, file).map_err(|_| DumpError::CutShort)?;
            room =
                room.checked_sub(bytes.len()).ok_or(DumpError::Damaged("its sections overlap"))?;
            sections.push(Section {
                key: [header.sh_link(LittleEndian), header.sh_info(LittleEndian), kind],
                number,
                address: header.sh_addr(LittleEndian),
                row_size: header.sh_entsize(LittleEndian) as usize,
                bytes,
            });
        }
        sections.sort_unstable_by_key(|section| section.key);
        Ok(Self(sections))
    }

    fn under(&self, parent: Row<'_>, kind: Kind) -> impl Iterator<Item = &Section<'a>> {
        let key = [parent.section, parent.index, kind as u32];
        let first = self.0.partition_point(|section| section.key < key);
        self.0[first..].iter().take_while(move |section| section.key == key)
    }

    pub(super) fn rows(&self, parent: Row<'_>, kind: Kind) -> impl Iterator<Item = Row<'a>> {
        self.under(parent, kind).filter(|table| table.row_size > 0).flat_map(|table| {
            let rows = (0..).zip(table.bytes.chunks_exact(table.row_size));
            rows.map(|(index, bytes)| Row { section: table.number, index, bytes })
        })
    }

    /// Empty if the dump lacks that section.
    pub(super) fn bytes(&self, parent: Row<'_>, kind: Kind) -> &'a [u8] {
        self.under(parent, kind).next().map_or(&[], |section| section.bytes)
    }

    /// Each piece of memory, with its address.
    pub(super) fn memory(&self, kind: Kind) -> impl Iterator<Item = (u64, &'a [u8])> {
        self.under(Row::ROOT, kind).map(|section| (section.address, section.bytes))
    }
}

impl Row<'_> {
    /// What the sections that have no parent belong to.
    pub(super) const ROOT: Row<'static> = Row { section: 0, index: 0, bytes: &[] };

    pub(super) fn u64(self, offset: usize) -> Result<u64, DumpError> {
        number(self.bytes, offset, 8).ok_or(SHORT_ROW)
    }

    pub(super) fn u32(self, offset: usize) -> Result<u32, DumpError> {
        number(self.bytes, offset, 4).map(|word| word as u32).ok_or(SHORT_ROW)
    }

    pub(super) fn xyz(self, offset: usize) -> Result<[u32; 3], DumpError> {
        Ok([self.u32(offset)?, self.u32(offset + 4)?, self.u32(offset + 8)?])
    }
}

const SHORT_ROW: DumpError = DumpError::Damaged("the rows of a table are too short");
