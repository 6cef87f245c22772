//! A block's sum of 32-bit integers, with one barrier.
//!
//! Every thread adds to a word of shared memory, of which ptxas makes one `redux` and one atomic for each warp. The word
//! is never reset: the sum is what it has grown by. A thread that has returned adds nothing, so none need be counted.

use super::Group;
use crate::ptx::{RacyArray, Site};

/// What a thread knows of the two words. Sums take turns at them, so that the barrier of the next lies between the reads
/// of a word and the additions to it.
#[derive(Debug, Default)]
pub(super) struct RunningSums {
    /// The word of the next sum.
    turn: u32,
    /// That word and the other one, as this thread last read them.
    seen: Option<[u32; 2]>,
}

impl Site for RunningSums {
    const LEN: usize = 2;

    #[inline(never)]
    fn symbol() {}
}

impl RunningSums {
    /// Whether the target has `redux`, without which other ways are faster.
    pub(super) const IS_FAST: bool =
        cfg!(any(not(target_arch = "nvptx64"), target_feature = "sm_80"));

    /// The wrapping sum of `value` over the whole `block`.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(super) fn sum(&mut self, block: &mut Group, value: u32) -> u32 {
        let words = RacyArray::<u32>::of::<Self>();
        let [before, other] = if let Some(seen) = self.seen {
            seen
        } else {
            // SAFETY: there are two words. Any start will do, if all have read it before the first addition.
            let start = unsafe { words.load(0) };
            block.sync();
            start
        };
        // SAFETY: the turn is 0 or 1.
        let [after] = unsafe {
            words.add(self.turn, value);
            block.sync();
            words.load(self.turn)
        };
        *self = Self { turn: self.turn ^ 1, seen: Some([other, after]) };
        after.wrapping_sub(before)
    }
}
