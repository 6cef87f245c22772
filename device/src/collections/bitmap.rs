//! Which nodes of a pool are free: a bit for each, in the leaves of a tree.
//!
//! Taking or freeing a given node touches only its leaf. The words above are for a search, and are kept lazily: a search
//! that finds a word empty *seals* it, by clearing its bit in the parent, and whoever frees a node under a seal breaks that.
//! So an empty root means that every node is taken, or is being freed. No thread waits for another.
//!
//! A seal must not land after the free that should break it. So a search reads the parent, then clears the child's
//! [`OPEN`], and clears the bit only if the parent is still as it was read. A free that misses `OPEN` first changes the
//! parent's [`VERSION`].

use super::region::{Region, collection};
use crate::atomic::Atomic;
use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::lanes::Lanes;
use crate::ptx;

const WARP: Lanes = Lanes::WHOLE_WARP;

/// The bits of a word's numbers or children.
const ALL: u64 = u32::MAX as u64;

/// Neither the word nor one above it is sealed, or about to be.
const OPEN: u64 = 1 << 32;

/// The unit of a count in a word's high bits, which makes a compare-and-swap from an older reading fail.
const VERSION: u64 = 1 << 33;

/// How many leaves a search tries at random before it goes by the tree. Seals slow down frees, and are then rare until
/// about 99 in 100 numbers are taken.
const GUESSES: u32 = if cfg!(loom) { 0 } else { 12 };

/// A set of free numbers, which is empty as zeroes.
#[repr(C)]
pub(super) struct Bitmap {
    /// The tree in the order of a heap, whose last words are the leaves.
    words: Region<(), Word>,
}

/// It fills a sector, which spreads the words over the slices of L2.
#[repr(C, align(32))]
struct Word(Atomic<u64>);

// SAFETY: it is an integer.
unsafe impl bytemuck::Zeroable for Word {}

collection!(<> Bitmap { regions: words; });

impl Bitmap {
    /// For the numbers below `limit`, of which the first `free` are free.
    #[cfg(not(target_arch = "nvptx64"))]
    pub(super) fn new(limit: u32, free: u32) -> Self {
        let leaves = limit.div_ceil(32).max(1);
        let first_leaf = (leaves - 1).div_ceil(31);
        let mut words = Region::<(), Word>::zeroed(first_leaf + leaves);
        // Only the empty leaves begin sealed, so that the first frees do not all meet at the root.
        for at in 0..words.len() {
            let leaf = at.checked_sub(first_leaf);
            let numbers = leaf.map_or(0, |leaf| free.saturating_sub(32 * leaf).min(32));
            if leaf.is_none() || numbers != 0 {
                *words.items_mut()[at as usize].0.get_mut() |= ALL >> (32 - numbers) | OPEN;
                if at != 0 {
                    let (parent, bit) = parent_of(at);
                    *words.items_mut()[parent as usize].0.get_mut() |= bit;
                }
            }
        }
        Self { words }
    }

    /// Takes `number` if it is free, and tells whether it was.
    ///
    /// # Safety
    ///
    /// It is below the limit.
    #[inline(always)]
    pub(super) unsafe fn take(&self, number: u32) -> bool {
        let bit = 1 << (number % 32);
        // SAFETY: the caller's promise.
        unsafe { self.word(self.leaf_of(number)) }.fetch_and(!bit, Acquire) & bit != 0
    }

    /// As [`take`](Self::take), with one atomic if the warp wants a whole leaf.
    ///
    /// # Safety
    ///
    /// As for that.
    #[inline(always)]
    pub(super) unsafe fn take_with_warp(&self, number: u32) -> bool {
        // SAFETY: the caller's promise. The whole warp is at the sync, which passes the acquire on.
        unsafe {
            let leaf = self.word(self.leaf_of(number));
            // Lanes that are equally far from their bits have different ones. The distance fits below a word's alignment.
            let distance = number.wrapping_sub(ptx::lane_id()) % 32;
            if !warp_agrees(leaf.as_ptr().addr() | distance as usize) {
                return self.take(number);
            }
            let is_first = ptx::opaque(ptx::lane_id() == 0);
            let before = if is_first { leaf.fetch_and(!ALL, Acquire) } else { 0 };
            WARP.sync();
            WARP.read(before as u32, 0) >> (number % 32) & 1 == 1
        }
    }

