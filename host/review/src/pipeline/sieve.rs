//! Looks into a fatbin for the names of its kernels. A library unpacks to gigabytes, of which one kernel needs little.

use std::{fmt, io, os::unix::fs::FileExt, path::Path};

use warplock_formats::{
    cubin::Index,
    fatbin::{Codec, Compression, Entry, Kind},
    ptx,
};
use warplock_toolchain::Sieve;

use super::ration;

/// The bytes of code that are held in memory. A larger entry is not looked into.
const BYTES_AT_ONCE: u64 = 512 << 20;

/// Keeps the entries that have a wanted kernel, and those that cannot be read here: cuobjdump is their judge.
pub(super) struct ByName<F> {
    binary: std::fs::File,
    has_wanted: F,
}

impl<F: Fn(&[String]) -> bool + Sync> ByName<F> {
    /// `has_wanted` is given the symbols of each entry's kernels.
    pub(super) fn new(binary: &Path, has_wanted: F) -> io::Result<Self> {
        Ok(Self { binary: fs_err::File::open(binary)?.into_file(), has_wanted })
    }

    fn kernels(&self, entry: &Entry) -> Option<Vec<String>> {
        let code = self.code(entry)?;
        if entry.kind == Kind::Cubin {
            let kernels = Index::read(&code[..]).ok()?.kernels;
            return Some(kernels.into_iter().map(|(symbol, _)| symbol).collect());
        }
        let text = str::from_utf8(&code).ok().filter(|text| ptx::is_module(text))?;
        let mut kernels = Vec::new();
        ptx::functions(text, |it| kernels.extend(it.is_kernel.then(|| it.symbol.to_owned())));
        Some(kernels)
    }

    fn code(&self, entry: &Entry) -> Option<Vec<u8>> {
        (weight(entry) <= BYTES_AT_ONCE).then_some(())?;
        let mut contents = vec![0; (entry.contents.end - entry.contents.start) as usize];
        self.binary.read_exact_at(&mut contents, entry.contents.start).ok()?;
        let Some(Compression { codec, stored, original }) = entry.compression else {
            return Some(contents);
        };
        let (stored, original) = (contents.get(..stored as usize)?, original as usize);
        let code = match codec {
            Codec::Lz4 => lz4_flex::block::decompress(stored, original).ok()?,
            Codec::Zstd => zstd::bulk::decompress(stored, original).ok()?,
        };
        (code.len() == original).then_some(code)
    }
}

impl<F: Fn(&[String]) -> bool + Sync> Sieve for ByName<F> {
    fn sift<'a>(&self, entries: Vec<&'a Entry>) -> Vec<&'a Entry> {
        let keep = |&entry: &&'a Entry| {
            self.kernels(entry).is_none_or(|kernels| (self.has_wanted)(&kernels)).then_some(entry)
        };
        ration::map(&entries, |it| weight(it), BYTES_AT_ONCE, keep).into_iter().flatten().collect()
    }
}

impl<F> fmt::Debug for ByName<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ByName").field("binary", &self.binary).finish_non_exhaustive()
    }
}

/// The memory that it takes to unpack.
fn weight(entry: &Entry) -> u64 {
    let original = entry.compression.map_or(0, |it| it.original);
    original.saturating_add(entry.contents.end - entry.contents.start)
}
