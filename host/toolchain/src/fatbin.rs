//! Finds the fatbins in a binary without reading it into memory. Each holds one translation unit.

use std::ops::Range;

use object::{
    Endianness, Object, ObjectKind, ObjectSection, ReadCache, ReadRef,
    read::{archive::ArchiveFile, elf::ElfFile64},
};

const ARCHIVE: &[u8] = b"!<arch>\n";
const ELF64: &[u8] = b"\x7fELF\x02";
const SECTION: &str = ".nv_fatbin";
const RELOCATABLE_SECTION: &str = "__nv_relfatbin";
const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
/// The magic number, a version, the header's size in two bytes and the contents' in eight.
const HEADER_BYTES: u64 = 16;
const ALIGNMENT: u64 = 8;

/// The kinds of entry. `-dlto` makes the last, which is neither PTX nor a cubin.
const PTX_ENTRY: u16 = 1;
const CUBIN_ENTRY: u16 = 2;
const LTO_ENTRY: u16 = 8;

/// The fatbins of a binary.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub(crate) fatbins: Vec<Range<u64>>,
    /// The cubins and the PTX modules in them.
    pub(crate) entries: usize,
    /// Whether it has `-rdc` code, whose PTX and linked cubin lie in different fatbins.
    pub(crate) is_relocatable: bool,
    /// Whether an object has code that only the linker will compile.
    pub(crate) awaits_linking: bool,
    /// Whether it has code of any other kind.
    pub(crate) has_foreign_code: bool,
}

impl Layout {
    /// That of a fatbin, an ELF file or an archive, or else what is wrong with the file.
    pub(crate) fn of(binary: std::fs::File) -> Result<Self, &'static str> {
        let file = ReadCache::new(binary);
        let length = file.len().map_err(|()| "it cannot be read")?;
        let mut layout = Self::default();
        if file.read_bytes_at(0, 4) == Ok(&MAGIC) {
            layout.add(&file, 0..length, true)?;
            return Ok(layout);
        }
        for (start, size) in objects(&file, length)? {
            let object = file.range(start, size);
            if object.read_bytes_at(0, ELF64.len() as u64) != Ok(ELF64) {
                continue;
            }
            let elf = ElfFile64::<Endianness, _>::parse(object)
                .map_err(|_| "its sections cannot be read")?;
            for name in [SECTION, RELOCATABLE_SECTION] {
                let Some((offset, size)) = elf.section_by_name(name).and_then(|it| it.file_range())
                else {
                    continue;
                };
                let first = start.saturating_add(offset);
                layout.add(
                    &file,
                    first..first.saturating_add(size),
                    elf.kind() == ObjectKind::Relocatable,
                )?;
                layout.is_relocatable |= name == RELOCATABLE_SECTION;
            }
        }
        Ok(layout)
    }

    fn add<'a>(
        &mut self,
        file: impl ReadRef<'a>,
        section: Range<u64>,
        is_unlinked: bool,
    ) -> Result<(), &'static str> {
        for fatbin in in_section(file, section).ok_or("a fatbin in it is not whole")? {
            let kinds = kinds(file, &fatbin);
            let entries =
                kinds.iter().filter(|kind| [PTX_ENTRY, CUBIN_ENTRY].contains(kind)).count();
            self.entries += entries;
            self.awaits_linking |= is_unlinked && entries == 0 && kinds.contains(&LTO_ENTRY);
            self.has_foreign_code |=
                kinds.iter().any(|kind| ![PTX_ENTRY, CUBIN_ENTRY, LTO_ENTRY].contains(kind));
            self.fatbins.push(fatbin);
        }
        Ok(())
    }
}

