//! Finds the fatbins in a large binary without reading it into memory.

use std::{ops::Range, path::Path};

use object::{
    Endianness, Object, ObjectSection, ReadCache, ReadRef,
    read::{archive::ArchiveFile, elf::ElfFile64},
};

const SECTIONS: [&str; 2] = [".nv_fatbin", "__nv_relfatbin"];
const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
/// The magic number, a version, the header's size in two bytes and the contents' in eight.
const HEADER_BYTES: u64 = 16;
const ALIGNMENT: u64 = 8;

/// Where the fatbins of an ELF file or an archive lie, or `None` if it is anything but plainly that.
pub(crate) fn ranges(binary: &Path) -> Option<Vec<Range<u64>>> {
    let file = ReadCache::new(std::fs::File::open(binary).ok()?);
    let objects: Vec<_> = match ArchiveFile::parse(&file) {
        Ok(archive) => archive
            .members()
            .map(|member| Some(member.ok()?.file_range()))
            .collect::<Option<_>>()?,
        Err(_) => vec![(0, file.len().ok()?)],
    };
    let mut fatbins = Vec::new();
    for (start, size) in objects {
        let elf = ElfFile64::<Endianness, _>::parse(file.range(start, size)).ok()?;
        for section in SECTIONS.iter().filter_map(|name| elf.section_by_name(name)) {
            let (offset, size) = section.file_range()?;
            let first = start.checked_add(offset)?;
            fatbins.extend(in_section(&file, first..first.checked_add(size)?)?);
        }
    }
    Some(fatbins).filter(|fatbins| !fatbins.is_empty())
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
    fn a_cut_or_foreign_section_is_left_to_cuobjdump() {
        assert_eq!(found(&fatbin(24)[..32]), None);
        assert_eq!(found(&[fatbin(8), vec![1; 16]].concat()), None);
    }
}
