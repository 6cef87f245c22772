//! Merging within a block, in shared memory.

use core::{fmt, ptr};

use bytemuck::Zeroable;

use super::{Gather, Key, Table};
use crate::atomic::{Atomic, Block, Merge, Ordering::Relaxed};
use crate::collections::Full;
use crate::{entry::Staged, ptx};

/// Room in shared memory for `N` of a table's values, where a block gathers the parts for its hot keys.
///
/// Declare it in a [`kernel!`](crate::kernel!), with `=>` and the table. The body gets a
/// [`Combiner`] under that name, and the cache is merged into the table when the block has left the body.
///
/// ```
/// use warplock_device::collections::{Table, table::Cache};
/// use warplock_device::{atomic::Sum, ptx};
///
/// warplock_device::kernel! {
///     pub fn count(words: &[u32], counts: &Table<u32, Sum<u32>>) {
///         shared cache: Cache<Sum<u32>, 1024> => counts;
///
///         for index in ptx::grid_stride(words.len()) {
///             cache.merge(words[index], Sum::new(1)).unwrap();
///         }
///     }
/// }
///
/// let counts = Table::with_capacity(10);
/// // SAFETY: each thread calls the kernel once, with the same arguments.
/// ptx::cpu::launch(2, 2, || unsafe { count(&[5, 3, 5, 5, 8, 5], &counts) });
/// assert_eq!(counts.get(&5).map(Sum::get), Some(4));
/// ```
///
/// Each line belongs to the first key that wants it, which is likely to be a common one, and other keys go
/// straight to the table. So the more rows a block has, the more it gains: launch only as many blocks as fit on
/// the GPU. A line takes 4 bytes and a `V`, and `N` is best a power of two.
#[repr(C)]
pub struct Cache<V, const N: usize> {
    values: [V; N],
    /// The slot that each line stands for, counted from 1.
    tags: [Atomic<u32, Block>; N],
}

// SAFETY: every line is unused, and has the identity.
unsafe impl<V: Zeroable, const N: usize> Zeroable for Cache<V, N> {}

/// A table behind its block's [`Cache`].
pub struct Combiner<'a, K, V, const N: usize> {
    cache: &'a Cache<V, N>,
    table: &'a Table<K, V>,
}

impl<K: Key, V: Merge, const N: usize> Combiner<'_, K, V, N> {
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
            let tag = &self.cache.tags[line];
            let owner = match tag.load(Relaxed) {
                0 => tag.compare_exchange(0, own, Relaxed, Relaxed).err().unwrap_or(own),
                owner => owner,
            };
            // Two calls, so that each is compiled for its own memory.
            if owner == own { self.cache.values[line].merge(whole) } else { home.merge(whole) }
        })
    }
}

impl<'a, K: Key, V: Merge, const N: usize> Staged for (&'a Cache<V, N>, &'a Table<K, V>) {
    type Handle = Combiner<'a, K, V, N>;

    #[inline(always)]
    unsafe fn open(self) -> Self::Handle {
        Combiner { cache: self.0, table: self.1 }
    }

    #[inline(always)]
    unsafe fn close(self) {
        let (cache, table) = self;
        // SAFETY: the caller's promise.
        unsafe { ptx::sync_threads() };
        let mut line = ptx::thread_rank();
        while let Some(tag) = cache.tags.get(line as usize) {
            if let Some(slot) = tag.load(Relaxed).checked_sub(1) {
                // SAFETY: tags are slots of this table. One thread takes each value, which nothing uses again.
                unsafe {
                    (*table.slots.value(slot))
                        .merge(ptr::read(&raw const cache.values[line as usize]));
                }
            }
            // Keeps LLVM from unrolling the merge.
            line = ptx::opaque(line + ptx::block_dim().count() as u32);
        }
    }
}

impl<V, const N: usize> fmt::Debug for Cache<V, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("lines", &N).finish_non_exhaustive()
    }
}

impl<K: Key, V: Zeroable, const N: usize> fmt::Debug for Combiner<'_, K, V, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Combiner").field("cache", self.cache).field("table", self.table).finish()
    }
}
