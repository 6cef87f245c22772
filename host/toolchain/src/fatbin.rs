//! Finds the fatbins in a binary without reading it into memory. Each holds one translation unit.

use std::{ops::Range, path::Path};

use object::{
    Endianness, Object, ObjectKind, ObjectSection, ReadCache, ReadRef,
    read::{archive::ArchiveFile, elf::ElfFile64},
};

const SECTION: &str = ".nv_fatbin";
const RELOCATABLE_SECTION: &str = "__nv_relfatbin";
const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
/// The magic number, a version, the header's size in two bytes and the contents' in eight.
const HEADER_BYTES: u64 = 16;
const ALIGNMENT: u64 = 8;

/// The kind of entry that `-dlto` makes, which is neither PTX nor a cubin.
const LTO_ENTRY: u16 = 8;

/// The fatbins of a binary.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub(crate) fatbins: Vec<Range<u64>>,
    /// Whether it has `-rdc` code, whose PTX and linked cubin lie in different fatbins.
    pub(crate) is_relocatable: bool,
    /// Whether an object has code that only the linker will compile.
    pub(crate) awaits_linking: bool,
}

impl Layout {
    /// That of an ELF file or an archive with fatbins, or `None` for anything that is not plainly one.
    pub(crate) fn of(binary: &Path) -> Option<Self> {
        let file = ReadCache::new(std::fs::File::open(binary).ok()?);
        let objects: Vec<_> = match ArchiveFile::parse(&file) {
            Ok(archive) if archive.is_thin() => return None,
            Ok(archive) => archive
                .members()
                .map(|member| Some(member.ok()?.file_range()))
                .collect::<Option<_>>()?,
            Err(_) => vec![(0, file.len().ok()?)],
        };
        let mut layout = Self::default();
        for (start, size) in objects {
            let elf = ElfFile64::<Endianness, _>::parse(file.range(start, size)).ok()?;
            for name in [SECTION, RELOCATABLE_SECTION] {
                let Some(section) = elf.section_by_name(name) else { continue };
                let (offset, size) = section.file_range()?;
                let first = start.checked_add(offset)?;
                let fatbins = in_section(&file, first..first.checked_add(size)?)?;
                layout.is_relocatable |= name == RELOCATABLE_SECTION;
                layout.awaits_linking |= elf.kind() == ObjectKind::Relocatable
                    && fatbins.iter().any(|fatbin| is_lto_only(&file, fatbin));
                layout.fatbins.extend(fatbins);
            }
        }
        Some(layout).filter(|layout| !layout.fatbins.is_empty())
    }
}

/// An entry starts with its kind, a version, its header's size in four bytes and its contents' in eight.
fn is_lto_only<'a>(file: impl ReadRef<'a>, fatbin: &Range<u64>) -> bool {
    let mut at = fatbin.start + HEADER_BYTES;
    let mut kinds = std::iter::from_fn(|| {
        let entry = file.read_bytes_at(at, HEADER_BYTES).ok().filter(|_| at < fatbin.end)?;
        let header = u64::from(u32::from_le_bytes(entry[4..8].try_into().ok()?)).max(HEADER_BYTES);
        at =
            at.checked_add(header)?.checked_add(u64::from_le_bytes(entry[8..].try_into().ok()?))?;
        Some(u16::from_le_bytes([entry[0], entry[1]]))
    });
    kinds.next() == Some(LTO_ENTRY) && kinds.all(|kind| kind == LTO_ENTRY)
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
    fn link_time_code_counts_only_where_there_is_nothing_else() {
        let is_lto = |kinds: &[u8]| {
            let entries = kinds.iter().map(|&kind| [[kind, 0, 1, 1, 16, 0, 0, 0], [0; 8]].concat());
            let bytes: Vec<u8> = fatbin(0).into_iter().chain(entries.flatten()).collect();
            is_lto_only(&bytes[..], &(0..bytes.len() as u64))
        };
        assert!(is_lto(&[8]) && is_lto(&[8, 8]));
        assert!(!is_lto(&[]) && !is_lto(&[2, 8]) && !is_lto(&[8, 1]));
    }

    #[test]
    fn a_cut_or_foreign_section_is_left_to_cuobjdump() {
        assert_eq!(found(&fatbin(24)[..32]), None);
        assert_eq!(found(&[fatbin(8), vec![1; 16]].concat()), None);
    }
}
