//! What a cache keeps in shared memory: a small table of its own, so that a hit touches no other memory.
//!
//! A line holds its key [as a slot does](super::key), but in words of 32 bits, which shared memory is quickest with.

use core::cell::UnsafeCell;
use core::mem::ManuallyDrop;

use bytemuck::Zeroable;

use super::key::{Key, Words};
use crate::atomic::{Ordering::Relaxed, recast};
use crate::ptx::{self, Block};

#[repr(C)]
#[expect(missing_debug_implementations, reason = "a public trait names it, and users cannot")]
pub struct Lines<K, V, const N: usize> {
    values: [V; N],
    keys: UnsafeCell<[Room<K>; N]>,
}

/// Room for a key in whole words.
#[repr(C)]
union Room<K> {
    key: ManuallyDrop<K>,
    word: u32,
}

// SAFETY: every line is unused, and has the identity.
unsafe impl<K, V: Zeroable, const N: usize> Zeroable for Lines<K, V, N> {}
// SAFETY: the words of the keys are only accessed atomically.
unsafe impl<K: Key, V: Sync, const N: usize> Sync for Lines<K, V, N> {}

/// Where the search for a key ended.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub(super) index: u32,
    pub(super) is_own: bool,
    /// Whether the key could claim it.
    pub(super) is_free: bool,
}

impl<K: Key, V, const N: usize> Lines<K, V, N> {
    const WORDS: usize = size_of::<Room<K>>() / 4;

    /// The first of four lines that has `key` or is free, or else any.
    #[inline(always)]
    pub(super) fn find(&self, key: K) -> Line {
        const { assert!(N > 0, "a cache needs at least one line") };
        let home = Words::of(key).home(N as u32);
        let (mut index, mut is_own, mut is_free) = (home, false, false);
        let mut ends_at = |step| {
            // SAFETY: the word is one of a line's.
            let read = |word: *mut u32, _| unsafe { ptx::ld_shared(word) };
            Line { index, is_own, is_free } = self.compare((home + step) % N as u32, key, read);
            is_own | is_free
        };
        // With fewer lines to choose from, some keys of a small set find none, and crowd a word of the table. It is no loop,
        // since ptxas would make that yield, and the lanes of a warp would then stay apart.
        let _ = ends_at(0) || ends_at(1) || ends_at(2) || ends_at(3);
        Line { index, is_own, is_free }
    }

    /// Tries to give the line that [`find`](Self::find) found free to `key`. Tells whether the line now has it.
    #[inline(always)]
    pub(super) fn claim(&self, index: u32, key: K) -> bool {
        // SAFETY: the word is one of a line's.
        let set = |word, wanted| match unsafe { ptx::atom_cas(word, 0, wanted, Relaxed, Block) } {
            0 => wanted,
            seen => seen,
        };
        self.compare(index, key, set).is_own
    }

    /// The key of a line, if it has one.
    ///
    /// # Safety
    ///
    /// `index` is below `N`.
    #[inline(always)]
    pub(super) unsafe fn key(&self, index: u32) -> Option<K> {
        let (mut words, mut is_whole) = ([0_u32; 4], true);
        for (at, word) in words.iter_mut().enumerate().take(Self::WORDS) {
            // SAFETY: the caller's promise.
            let seen = unsafe { ptx::ld_shared(self.word(index, at)) };
            (*word, is_whole) = (seen ^ index, is_whole & (seen != 0));
        }
        // SAFETY: the last word was written for a key that has all these words.
        is_whole.then(|| unsafe { recast(words) })
    }

    /// # Safety
    ///
    /// `index` is below `N`.
    #[inline(always)]
    pub(super) unsafe fn value(&self, index: u32) -> &V {
        // SAFETY: the caller's promise.
        unsafe { self.values.get_unchecked(index as usize) }
    }

    /// Compares the line with `key` up to the first word that differs. `read` gets a word, and what the key would put there.
    #[inline(always)]
    fn compare(&self, index: u32, key: K, read: impl Fn(*mut u32, u32) -> u32) -> Line {
        let mut line = Line { index, is_own: true, is_free: false };
        for (at, word) in Words::of(key).narrow().into_iter().enumerate().take(Self::WORDS) {
            if line.is_own {
                let (wanted, fits) = (word ^ index, word != index);
                let seen = read(self.word(index, at), wanted);
                (line.is_own, line.is_free) = (fits & (seen == wanted), fits & (seen == 0));
            }
        }
        line
    }

    /// The first words of all lines lie together, which spreads them over the banks.
    #[inline(always)]
    fn word(&self, index: u32, at: usize) -> *mut u32 {
        self.keys.get().cast::<u32>().wrapping_add(at * N + index as usize % N)
    }
}