/// Where the members of an archive start and how long they are, or else the whole file.
fn objects<'a>(file: impl ReadRef<'a>, length: u64) -> Result<Vec<(u64, u64)>, &'static str> {
    const CUT: &str = "a member of the archive is not whole";
    if file.read_bytes_at(0, ARCHIVE.len() as u64) != Ok(ARCHIVE) {
        return Ok(vec![(0, length)]);
    }
    let archive = ArchiveFile::parse(file).map_err(|_| CUT)?;
    let members = archive.members().map(|member| Ok(member.map_err(|_| CUT)?.file_range()));
    let members = members.collect::<Result<Vec<_>, &str>>()?;
    // Only the index shows that a member is missing altogether.
    let mut symbols = archive.symbols().map_err(|_| CUT)?.into_iter().flatten();
    let is_whole = members.iter().all(|&(start, size)| start.saturating_add(size) <= length)
        && symbols.all(|symbol| symbol.is_ok_and(|symbol| symbol.offset().0 < length));
    if is_whole { Ok(members) } else { Err(CUT) }
}

/// An entry starts with its kind, a version, its header's size in four bytes and its contents' in eight.
fn kinds<'a>(file: impl ReadRef<'a>, fatbin: &Range<u64>) -> Vec<u16> {
    let mut at = fatbin.start + HEADER_BYTES;
    let kinds = std::iter::from_fn(|| {
        let entry = file.read_bytes_at(at, HEADER_BYTES).ok().filter(|_| at < fatbin.end)?;
        let header = u64::from(u32::from_le_bytes(entry[4..8].try_into().ok()?)).max(HEADER_BYTES);
        at =
            at.checked_add(header)?.checked_add(u64::from_le_bytes(entry[8..].try_into().ok()?))?;
        Some(u16::from_le_bytes([entry[0], entry[1]]))
    });
    kinds.collect()
}

/// The linker lays each object's fatbin after the last, with zeros between them.
fn in_section<'a>(file: impl ReadRef<'a>, section: Range<u64>) -> Option<Vec<Range<u64>>> {
    let (mut at, mut fatbins) = (section.start, Vec::new());
    while section.end.saturating_sub(at) >= HEADER_BYTES {
        let header = file.read_bytes_at(at, HEADER_BYTES).ok()?;
        let mut size = ALIGNMENT;
        if header[..4] != [0; 4] {
            let contents = u64::from_le_bytes(header[8..].try_into().ok()?);
            size = contents.checked_add(HEADER_BYTES).filter(|&size| size <= section.end - at)?;
            fatbins.push(header.starts_with(&MAGIC).then_some(at..at + size)?);
        }
        at += size.next_multiple_of(ALIGNMENT);
    }
    Some(fatbins)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fatbin(contents: usize) -> Vec<u8> {
        [&MAGIC[..], &[1, 0, 16, 0], &(contents as u64).to_le_bytes(), &vec![7; contents]].concat()
    }

    fn found(bytes: &[u8]) -> Option<Vec<Range<u64>>> {
        in_section(bytes, 0..bytes.len() as u64)
    }

    #[test]
    fn fatbins_are_found_past_padding() {
        assert_eq!(found(&[fatbin(8), vec![0; 8], fatbin(24)].concat()), Some(vec![0..24, 32..72]));
    }

    #[test]
    fn link_time_code_counts_only_where_there_is_nothing_else_and_foreign_code_always() {
        let layout = |kinds: &[u8]| {
            let entries = kinds.iter().map(|&kind| [[kind, 0, 1, 1, 16, 0, 0, 0], [0; 8]].concat());
            let header = fatbin(16 * kinds.len()).into_iter().take(16);
            let bytes: Vec<u8> = header.chain(entries.flatten()).collect();
            let mut layout = Layout::default();
            layout.add(&bytes[..], 0..bytes.len() as u64, true).unwrap();
            (layout.entries, layout.awaits_linking, layout.has_foreign_code)
        };
        assert_eq!(layout(&[]), (0, false, false));
        assert_eq!(layout(&[8, 8]), (0, true, false));
        assert_eq!(layout(&[2, 8, 1]), (2, false, false));
        assert_eq!(layout(&[2, 128]), (1, false, true));
    }

    #[test]
    fn a_cut_or_foreign_section_is_refused() {
        assert_eq!(found(&fatbin(24)[..32]), None);
        assert_eq!(found(&[fatbin(8), vec![1; 16]].concat()), None);
    }
}
