//! Tells the kinds of archive and of compressed file apart by how they start.

const ZIP: &[u8] = b"PK\x03\x04";

/// A file that holds others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Container {
    Zip,
    Tar,
    Gzip,
    Zstd,
    /// A static library that only names its members.
    Thin,
    /// One that cannot be opened here, with the name of its format.
    Other(&'static str),
}

impl Container {
    pub(super) fn of(head: &[u8]) -> Option<Self> {
        const MAGICS: [(usize, &[u8], Container); 14] = [
            (257, b"ustar\0", Container::Tar),
            (257, b"ustar  \0", Container::Tar),
            (0, ZIP, Container::Zip),
            (0, b"\x1f\x8b\x08", Container::Gzip),
            (0, b"\x28\xb5\x2f\xfd", Container::Zstd),
            // A skippable frame, which pzstd puts first.
            (1, b"\x2a\x4d\x18", Container::Zstd),
            (0, b"!<thin>\n", Container::Thin),
            (0, b"!<arch>\ndebian-binary", Container::Other("deb")),
            (0, b"\xed\xab\xee\xdb", Container::Other("rpm")),
            (0, b"\xfd7zXZ\0", Container::Other("xz")),
            (4, b"1AY&SY", Container::Other("bzip2")),
            (0, b"\x04\x22\x4d\x18", Container::Other("lz4")),
            (0, b"7z\xbc\xaf\x27\x1c", Container::Other("7z")),
            (0, b"Rar!\x1a\x07", Container::Other("rar")),
        ];
        let has = |offset: usize, magic: &[u8]| {
            head.get(offset..).is_some_and(|it| it.starts_with(magic))
        };
        let marked = MAGICS.iter().find(|(offset, magic, _)| has(*offset, magic));
        (marked.map(|(.., container)| *container))
            .or_else(|| starts_with_tar_header(head).then_some(Self::Tar))
            // LZMA has no magic number, but xz's always starts with the usual settings and an unknown length.
            .or_else(|| (has(0, b"\x5d\0\0") && has(5, &[0xff; 8])).then_some(Self::Other("lzma")))
            .or_else(|| Self::behind_script(head))
    }

    /// A script may carry an archive after its text, as Python's zipapps and many installers do.
    fn behind_script(head: &[u8]) -> Option<Self> {
        let has_zip = || head.windows(ZIP.len()).any(|it| it == ZIP);
        (head.starts_with(b"#!/") && head.contains(&0))
            .then(|| if has_zip() { Self::Zip } else { Self::Other("a self-extracting script") })
    }
}

/// The oldest tar format has no magic number, but its header has a checksum.
fn starts_with_tar_header(head: &[u8]) -> bool {
    head.get(..size_of::<tar::Header>()).map(tar::Header::from_byte_slice).is_some_and(|header| {
        let mut summed = header.clone();
        summed.set_cksum();
        header.cksum().is_ok_and(|stored| summed.cksum().is_ok_and(|sum| sum == stored))
    })
}
