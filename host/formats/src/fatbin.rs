//! The code of one translation unit, for several GPUs.

use std::ops::Range;

use object::ReadRef;

/// How a fatbin starts.
pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
/// The header of a fatbin, and that of each entry, has the size of its contents in the last eight of these.
const SHORTEST_HEADER: u64 = 16;

/// Where a fatbin and its entries lie.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fatbin {
    /// All of it.
    pub range: Range<u64>,
    /// What it holds.
    pub entries: Vec<Entry>,
}

/// The code for one architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What sort of code it is.
    pub kind: Kind,
    /// 90 for `sm_90` and `sm_90a`.
    pub architecture: Option<u32>,
    /// Its header and its contents.
    pub range: Range<u64>,
    /// The code, which may be compressed.
    pub contents: Range<u64>,
    /// How, if it is.
    pub compression: Option<Compression>,
}

/// How the contents of an [`Entry`] were compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    /// With what.
    pub codec: Codec,
    /// The bytes of the contents that are not padding.
    pub stored: u32,
    /// The bytes of the code.
    pub original: u64,
}

/// What nvcc's `-compress-mode` chooses from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// One block of LZ4, with no frame.
    Lz4,
    /// A frame of Zstandard.
    Zstd,
}

/// What an [`Entry`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// PTX.
    Ptx,
    /// Machine code.
    Cubin,
    /// What `-dlto` leaves for the linker to compile.
    LinkTime,
    /// Anything else, such as Tile IR.
    Other,
}

impl Fatbin {
    /// The fatbin at the start of `room`, if there is one and it is whole. Only headers are read.
    pub fn read<'a>(data: impl ReadRef<'a>, room: Range<u64>) -> Option<Self> {
        let head = data.read_bytes_at(room.start, SHORTEST_HEADER).ok()?;
        let header_size = u16::from_le_bytes(field(head.strip_prefix(&MAGIC)?, 2)?);
        let mut rest = contents(head, header_size.into(), &room)?;
        let mut fatbin = Self { range: room.start..rest.end, entries: Vec::new() };
        while !rest.is_empty() {
            let entry = Entry::read(data, &rest)?;
            rest.start = entry.range.end;
            fatbin.entries.push(entry);
        }
        Some(fatbin)
    }

    /// The header of a fatbin that holds only these entries.
    pub fn header<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<u8> {
        const VERSION_AND_SIZE: [u8; 4] = [1, 0, SHORTEST_HEADER as u8, 0];
        let size: u64 = entries.into_iter().map(|entry| entry.range.end - entry.range.start).sum();
        [&MAGIC[..], &VERSION_AND_SIZE, &size.to_le_bytes()].concat()
    }
}

impl Entry {
    fn read<'a>(data: impl ReadRef<'a>, room: &Range<u64>) -> Option<Self> {
        const ARCHITECTURE: usize = 28;
        let head = data.read_bytes_at(room.start, SHORTEST_HEADER).ok()?;
        let header_size = u32::from_le_bytes(field(head, 4)?).into();
        let contents = contents(head, header_size, room)?;
        let header = data.read_bytes_at(room.start, header_size).ok()?;
        Some(Self {
            kind: match u16::from_le_bytes(field(head, 0)?) {
                1 => Kind::Ptx,
                2 => Kind::Cubin,
                8 => Kind::LinkTime,
                _ => Kind::Other,
            },
            architecture: field(header, ARCHITECTURE).map(u32::from_le_bytes),
            range: room.start..contents.end,
            contents,
            compression: Compression::read(header),
        })
    }
}

impl Compression {
    fn read(header: &[u8]) -> Option<Self> {
        const STORED: usize = 16;
        const FLAGS: usize = 40;
        const ORIGINAL: usize = 56;
        Some(Self {
            codec: match u32::from_le_bytes(field(header, FLAGS)?) & 0xf000 {
                0x2000 => Codec::Lz4,
                0x8000 => Codec::Zstd,
                _ => return None,
            },
            stored: u32::from_le_bytes(field(header, STORED)?),
            original: u64::from_le_bytes(field(header, ORIGINAL)?),
        })
    }
}

/// What follows the header at the start of `room`, if it fits there.
fn contents(head: &[u8], header_size: u64, room: &Range<u64>) -> Option<Range<u64>> {
    let start = room.start.checked_add(header_size).filter(|_| header_size >= SHORTEST_HEADER)?;
    let end = start.checked_add(u64::from_le_bytes(field(head, 8)?))?;
    (end <= room.end).then_some(start..end)
}

fn field<const SIZE: usize>(bytes: &[u8], offset: usize) -> Option<[u8; SIZE]> {
    bytes.get(offset..)?.first_chunk().copied()
}
