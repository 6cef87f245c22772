//! Checks that an image is whole, since the driver is given no length and trusts the sizes inside it.

use warplock_formats::{
    cubin::{self, ELF_MAGIC},
    fatbin::{self, Fatbin},
};

use crate::{Error, Result};

pub(crate) fn check(image: &[u8]) -> Result<()> {
    let (is_whole, reason) = if image.starts_with(ELF_MAGIC) {
        (cubin::length(image).is_some(), "the cubin is cut short or damaged")
    } else if image.starts_with(&fatbin::MAGIC) {
        (is_whole_fatbin(image), "the fatbin is cut short or damaged")
    } else {
        // The driver knows other formats, which hold pointers. None begins as UTF-8 does.
        (str::from_utf8(image).is_ok(), "it is not a cubin, a fatbin or the text of PTX")
    };
    if is_whole { Ok(()) } else { Err(Error::BadImage { reason }) }
}

fn is_whole_fatbin(image: &[u8]) -> bool {
    Fatbin::read(image, 0..image.len() as u64).is_some_and(|fatbin| {
        let contents = fatbin.entries.into_iter().map(|entry| entry.contents);
        let mut codes = contents.map(|range| &image[range.start as usize..range.end as usize]);
        codes.all(|code| !code.starts_with(ELF_MAGIC) || cubin::length(code).is_some())
    })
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
        let fields =
            [(0, &fatbin::MAGIC[..]), (6, &[16]), (8, &all), (20, &[64]), (24, &entry), (80, code)];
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
    fn shared_memory_in_relocatable_code_takes_no_room() {
        let mut image = cubin();
        (image[68], image[71], image[97]) = (0x0a, 0x70, 0x80);
        check(&image).unwrap();
    }

    #[test]
    fn anything_else_must_be_text() {
        check(b".version 8.7\r\n\0").unwrap();
        for holds_pointers in [0x4662_43b1_u32, 0x1ee5_5a01] {
            assert!(check(&holds_pointers.to_le_bytes()).is_err());
        }
    }
}
