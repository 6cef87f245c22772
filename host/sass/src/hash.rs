//! Made-up numbers.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

/// A number that looks random and is the same on every run.
pub(crate) fn scramble(seed: impl std::hash::Hash) -> u32 {
    let hash = FxBuildHasher.hash_one(seed);
    ((hash ^ hash >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}