    /// Takes any number, unless none is free.
    ///
    /// It is out of line, so that its loop is not in every caller.
    #[inline(never)]
    pub(super) fn take_any(&self) -> Option<u32> {
        let (first_leaf, mut random) = (self.first_leaf(), ptx::grid_thread_rank() as u32);
        let (mut guesses, mut next, mut above) = (ptx::opaque(GUESSES), 0, 0);
        loop {
            random = random.wrapping_add(1).wrapping_mul(0x9e37_79b1);
            let leaf = (u64::from(random) * u64::from(self.words.len() - first_leaf)) >> 32;
            let is_guess = guesses != 0;
            let at = if is_guess { first_leaf + leaf as u32 } else { next };
            // SAFETY: `at` is a leaf, the root, or a child whose bit was set.
            let word = unsafe { self.word(at) };
            let seen = word.load(Acquire);
            let (bits, skipped) = (seen as u32, random.wrapping_mul(0x85eb_ca6b) >> 27);
            let bit = (bits.rotate_right(skipped).trailing_zeros() + skipped) % 32;
            if bits == 0 && is_guess {
                guesses -= 1;
            } else if bits == 0 && at == 0 {
                return None;
            } else if bits == 0 {
                // SAFETY: it is a word of the tree, and not the root.
                unsafe { self.seal(at, seen, above) };
                next = 0;
            } else if at < first_leaf {
                (next, above) = (32 * at + 1 + bit, seen);
            } else if word.fetch_and(!(1 << bit), Acquire) >> bit & 1 == 1 {
                return Some((at - first_leaf) * 32 + bit);
            }
        }
    }

    /// Frees `number`, with one atomic if the warp has a whole leaf. What this thread has done happens before the call that
    /// takes it.
    ///
    /// # Safety
    ///
    /// It is below the limit, and is this thread's.
    #[inline(always)]
    pub(super) unsafe fn free(&self, number: u32) {
        let at = self.leaf_of(number);
        // SAFETY: the caller's promise. The whole warp is at the syncs, which order the first lane's accesses as each lane's own.
        unsafe {
            if !warp_agrees(self.word(at).as_ptr().addr()) {
                return self.set(at, 1 << (number % 32));
            }
            WARP.sync();
            if ptx::opaque(ptx::lane_id() == 0) {
                self.set(at, ALL);
            }
            WARP.sync();
        }
    }

    /// # Safety
    ///
    /// `at` is a leaf.
    #[inline(always)]
    unsafe fn set(&self, at: u32, bits: u64) {
        // SAFETY: the caller's promise.
        unsafe {
            let left = self.word(at).fetch_or(bits, AcqRel) | bits;
            if left & OPEN == 0 && at != 0 {
                self.unseal(at, left);
            }
        }
    }

    /// Seals the word `at`, which was `seen` empty after its parent was seen as `above`. It gives up if either has changed.
    ///
    /// # Safety
    ///
    /// It is a word of the tree, and not the root.
    #[inline(always)]
    unsafe fn seal(&self, at: u32, seen: u64, above: u64) {
        let ((parent, bit), closed) = (parent_of(at), seen.wrapping_add(VERSION) & !OPEN);
        // SAFETY: the caller's promise, and a parent comes before its child.
        let (word, parent) = unsafe { (self.word(at), self.word(parent)) };
        if word.compare_exchange(seen, closed, AcqRel, Relaxed).is_ok() {
            let _ = parent.compare_exchange(above, above & !bit, Release, Relaxed);
        }
    }

    /// Breaks the seals above the word `at`, which this thread has `left` with a bit set.
    ///
    /// # Safety
    ///
    /// It is a word of the tree, and not the root.
    #[cold]
    #[inline(never)]
    unsafe fn unseal(&self, mut at: u32, mut left: u64) {
        loop {
            let (parent, bit) = parent_of(at);
            // SAFETY: the caller's promise, and a parent comes before its child.
            let (word, above) = unsafe { (self.word(at), self.word(parent)) };
            above.store_add(VERSION, Relaxed);
            let left_above = above.fetch_or(bit, AcqRel) | bit;
            if left_above & OPEN == 0 && parent != 0 {
                (at, left) = (parent, left_above);
                continue;
            }
            // Only now may other frees stop at this word. Later ones open the words below it, each the highest.
            match word.compare_exchange(left, left | OPEN, AcqRel, Acquire) {
                // A word that is empty again is left to the searches, which would otherwise undo each round of this.
                Err(now) if now & OPEN == 0 && now & ALL != 0 => left = now,
                _ => return,
            }
        }
    }

    /// # Safety
    ///
    /// `at` is a word of the tree.
    #[inline(always)]
    unsafe fn word(&self, at: u32) -> &Atomic<u64> {
        // SAFETY: the caller's promise.
        unsafe { &self.words.item(at).0 }
    }

    #[inline(always)]
    fn leaf_of(&self, number: u32) -> u32 {
        self.first_leaf() + number / 32
    }

    /// It is the word after the last one's parent.
    #[inline(always)]
    fn first_leaf(&self) -> u32 {
        (self.words.len() - 1).div_ceil(32)
    }
}

/// Whether the whole warp is here, with one `key`.
#[inline(always)]
fn warp_agrees(key: usize) -> bool {
    // SAFETY: the whole warp is here.
    Lanes::here::<Bitmap>() == WARP && unsafe { WARP.like_first(key as u64) }.apart() == WARP
}

/// The word above `at`, and the bit in it.
#[inline(always)]
fn parent_of(at: u32) -> (u32, u64) {
    ((at - 1) / 32, 1 << ((at - 1) % 32))
}
