//! Merging within a block, in shared memory.

use core::{fmt, ptr};

use bytemuck::Zeroable;

use super::{Gather, Key, Table};
use crate::atomic::{Atomic, Block, Merge, Ordering::Relaxed};
use crate::collections::Full;
use crate::entry::{Needs, Share, Shared};
use crate::ptx;

/// A table, behind room in shared memory for `N` of its values, where a block gathers the parts for its hot keys.
///
/// It is a `#[shared(of = TABLE)]` parameter of a [`kernel`](crate::kernel), and is merged into that table when the
/// block has left the body.
///
/// ```
/// use warplock_device::collections::{Table, table::Cache};
/// use warplock_device::{atomic::Sum, ptx};
///
/// #[warplock_device::kernel]
/// pub fn count(
///     words: &[u32],
///     counts: &Table<u32, Sum<u32>>,
///     #[shared(of = counts)] cache: Cache<u32, Sum<u32>, 1024>,
/// ) {
///     for index in ptx::grid_stride(words.len()) {
///         cache.merge(words[index], Sum::new(1)).unwrap();
///     }
/// }
///
/// let counts = Table::with_capacity(10);
/// ptx::cpu::launch(2, 2, count(&[5, 3, 5, 5, 8, 5], &counts));
/// assert_eq!(counts.get(&5).map(Sum::get), Some(4));
/// ```
///
/// Each line belongs to the first key that wants it, which is likely to be a common one, and other keys go
/// straight to the table. So the more rows a block has, the more it gains: launch only as many blocks as fit on
/// the GPU. A line takes 4 bytes and a `V`, and `N` is best a power of two.
pub struct Cache<'a, K, V, const N: usize> {
    lines: &'a Lines<V, N>,
    table: &'a Table<K, V>,
}

/// What a cache keeps in shared memory.
#[repr(C)]
#[expect(missing_debug_implementations, reason = "a public trait names it, and users cannot")]
pub struct Lines<V, const N: usize> {
    values: [V; N],
    /// The slot that each line stands for, counted from 1.
    tags: [Atomic<u32, Block>; N],
}

// SAFETY: every line is unused, and has the identity.
unsafe impl<V: Zeroable, const N: usize> Zeroable for Lines<V, N> {}

impl<K: Key, V: Merge, const N: usize> Cache<'_, K, V, N> {
    /// As [`Table::merge`], but the part may reach the table only at the block's end. The key is there at once.
    ///
    /// # Errors
    ///
    /// [`Full`] if the key is new and the table has no room.
    #[inline(always)]
    pub fn merge(&self, key: K, part: V) -> Result<(), Full<(K, V)>> {
        const { assert!(N > 0, "a cache needs at least one line") };
        self.table.merge_by(key, part, Gather::IfCrowded, |slot, home, whole| {
            let (line, own) = (slot as usize % N, slot + 1);
            let tag = &self.lines.tags[line];
            let owner = match tag.load(Relaxed) {
                0 => tag.compare_exchange(0, own, Relaxed, Relaxed).err().unwrap_or(own),
                owner => owner,
            };
            // Two calls, so that each is compiled for its own memory.
            if owner == own { self.lines.values[line].merge(whole) } else { home.merge(whole) }
        })
    }
}

// SAFETY: the lines start as zeroes, and all threads put them in front of one table.
unsafe impl<'a, K: Key, V: Merge + Sync + 'static, const N: usize> Shared<'a, &'a Table<K, V>>
    for Cache<'a, K, V, N>
{
    type Storage = Lines<V, N>;

    const NEEDS: Needs = Needs { write_back: true, ..Needs::PREPARATION };

    #[inline(always)]
    unsafe fn prepare(storage: *mut Lines<V, N>, _: &'a Table<K, V>) {
        // SAFETY: the caller's promise.
        unsafe { <&Lines<V, N>>::prepare(storage, ()) }
    }

    #[inline(always)]
    unsafe fn open(storage: *mut Lines<V, N>, table: &'a Table<K, V>, _: &'a ()) -> Self {
        // SAFETY: it has been zeroed.
        Self { lines: unsafe { &*storage }, table }
    }

    #[inline(always)]
    unsafe fn write_back(storage: *mut Lines<V, N>, table: &'a Table<K, V>, share: Share) {
        // SAFETY: it has been zeroed.
        let (lines, mut line) = (unsafe { &*storage }, share.rank);
        while let Some(tag) = lines.tags.get(line as usize) {
            if let Some(slot) = tag.load(Relaxed).checked_sub(1) {
                // SAFETY: tags are slots of this table. One thread takes each value, which nothing uses again.
                unsafe {
                    (*table.slots.value(slot))
                        .merge(ptr::read(&raw const lines.values[line as usize]));
                }
            }
            // Keeps LLVM from unrolling the merge.
            line = ptx::opaque(line + share.threads);
        }
    }
}

impl<K, V, const N: usize> Clone for Cache<'_, K, V, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V, const N: usize> Copy for Cache<'_, K, V, N> {}

impl<K: Key, V: Zeroable, const N: usize> fmt::Debug for Cache<'_, K, V, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("lines", &N).field("table", self.table).finish()
    }
}
