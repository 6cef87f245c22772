//! Finds GPU code among other data.

use std::ops::Range;

use memchr::memmem;

use crate::{
    cubin,
    fatbin::{self, Fatbin},
    ptx,
};

/// Some GPU code, and where it lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// A fatbin.
    Fatbin(Range<u64>),
    /// A cubin that is in no fatbin.
    Cubin(Range<u64>),
    /// A PTX module that is in neither.
    Ptx(Range<u64>),
}

impl Piece {
    /// Its bytes.
    pub fn range(&self) -> Range<u64> {
        let (Self::Fatbin(range) | Self::Cubin(range) | Self::Ptx(range)) = self;
        range.clone()
    }

    /// The same, in data that has `offset` more bytes before it.
    #[must_use]
    pub fn shifted(mut self, offset: u64) -> Self {
        let (Self::Fatbin(range) | Self::Cubin(range) | Self::Ptx(range)) = &mut self;
        *range = range.start + offset..range.end + offset;
        self
    }
}

/// The whole fatbins and cubins and the PTX modules in `data`, in order.
pub fn pieces(data: &[u8]) -> Vec<Piece> {
    let wide = |range: Range<usize>| range.start as u64..range.end as u64;
    let fatbins = memmem::find_iter(data, &fatbin::MAGIC).filter_map(|start| {
        let fatbin = Fatbin::read(data, wide(start..data.len()))?;
        (!fatbin.entries.is_empty()).then_some(Piece::Fatbin(fatbin.range))
    });
    let cubins = memmem::find_iter(data, cubin::ELF_MAGIC)
        .filter(|&start| cubin::is_cubin(&data[start..]))
        .filter_map(|start| {
            Some(Piece::Cubin(wide(start..start + cubin::length(&data[start..])?)))
        });
    let modules = ptx::modules(data).into_iter().map(|range| Piece::Ptx(wide(range)));

    let mut pieces: Vec<_> = fatbins.chain(cubins).chain(modules).collect();
    pieces.sort_by_key(|piece| piece.range().start);
    pieces.dedup_by(|inner, outer| inner.range().start < outer.range().end);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_inside_a_fatbin_is_not_found_again() {
        let module = b".version 8.0\n.target sm_75\n.entry k() {}";
        let size = |extra: u64| (module.len() as u64 + extra).to_le_bytes();
        let fatbin = [&fatbin::MAGIC[..], &[1, 0, 16, 0], &size(16), &[1, 0, 1, 1, 16, 0, 0, 0]];
        let data = [b"junk", &fatbin.concat()[..], &size(0), module, b"\0", module].concat();
        assert_eq!(pieces(&data), [Piece::Fatbin(4..76), Piece::Ptx(77..117)]);
    }
}
