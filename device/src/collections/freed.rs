//! The nodes that a pool has been given back: a bit for each, and their count.
//!
//! A thread takes one from the count, and is then sure to find a bit. Above the bits is a tree of hints, in which a bit says
//! that a word below is not zero. A hint that is missing is about to be set by a thread that is running.

use super::counter::Counter;
use super::region::{Region, collection};
use crate::atomic::Atomic;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::ptx::{self, WARP_SIZE};

/// A set of numbers that is empty as zeroes.
#[repr(C)]
pub(super) struct Freed {
    /// The tree in the order of a heap, whose last words are the leaves. The count is signed, and below zero means zero.
    words: Region<Counter, Word>,
}

/// It fills a sector, which spreads the words over the slices of L2.
#[repr(C, align(32))]
struct Word(Atomic<u32>);

// SAFETY: it is an integer.
unsafe impl bytemuck::Zeroable for Word {}

collection!(<> Freed { regions: words; });

impl Freed {
    /// An empty set for the numbers below `limit`.
    #[cfg(not(target_arch = "nvptx64"))]
    pub(super) fn below(limit: u32) -> Self {
        let leaves = limit.div_ceil(32).max(1);
        Self { words: Region::zeroed((leaves - 1).div_ceil(31) + leaves) }
    }

    /// Adds `number`. What this thread has done happens before the call that takes it.
    ///
    /// # Safety
    ///
    /// It is below the limit, and is not in the set.
    #[inline(always)]
    pub(super) unsafe fn put(&self, number: u32) {
        let (leaf, count) = (self.first_leaf() + number / 32, &self.words.header().0);
        // SAFETY: the caller's promise.
        unsafe {
            if self.word(leaf).fetch_or(1 << (number % 32), Release) == 0 {
                self.mark(leaf);
            }
        }
        // A taker that came too late leaves the count below zero. That is forgiven, and not paid for with this number.
        loop {
            let before = count.fetch_add_alone(1, Relaxed);
            if ptx::opaque(before.cast_signed() >= 0) {
                break;
            }
            // SAFETY: the count is in a region, and only accessed atomically.
            unsafe { ptx::red_max(count.as_ptr().cast::<i64>(), 0, Relaxed, ptx::Device) };
        }
    }

    /// Takes any number out, unless the set is empty.
    #[inline(always)]
    pub(super) fn take(&self) -> Option<u32> {
        let count = &self.words.header().0;
        // With the load, only so many takers can come too late, and so `put` ends.
        let is_owed = count.load(Relaxed).cast_signed() > 0
            && count.fetch_add_alone(u64::MAX, Relaxed).cast_signed() > 0;
        is_owed.then(|| self.search())
    }

    /// Clears a bit of a leaf, of which one is owed to this thread. It begins at a leaf of this warp's own.
    ///
    /// It is out of line, so that its loop is not in every caller.
    #[inline(never)]
    fn search(&self) -> u32 {
        let (first_leaf, lane) = (self.first_leaf(), ptx::lane_id());
        let warp = ptx::grid_thread_rank() as u32 / WARP_SIZE;
        // The lanes go down the tree together, until they have lost a bit to each other.
        let (mut at, mut spread) = (first_leaf + warp % (self.words.len() - first_leaf), 0);
        loop {
            // SAFETY: `at` is a leaf, a parent, or a child that has been marked.
            let word = unsafe { self.word(at) };
            let (seen, is_leaf) = (word.load(Relaxed), at >= first_leaf);
            let preferred = if is_leaf { lane } else { warp + spread };
            let bit = (seen.rotate_right(preferred).trailing_zeros() + preferred) % 32;
            let mut is_won = false;
            if seen == 0 && at == 0 {
                ptx::pause(32);
            } else if seen == 0 {
                // Of lanes that go together, one is enough.
                if spread != 0 || ptx::activemask() & ptx::lanemask_lt() == 0 {
                    // SAFETY: it is a word of the tree, and not the root.
                    unsafe { self.unmark(at) };
                }
                at = parent_of(at).0;
            } else if is_leaf {
                (is_won, spread) = (word.fetch_and(!(1 << bit), Acquire) >> bit & 1 == 1, lane);
            } else {
                at = 32 * at + 1 + bit;
            }
            if ptx::opaque(is_won) {
                return (at - first_leaf) * 32 + bit;
            }
        }
    }

    /// Sets the hints that lead to the word `at`. It releases, so that a thread that clears one sees why it was set.
    ///
    /// # Safety
    ///
    /// It is a word of the tree.
    #[inline(always)]
    unsafe fn mark(&self, mut at: u32) {
        while at != 0 {
            let (parent, hint) = parent_of(at);
            // SAFETY: a parent comes before its child.
            let is_new = unsafe { self.word(parent) }.fetch_or(hint, Release) == 0;
            at = ptx::opaque(if is_new { parent } else { 0 });
        }
    }

    /// Clears the hint of a word that was zero, unless that has changed meanwhile.
    ///
    /// # Safety
    ///
    /// It is a word of the tree, and not the root.
    #[inline(always)]
    unsafe fn unmark(&self, at: u32) {
        let (parent, hint) = parent_of(at);
        // SAFETY: the caller's promise, and a parent comes before its child.
        unsafe {
            self.word(parent).fetch_and(!hint, Acquire);
            if self.word(at).load(Relaxed) != 0 {
                self.mark(at);
            }
        }
    }

    /// # Safety
    ///
    /// `at` is a word of the tree.
    #[inline(always)]
    unsafe fn word(&self, at: u32) -> &Atomic<u32> {
        // SAFETY: the caller's promise.
        unsafe { &self.words.item(at).0 }
    }

    /// It is the word after the last one's parent.
    #[inline(always)]
    fn first_leaf(&self) -> u32 {
        (self.words.len() - 1).div_ceil(32)
    }
}

/// The word above `at`, and the hint in it.
#[inline(always)]
fn parent_of(at: u32) -> (u32, u32) {
    ((at - 1) / 32, 1 << ((at - 1) % 32))
}
