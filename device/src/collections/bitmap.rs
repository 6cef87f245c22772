//! Which nodes of a pool are free: a bit for each, in the leaves of a tree.
//!
//! Taking or freeing a given node touches only its leaf. The words above are for a search, and are kept lazily: a search
//! that finds a word empty *seals* it, by clearing its bit in the parent, and whoever frees a node under a seal breaks that.
//! So an empty root means that every node is taken, or is being freed. No thread waits for another.
//!
//! A seal must not land after the free that should break it. So a search reads the parent, then clears the child's
//! [`OPEN`], and clears the bit only if the parent is still as it was read. A free that misses `OPEN` first changes the
//! parent's [`VERSION`].

use core::{marker::PhantomData, num::NonZeroU32};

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

    /// # Safety
    ///
    /// `number` is below the limit.
    #[inline(always)]
    pub(super) unsafe fn bit(&self, number: u32) -> Bit<'_> {
        // SAFETY: the caller's promise.
        unsafe { self.root().go_to(first_leaf(self.words.len()) + number / 32) }.bit(number)
    }

    /// Takes any number, unless none is free.
    #[inline(always)]
    pub(super) fn take_any(&self) -> Option<u32> {
        // SAFETY: that is the tree's length.
        unsafe { search(self.root(), self.words.len()) }
    }

    #[inline(always)]
    fn root(&self) -> Cursor<'_> {
        Cursor { word: self.words.first_item(), at: 0, tree: PhantomData }
    }
}

/// As [`Bitmap::take_any`]. It is out of line, so that its loop is not in every caller.
///
/// # Safety
///
/// The tree of `root` has `len` words.
#[inline(never)]
unsafe fn search(root: Cursor<'_>, len: u32) -> Option<u32> {
    let (first_leaf, mut random) = (first_leaf(len), ptx::grid_thread_rank() as u32);
    let (mut guesses, mut next, mut above) = (ptx::opaque(GUESSES), 0, 0);
    loop {
        random = random.wrapping_add(1).wrapping_mul(0x9e37_79b1);
        let leaf = (u64::from(random) * u64::from(len - first_leaf)) >> 32;
        let is_guess = guesses != 0;
        let at = if is_guess { first_leaf + leaf as u32 } else { next };
        // SAFETY: `at` is a leaf, the root, or a child whose bit was set.
        let word = unsafe { root.go_to(at) };
        let seen = word.bits().load(Acquire);
        let (bits, skipped) = (seen as u32, random.wrapping_mul(0x85eb_ca6b) >> 27);
        let bit = (bits.rotate_right(skipped).trailing_zeros() + skipped) % 32;
        if bits == 0 && is_guess {
            guesses -= 1;
        } else if bits == 0 && at == 0 {
            return None;
        } else if bits == 0 {
            // SAFETY: it is not the root.
            unsafe { word.seal(seen, above) };
            next = 0;
        } else if at < first_leaf {
            (next, above) = (32 * at + 1 + bit, seen);
        } else if word.bit(bit).take() {
            return Some((at - first_leaf) * 32 + bit);
        }
    }
}

/// The bit of one number.
#[derive(Clone, Copy)]
pub(super) struct Bit<'a> {
    leaf: Cursor<'a>,
    mask: NonZeroU32,
}

impl Bit<'_> {
    /// Takes the number if it is free, and tells whether it was.
    #[inline(always)]
    pub(super) fn take(self) -> bool {
        let mask = self.mask.get();
        self.leaf.bits().fetch_and(!u64::from(mask), Acquire) as u32 & mask != 0
    }

    /// As [`take`](Self::take), with one atomic if the warp wants a whole leaf.
    #[inline(always)]
    pub(super) fn take_with_warp(self) -> bool {
        // Lanes that are equally far from their bits have different ones. The distance fits below a word's alignment.
        let distance = self.mask.trailing_zeros().wrapping_sub(ptx::lane_id()) % 32;
        if !warp_agrees(self.leaf.word.addr() | distance as usize) {
            return self.take();
        }
        let is_first = ptx::opaque(ptx::lane_id() == 0);
        let before = if is_first { self.leaf.bits().fetch_and(!ALL, Acquire) } else { 0 };
        // SAFETY: the whole warp is at the sync, which passes the acquire on.
        unsafe {
            WARP.sync();
            WARP.read(before as u32, 0) & self.mask.get() != 0
        }
    }

    /// Frees the number, with one atomic if the warp has a whole leaf. What this thread has done happens before the call
    /// that takes it.
    ///
    /// # Safety
    ///
    /// The number is this thread's.
    #[inline(always)]
    pub(super) unsafe fn free(self) {
        if !warp_agrees(self.leaf.word.addr()) {
            return self.leaf.set(self.mask.get().into());
        }
        // SAFETY: the whole warp is at the syncs, which order the first lane's accesses as each lane's own.
        unsafe {
            WARP.sync();
            if ptx::opaque(ptx::lane_id() == 0) {
                self.leaf.set(ALL);
            }
            WARP.sync();
        }
    }
}

