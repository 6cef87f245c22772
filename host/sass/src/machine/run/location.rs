//! The words of every space, and a table with an entry for each.

use rustc_hash::FxHashMap;

use crate::facts::values::Space;

/// A shared address has its block's rank above this many bits.
pub(super) const OFFSET_BITS: u32 = 24;
const PAGE_WORDS: usize = 32;

/// An aligned word of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Location {
    Global(u32),
    /// `rank` numbers the blocks of the run.
    Shared {
        rank: u32,
        offset: u32,
    },
    Local {
        thread: u32,
        address: u32,
    },
    Tensor {
        rank: u32,
        address: u32,
    },
}

impl Location {
    pub(super) fn in_block(rank: usize, address: u32) -> Self {
        Self::Shared { rank: rank as u32, offset: address & ((1 << OFFSET_BITS) - 4) }
    }

    pub(crate) fn rank(self) -> Option<usize> {
        let Self::Shared { rank, .. } = self else { return None };
        Some(rank as usize)
    }

    pub(crate) fn space(self) -> Space {
        match self {
            Self::Global(_) => Space::Global,
            Self::Shared { .. } => Space::Shared,
            Self::Local { .. } => Space::Local,
            Self::Tensor { .. } => Space::Tensor,
        }
    }

    /// Within its block, its thread or all of memory.
    pub(crate) fn address(mut self) -> u32 {
        *self.address_mut()
    }

    pub(super) fn word(mut self, part: usize) -> Self {
        *self.address_mut() = self.address().wrapping_add(4 * part as u32);
        self
    }

    /// The first word of its page, and its place there.
    fn split(mut self) -> (Self, usize) {
        let offset = self.address() % (4 * PAGE_WORDS as u32);
        *self.address_mut() -= offset;
        (self, offset as usize / 4)
    }

    fn address_mut(&mut self) -> &mut u32 {
        let (Self::Global(address)
        | Self::Shared { offset: address, .. }
        | Self::Local { address, .. }
        | Self::Tensor { address, .. }) = self;
        address
    }
}

/// Neighbouring lanes mostly use neighbouring words, so that a warp's access looks up one page.
#[derive(Debug, Default)]
pub(super) struct PageTable<T> {
    places: FxHashMap<Location, usize>,
    pages: Vec<Box<[T; PAGE_WORDS]>>,
    latest: Option<(Location, usize)>,
}

impl<T: Default> PageTable<T> {
    pub(super) fn get(&self, location: Location) -> Option<&T> {
        let (base, word) = location.split();
        Some(&self.pages[self.place(base)?][word])
    }

    #[inline]
    pub(super) fn entry(&mut self, location: Location) -> &mut T {
        let (base, word) = location.split();
        let place = self.place(base).unwrap_or_else(|| self.add_page(base));
        self.latest = Some((base, place));
        &mut self.pages[place][word]
    }

    /// The entries of each page that has been used, in no order.
    pub(super) fn entries(&self) -> impl Iterator<Item = (Location, &T)> {
        self.places.iter().flat_map(|(&base, &place)| {
            self.pages[place].iter().enumerate().map(move |(word, entry)| (base.word(word), entry))
        })
    }

    #[inline]
    fn place(&self, base: Location) -> Option<usize> {
        match self.latest {
            Some((latest, place)) if latest == base => Some(place),
            _ => self.places.get(&base).copied(),
        }
    }

    #[cold]
    fn add_page(&mut self, base: Location) -> usize {
        self.places.insert(base, self.pages.len());
        self.pages.push(Box::default());
        self.pages.len() - 1
    }
}
