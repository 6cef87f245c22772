//! Merging within a block, in shared memory.

use core::{fmt, ptr};

use bytemuck::Zeroable;

use super::lines::{Line, Lines};
use super::{Gather, Key, Table, merge_at};
use crate::atomic::Merge;
use crate::collections::Full;
use crate::entry::{Needs, Share, Shared};
use crate::lanes::Lanes;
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
/// the GPU. A line takes a `V` and a `K`, which is padded to a multiple of 4 bytes. `N` is best a power of two.
pub struct Cache<'a, K, V, const N: usize> {
    lines: &'a Lines<K, V, N>,
    table: &'a Table<K, V>,
}

impl<K: Key, V: Merge, const N: usize> Cache<'_, K, V, N> {
    /// As [`Table::merge`], but the part may reach the table only at the block's end. The key is there at once.
    ///
    /// # Errors
    ///
    /// [`Full`] if the key is new and the table has no room.
    #[inline(always)]
    pub fn merge(&self, key: K, part: V) -> Result<(), Full<(K, V)>> {
        let lanes = Lanes::here::<Self>();
        let (mut line, mut slot) = (self.lines.find(key), None);
        // SAFETY: these lanes are here.
        if unsafe { is_spread_over_lines(lanes, line) } {
            // SAFETY: a line's index is below `N`.
            unsafe { self.lines.value(line.index) }.merge(part);
            return Ok(());
        }
        // A key gets a line only once the table has it, so the write-back cannot be refused.
        if ptx::opaque(!line.is_own) {
            slot = self.table.slots.search(key, true).map(|found| found.index);
            if slot.is_some() && line.is_free {
                line.is_own = self.lines.claim(line.index, key);
            }
        }
        let Line { index, is_own, .. } = line;
        let (is_own, slot) = (ptx::opaque(is_own), ptx::settled(slot));
        // SAFETY: a line's index is below `N`. A search gives the index of a slot, as zero is.
        let (near, far) =
            unsafe { (self.lines.value(index), &*self.table.slots.value(slot.unwrap_or(0))) };
        let home = if is_own { Some(near) } else { slot.map(|_| far) };
        // Two calls, so that each is compiled for its own memory.
        let deliver = |whole| if is_own { near.merge(whole) } else { far.merge(whole) };
        // SAFETY: these lanes are here, and the homes are in shared and in global memory.
        unsafe { merge_at(lanes, home, part, Gather::IfCrowded, deliver) }
            .map_err(|part| Full((key, part)))
    }
}

/// Whether a whole warp has found its lines, and they are not crowded. That is the rule with few keys, and then the
/// lanes need nothing from each other. With a constant mask, ptxas does not guard these instructions.
///
/// # Safety
///
/// Each of `lanes` makes the same call.
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
unsafe fn is_spread_over_lines(lanes: Lanes, line: Line) -> bool {
    const WARP: Lanes = Lanes::WHOLE_WARP;
    // SAFETY: the caller's promise, and all of them take the same way.
    lanes == WARP && unsafe { !WARP.any(!line.is_own) && !WARP.is_crowded(line.index) }
}

// SAFETY: the lines start as zeroes, and all threads put them in front of one table.
unsafe impl<'a, K: Key, V: Merge + Sync + 'static, const N: usize> Shared<'a, &'a Table<K, V>>
    for Cache<'a, K, V, N>
{
    type Storage = Lines<K, V, N>;

    const NEEDS: Needs = Needs { write_back: true, ..Needs::PREPARATION };

    #[inline(always)]
    unsafe fn prepare(storage: *mut Self::Storage, _: &'a Table<K, V>) {
        // SAFETY: the caller's promise.
        unsafe { <&Self::Storage>::prepare(storage, ()) }
    }

    #[inline(always)]
    unsafe fn open(storage: *mut Self::Storage, table: &'a Table<K, V>, _: &'a ()) -> Self {
        // SAFETY: it has been zeroed.
        Self { lines: unsafe { &*storage }, table }
    }

    #[inline(always)]
    unsafe fn write_back(storage: *mut Self::Storage, table: &'a Table<K, V>, share: Share) {
        // SAFETY: it has been zeroed.
        let (lines, mut line) = (unsafe { &*storage }, share.rank);
        while (line as usize) < N {
            // SAFETY: the line is below `N`. One thread takes each value, which nothing uses again.
            unsafe {
                if let Some(home) = lines.key(line).and_then(|key| table.get_or_insert(key).ok()) {
                    home.merge(ptr::read(lines.value(line)));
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