/// A word of the tree, from which the others can be reached.
///
/// Going by the [`Bitmap`] instead would often cost a round trip to L2, as every acquire empties L1.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    word: *const Word,
    at: u32,
    tree: PhantomData<&'a Bitmap>,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn bits(self) -> &'a Atomic<u64> {
        // SAFETY: it is a word of the borrowed tree, which the host allocated.
        unsafe { &(*ptx::assume_global(self.word.cast_mut())).0 }
    }

    /// The bit of `number`, modulo 32, in a leaf.
    #[inline(always)]
    fn bit(self, number: u32) -> Bit<'a> {
        Bit { leaf: self, mask: NonZeroU32::new(1 << (number % 32)).unwrap_or(NonZeroU32::MIN) }
    }

    /// # Safety
    ///
    /// `at` is a word of the tree.
    #[inline(always)]
    unsafe fn go_to(self, at: u32) -> Self {
        // SAFETY: the caller's promise.
        Self { word: unsafe { self.word.sub(self.at as usize).add(at as usize) }, at, ..self }
    }

    /// The word above, and the bit in it.
    ///
    /// # Safety
    ///
    /// This is not the root.
    #[inline(always)]
    unsafe fn parent(self) -> (Self, u64) {
        let (at, bit) = parent_of(self.at);
        // SAFETY: a parent comes before its child.
        (unsafe { self.go_to(at) }, bit)
    }

    #[inline(always)]
    fn set(self, bits: u64) {
        let left = self.bits().fetch_or(bits, AcqRel) | bits;
        if left & OPEN == 0 && self.at != 0 {
            // SAFETY: it is not the root.
            unsafe { self.unseal(left) };
        }
    }

    /// Seals the word, which was `seen` empty after its parent was seen as `above`. It gives up if either has changed.
    ///
    /// # Safety
    ///
    /// It is not the root.
    #[inline(always)]
    unsafe fn seal(self, seen: u64, above: u64) {
        // SAFETY: the caller's promise.
        let ((parent, bit), closed) =
            (unsafe { self.parent() }, seen.wrapping_add(VERSION) & !OPEN);
        if self.bits().compare_exchange(seen, closed, AcqRel, Relaxed).is_ok() {
            let _ = parent.bits().compare_exchange(above, above & !bit, Release, Relaxed);
        }
    }

    /// Breaks the seals above the word, which this thread has `left` with a bit set.
    ///
    /// # Safety
    ///
    /// It is not the root.
    #[cold]
    #[inline(never)]
    unsafe fn unseal(mut self, mut left: u64) {
        loop {
            // SAFETY: the caller's promise, and the loop does not go up to the root.
            let (parent, bit) = unsafe { self.parent() };
            parent.bits().store_add(VERSION, Relaxed);
            let left_above = parent.bits().fetch_or(bit, AcqRel) | bit;
            if left_above & OPEN == 0 && parent.at != 0 {
                (self, left) = (parent, left_above);
                continue;
            }
            // Only now may other frees stop at this word. Later ones open the words below it, each the highest.
            match self.bits().compare_exchange(left, left | OPEN, AcqRel, Acquire) {
                // A word that is empty again is left to the searches, which would otherwise undo each round of this.
                Err(now) if now & OPEN == 0 && now & ALL != 0 => left = now,
                _ => return,
            }
        }
    }
}

/// Whether the whole warp is here, with one `key`.
#[inline(always)]
fn warp_agrees(key: usize) -> bool {
    // SAFETY: the whole warp is here.
    Lanes::here::<Bitmap>() == WARP && unsafe { WARP.like_first(key as u64) }.apart() == WARP
}

/// In a tree of `len` words, it is the one after the last one's parent.
#[inline(always)]
fn first_leaf(len: u32) -> u32 {
    (len - 1).div_ceil(32)
}

/// The word above `at`, and the bit in it.
#[inline(always)]
fn parent_of(at: u32) -> (u32, u64) {
    ((at - 1) / 32, 1 << ((at - 1) % 32))
}
