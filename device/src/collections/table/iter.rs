//! A table's entries, all at once.

use bytemuck::Zeroable;

use super::{Key, Table};
use crate::ptx;

impl<K: Key, V: Zeroable> Table<K, V> {
    /// Every entry, in no particular order. One that is added meanwhile may be left out.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        // SAFETY: the index is below the length.
        (0..self.slots.len()).filter_map(|index| unsafe { self.slots.entry(index) })
    }

    /// This thread's share of [`iter`](Self::iter): a grid in which every thread runs it visits each entry once.
    #[inline(always)]
    pub fn grid_stride(&self) -> impl Iterator<Item = (K, &V)> {
        let indices = ptx::grid_stride(self.slots.len() as usize);
        // SAFETY: the index is below the length.
        indices.filter_map(|index| unsafe { self.slots.entry(index as u32) })
    }

    /// Moves the entries to a table for `capacity` keys, or for as many more as they need.
    ///
    /// # Panics
    ///
    /// As [`with_capacity`](Self::with_capacity) does.
    #[cfg(not(target_arch = "nvptx64"))]
    #[must_use]
    pub fn resized(self, capacity: u32) -> Self {
        let entries = self.iter().count() as u32;
        let mut table = Self::with_capacity(capacity.max(entries));
        table.extend(self);
        table
    }
}

/// Sets each key's value. The table grows if there is no room, which only the host can make it do.
#[cfg(not(target_arch = "nvptx64"))]
impl<K: Key, V: Zeroable> Extend<(K, V)> for Table<K, V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        for mut entry in entries {
            while let Err(crate::collections::Full(refused)) = self.set(entry.0, entry.1) {
                let larger = self.capacity().max(1).saturating_mul(4);
                *self = core::mem::replace(self, Self::with_capacity(0)).resized(larger);
                entry = refused;
            }
        }
    }
}

/// A table with room for just these entries.
#[cfg(not(target_arch = "nvptx64"))]
impl<K: Key, V: Zeroable> FromIterator<(K, V)> for Table<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = std::vec::Vec::from_iter(entries);
        let mut table = Self::with_capacity(entries.len().try_into().unwrap_or(u32::MAX));
        table.extend(entries);
        table
    }
}

/// The entries of a table that no other thread can be using, in no particular order.
#[derive(Debug)]
pub struct IntoIter<K: Key, V: Zeroable> {
    table: Table<K, V>,
    indices: core::ops::Range<u32>,
}

impl<K: Key, V: Zeroable> Iterator for IntoIter<K, V> {
    type Item = (K, V);

    fn next(&mut self) -> Option<(K, V)> {
        // SAFETY: each index is below the length and comes once, and the table never drops a value.
        self.indices.find_map(|index| unsafe {
            self.table.slots.entry(index).map(|(key, value)| (key, core::ptr::read(value)))
        })
    }
}

impl<K: Key, V: Zeroable> IntoIterator for Table<K, V> {
    type Item = (K, V);
    type IntoIter = IntoIter<K, V>;

    fn into_iter(self) -> IntoIter<K, V> {
        IntoIter { indices: 0..self.slots.len(), table: self }
    }
}
