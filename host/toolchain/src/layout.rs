//! Finds the GPU code in a binary. Only sections of other data are read into memory, one at a time.

use std::{fs::File, ops::Range, os::unix::fs::FileExt};

use object::{
    Endianness, Object, ObjectKind, ObjectSection, ReadCache, ReadRef, SectionKind,
    read::{archive::ArchiveFile, elf::ElfFile64},
};
use warplock_formats::{
    Piece,
    fatbin::{self, Fatbin, Kind},
};

const ARCHIVE: &[u8] = b"!<arch>\n";
const ELF64: &[u8] = b"\x7fELF\x02";
const SECTION: &str = ".nv_fatbin";
const RELOCATABLE_SECTION: &str = "__nv_relfatbin";
const UNREADABLE: &str = "it cannot be read";
pub(crate) const BROKEN_FATBIN: &str = "a fatbin in it is not whole";

/// What is wrong with a file.
type Damage = &'static str;

/// The GPU code of a binary.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// Each holds one translation unit.
    pub(crate) pieces: Vec<Piece>,
    /// Whether it has `-rdc` code, whose PTX and linked cubin lie in different fatbins.
    pub(crate) is_relocatable: bool,
    /// Whether it has code that only the linker will compile.
    pub(crate) awaits_linking: bool,
}

impl Layout {
    pub(crate) fn of(binary: &File) -> Result<Self, Damage> {
        let file = ReadCache::new(binary);
        let length = file.len().map_err(|()| UNREADABLE)?;
        let mut layout = Self::default();
        for object in objects(&file, length)? {
            let starts_with =
                |magic: &[u8]| file.read_bytes_at(object.start, magic.len() as u64) == Ok(magic);
            if starts_with(&fatbin::MAGIC) {
                layout.add_fatbins(&file, object, true)?;
            } else if starts_with(ELF64) {
                layout.add_sections(binary, &file, object)?;
            } else {
                layout.add_data(binary, object)?;
            }
        }
        Ok(layout)
    }

    fn add_sections(
        &mut self,
        binary: &File,
        file: &ReadCache<&File>,
        object: Range<u64>,
    ) -> Result<(), Damage> {
        const BROKEN: &str = "its sections cannot be read";
        let elf =
            ElfFile64::<Endianness, _>::parse(file.range(object.start, object.end - object.start));
        let elf = elf.map_err(|_| BROKEN)?;
        let is_cubin =
            file.read_bytes_at(object.start, 20).is_ok_and(warplock_formats::cubin::is_cubin);
        if is_cubin || elf.sections().next().is_none() {
            return self.add_data(binary, object);
        }
        for section in elf.sections() {
            let Some((offset, size)) = section.file_range() else { continue };
            let start = object.start.saturating_add(offset);
            let range = Some(start..start.saturating_add(size)).filter(|it| it.end <= object.end);
            match (section.name().map_err(|_| BROKEN)?, range.ok_or(BROKEN)?) {
                (name @ (SECTION | RELOCATABLE_SECTION), range) => {
                    self.add_fatbins(file, range, elf.kind() == ObjectKind::Relocatable)?;
                    self.is_relocatable |= name == RELOCATABLE_SECTION;
                }
                (name, _) if section.kind() == SectionKind::Text || name.starts_with(".debug") => {}
                (_, range) => self.add_data(binary, range)?,
            }
        }
        Ok(())
    }

    /// The linker lays each object's fatbin after the last, with zeros between them.
    fn add_fatbins<'a>(
        &mut self,
        file: impl ReadRef<'a>,
        mut section: Range<u64>,
        is_unlinked: bool,
    ) -> Result<(), Damage> {
        const ALIGNMENT: u64 = 8;
        while section.start + ALIGNMENT <= section.end {
            if file.read_bytes_at(section.start, 4) == Ok(&[0; 4]) {
                section.start += ALIGNMENT;
                continue;
            }
            let Fatbin { range, entries } =
                Fatbin::read(file, section.clone()).ok_or(BROKEN_FATBIN)?;
            section.start += (range.end - range.start).next_multiple_of(ALIGNMENT);
            let has = |kind| entries.iter().any(|entry| entry.kind == kind);
            self.awaits_linking |=
                is_unlinked && has(Kind::LinkTime) && !has(Kind::Ptx) && !has(Kind::Cubin);
            self.pieces.extend((!entries.is_empty()).then_some(Piece::Fatbin(range)));
        }
        Ok(())
    }

    fn add_data(&mut self, binary: &File, range: Range<u64>) -> Result<(), Damage> {
        let mut data = vec![0; (range.end - range.start) as usize];
        binary.read_exact_at(&mut data, range.start).map_err(|_| UNREADABLE)?;
        let pieces = warplock_formats::pieces(&data).into_iter();
        self.pieces.extend(pieces.map(|piece| piece.shifted(range.start)));
        Ok(())
    }
}

/// The members of an archive, or else the whole file.
fn objects<'a>(file: impl ReadRef<'a>, length: u64) -> Result<Vec<Range<u64>>, Damage> {
    const CUT: &str = "a member of the archive is not whole";
    if file.read_bytes_at(0, ARCHIVE.len() as u64) != Ok(ARCHIVE) {
        return Ok(std::iter::once(0..length).collect());
    }
    let archive = ArchiveFile::parse(file).map_err(|_| CUT)?;
    let members = archive.members().map(|member| {
        let (start, size) = member.map_err(|_| CUT)?.file_range();
        Some(start..start.saturating_add(size)).filter(|it| it.end <= length).ok_or(CUT)
    });
    // Only the index shows that a member is missing altogether.
    let mut symbols = archive.symbols().map_err(|_| CUT)?.into_iter().flatten();
    let has_all = symbols.all(|symbol| symbol.is_ok_and(|symbol| symbol.offset().0 < length));
    if has_all { members.collect() } else { Err(CUT) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With an empty entry of each kind.
    fn fatbin(kinds: &[u8]) -> Vec<u8> {
        let entries =
            kinds.iter().flat_map(|&kind| [[kind, 0, 1, 1, 16, 0, 0, 0], [0; 8]].concat());
        let size = 16 * kinds.len() as u64;
        let header = [&fatbin::MAGIC[..], &[1, 0, 16, 0], &size.to_le_bytes()].concat();
        header.into_iter().chain(entries).collect()
    }

    fn layout(section: &[u8]) -> Result<Layout, Damage> {
        let mut layout = Layout::default();
        layout.add_fatbins(section, 0..section.len() as u64, true).map(|()| layout)
    }

    #[test]
    fn fatbins_are_found_past_padding() {
        let section = [fatbin(&[1]), vec![0; 8], fatbin(&[1, 2])].concat();
        assert_eq!(layout(&section).unwrap().pieces, [0..32, 40..88].map(Piece::Fatbin));
    }

    #[test]
    fn link_time_code_counts_only_where_there_is_nothing_else() {
        let awaits_linking = |kinds| layout(&fatbin(kinds)).unwrap().awaits_linking;
        assert_eq!([&[][..], &[8, 8], &[2, 8, 1]].map(awaits_linking), [false, true, false]);
    }

    #[test]
    fn a_cut_or_foreign_section_is_refused() {
        assert!(layout(&fatbin(&[1, 2])[..32]).is_err());
        assert!(layout(&[fatbin(&[1]), vec![1; 16]].concat()).is_err());
    }
}
