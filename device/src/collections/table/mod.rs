//! A lock-free hash table with open addressing.

mod cache;
mod iter;
mod key;
mod lines;
mod slots;

use core::{fmt, ptr};

use bytemuck::Zeroable;

pub use self::cache::Cache;
pub use self::iter::IntoIter;
pub use self::key::Key;
use self::slots::Slots;
use super::Full;
use super::region::collection;
use crate::atomic::{Merge, merge_in_warp};
use crate::lanes::Lanes;
use crate::ptx;

/// The fastest way to count, sum or look up by key. No thread ever waits for another.
///
/// A key is any [`Key`], and is never removed. Its value begins as zero bytes, and threads change it through its
/// atomics, or by [`merge`](Self::merge). For hot keys, put a [`Cache`] in front.
///
/// ```
/// use warplock_device::{atomic::Sum, collections::Table, ptx};
///
/// let totals = Table::with_capacity(2);
/// ptx::cpu::launch(1, 32, || {
///     let lane = ptx::lane_id();
///     totals.merge(lane % 2, [Sum::new(1), Sum::new(lane)]).unwrap();
/// });
/// let [count, sum] = totals.get(&1).unwrap();
/// assert_eq!((count.get(), sum.get()), (16, 256));
/// ```
///
/// # Room
///
/// It has two slots for each key of its capacity, and four for the first 4,096. A search tries 192 of them. So it holds
/// its capacity, unless the keys were chosen to collide. Past that it gets slower, and refuses a key when about
/// three quarters of the slots are taken.
///
/// A key that was refused once always is, so a key's updates are all in the table or all handed back.
///
/// # Ordering
///
/// Nothing here orders other memory. A look-up sees every key whose insertion happens before it, as a launch or a
/// barrier ensures. One that is repeated comes to see any key that another thread has inserted.
#[repr(transparent)]
pub struct Table<K, V> {
    slots: Slots<K, V>,
}

/// A [`Table`] of keys alone.
///
/// ```
/// use warplock_device::collections::Set;
///
/// let seen = Set::with_capacity(10);
/// assert_eq!([7, 0, 7].map(|key: u64| seen.insert(key)), [Ok(true), Ok(true), Ok(false)]);
/// assert!(seen.contains_key(&0));
/// ```
pub type Set<K> = Table<K, ()>;

/// When the lanes of a warp look for others with their key, which takes longer than a merge in shared memory.
#[derive(Clone, Copy, PartialEq)]
enum Gather {
    Always,
    IfCrowded,
}

collection!(<K, V> Table<K, V> { inner: slots; });

impl<K: Key, V: Zeroable> Table<K, V> {
    /// An empty table with [room](Self#room) for `capacity` keys. Only the host can make one.
    ///
    /// # Panics
    ///
    /// If it would have 2<sup>32</sup> slots, or take 128 GiB.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self { slots: Slots::with_capacity(capacity) }
    }

    /// How many keys it was made for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.slots.capacity()
    }

    /// The value of `key`. This writes nothing.
    #[inline(always)]
    pub fn get(&self, key: &K) -> Option<&V> {
        // SAFETY: a search gives the index of a slot.
        self.slots.search(*key, false).map(|found| unsafe { &*self.slots.value(found.index) })
    }

    /// Whether it has `key`. This writes nothing.
    #[inline(always)]
    pub fn contains_key(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    /// Adds `key`, and tells whether it was new. Of the threads that add one key, exactly one is told so.
    ///
    /// # Errors
    ///
    /// [`Full`] if the key is new and there is no room.
    #[inline(always)]
    pub fn insert(&self, key: K) -> Result<bool, Full<K>> {
        self.slots.search(key, true).map(|found| found.is_new).ok_or(Full(key))
    }

    /// The value of `key`, which is added if it is new.
    ///
    /// ```
    /// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
    /// use warplock_device::collections::Table;
    ///
    /// let visits = Table::<u32, Atomic<u32>>::with_capacity(10);
    /// assert_eq!(visits.get_or_insert(7)?.fetch_add(1, Relaxed), 0);
    /// assert_eq!(visits.get_or_insert(7)?.fetch_add(1, Relaxed), 1);
    /// # Ok::<(), warplock_device::collections::Full<u32>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Full`] if the key is new and there is no room.
    #[inline(always)]
    pub fn get_or_insert(&self, key: K) -> Result<&V, Full<K>> {
        let found = self.slots.search(key, true).ok_or(Full(key))?;
        // SAFETY: a search gives the index of a slot.
        Ok(unsafe { &*self.slots.value(found.index) })
    }

    /// Sets the value of `key`, when no other thread can be using the table.
    ///
    /// # Errors
    ///
    /// [`Full`] if the key is new and there is no room.
    pub fn set(&mut self, key: K, value: V) -> Result<(), Full<(K, V)>> {
        let Some(found) = self.slots.search(key, true) else {
            return Err(Full((key, value)));
        };
        // SAFETY: a search gives the index of a slot, and the table is this thread's.
        unsafe { self.slots.value(found.index).write(value) };
        Ok(())
    }
}

impl<K: Key, V: Merge> Table<K, V> {
    /// Merges `part` into the value of `key`, which is added if it is new. Lanes that come together with one key
    /// merge their parts first, and touch its value once.
    ///
    /// # Errors
    ///
    /// [`Full`] if the key is new and there is no room.
    #[inline(always)]
    pub fn merge(&self, key: K, part: V) -> Result<(), Full<(K, V)>> {
        let lanes = Lanes::here::<Self>();
        let found = ptx::settled(self.slots.search(key, true));
        // SAFETY: a search gives the index of a slot, as zero is.
        let home = unsafe { &*self.slots.value(found.map_or(0, |found| found.index)) };
        // SAFETY: these lanes are here, and a table is in global memory.
        unsafe {
            merge_at(lanes, found.map(|_| home), part, Gather::Always, |whole| home.merge(whole))
        }
        .map_err(|part| Full((key, part)))
    }
}

/// Merges the parts for each `home` within the warp, and has one lane `deliver` them. With no home, the part comes back.
///
/// # Safety
///
/// Each of `lanes` makes the same call, and no home is on a stack.
#[inline(always)]
unsafe fn merge_at<V: Merge>(
    lanes: Lanes,
    home: Option<&V>,
    part: V,
    gather: Gather,
    deliver: impl FnOnce(V),
) -> Result<(), V> {
    let address = home.map_or(0, |home| ptr::from_ref(home).addr());
    // SAFETY: the caller's promise.
    unsafe {
        let mut part = if gather == Gather::Always || lanes.is_crowded(address as u32) {
            merge_in_warp(lanes, home, part)
        } else {
            Some(part)
        };
        if let Some(whole) = part.take_if(|_| ptx::opaque(home.is_some())) {
            deliver(whole);
        }
        // The lane that delivered did so for the others, whose later accesses must follow it.
        lanes.sync();
        ptx::settled(part.map_or(Ok(()), Err))
    }
}

impl<K: Key, V: Zeroable> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}
