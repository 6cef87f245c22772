//! Checks that an image is whole, since the driver is given no length and trusts the sizes inside it.

use object::{
    LittleEndian,
    elf::FileHeader64,
    read::elf::{FileHeader, ProgramHeader, SectionHeader},
};

use crate::{Error, Result};

const ELF: &[u8] = b"\x7fELF";
const FATBIN: &[u8] = &0xba55_ed50_u32.to_le_bytes();

/// A fatbin's header, and that of each entry in it, ends no sooner than the size of its contents.
const SHORTEST_HEADER: usize = 16;

pub(crate) fn check(image: &[u8]) -> Result<()> {
    let (is_whole, reason) = if image.starts_with(ELF) {
        (check_cubin(image).is_some(), "the cubin is cut short or damaged")
    } else if image.starts_with(FATBIN) {
        (check_fatbin(image).is_some(), "the fatbin is cut short or damaged")
    } else {
        // The driver knows other formats, which hold pointers. None begins as UTF-8 does.
        (str::from_utf8(image).is_ok(), "it is not a cubin, a fatbin or the text of PTX")
    };
    if is_whole { Ok(()) } else { Err(Error::BadImage { reason }) }
}

fn check_cubin(cubin: &[u8]) -> Option<()> {
    let header = FileHeader64::<LittleEndian>::parse(cubin).ok()?;
    let endian = header.endian().ok()?;
    for section in header.section_headers(endian, cubin).ok()? {
        section.data(endian, cubin).ok()?;
    }
    for segment in header.program_headers(endian, cubin).ok()? {
        segment.data(endian, cubin).ok()?;
    }
    Some(())
}

fn check_fatbin(fatbin: &[u8]) -> Option<()> {
    let header_size = u16::from_le_bytes(field(fatbin, 6)?);
    let (mut entries, _) = split_contents(fatbin, header_size.into())?;
    while !entries.is_empty() {
        let header_size = u32::from_le_bytes(field(entries, 4)?);
        let (code, rest) = split_contents(entries, header_size.try_into().ok()?)?;
        if code.starts_with(ELF) {
            check_cubin(code)?;
        }
        entries = rest;
    }
    Some(())
}

/// The contents of the fatbin or entry at the start of `bytes`, and what follows them.
fn split_contents(bytes: &[u8], header_size: usize) -> Option<(&[u8], &[u8])> {
    let (header, rest) = bytes.split_at_checked(header_size)?;
    let size = u64::from_le_bytes(field(header, SHORTEST_HEADER - size_of::<u64>())?);
    rest.split_at_checked(size.try_into().ok()?)
}

fn field<const SIZE: usize>(bytes: &[u8], offset: usize) -> Option<[u8; SIZE]> {
    bytes.get(offset..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_fields(size: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
        let mut bytes = vec![0; size];
        for &(offset, field) in fields {
            bytes[offset..][..field.len()].copy_from_slice(field);
        }
        bytes
    }

    /// A header, a table of one section, and the 8 bytes of that section.
    fn cubin() -> Vec<u8> {
        let (identity, table, section) = (b"\x7fELF\x02\x01\x01", 64, 128);
        let header = [(0, &identity[..]), (40, &[table]), (58, &[64]), (60, &[1])];
        with_fields(136, &[&header[..], &[(68, &[1]), (88, &[section]), (96, &[8])]].concat())
    }

    fn fatbin(code: &[u8]) -> Vec<u8> {
        let [entry, all] = [code.len(), 64 + code.len()].map(|size| (size as u64).to_le_bytes());
        let fields = [(0, FATBIN), (6, &[16]), (8, &all), (20, &[64]), (24, &entry), (80, code)];
        with_fields(80 + code.len(), &fields)
    }

    #[test]
    fn an_image_that_is_cut_anywhere_is_refused() {
        for image in [cubin(), fatbin(&cubin()), fatbin(b".version 8.7\0")] {
            check(&image).unwrap();
            for len in 4..image.len() {
                let error = check(&image[..len]).unwrap_err().to_string();
                assert!(error.contains("is cut short"), "{len}: {error}");
            }
        }
    }

    #[test]
    fn the_entries_of_a_fatbin_must_be_whole_too() {
        assert!(check(&fatbin(&cubin()[..130])).is_err());
        for (offset, wrong) in [(20, 0), (24, 200)] {
            let mut image = fatbin(b"code");
            image[offset] = wrong;
            assert!(check(&image).is_err(), "{offset}");
        }
    }

    #[test]
    fn anything_else_must_be_text() {
        check(b".version 8.7\r\n\0").unwrap();
        for holds_pointers in [0x4662_43b1_u32, 0x1ee5_5a01] {
            assert!(check(&holds_pointers.to_le_bytes()).is_err());
        }
    }
}
