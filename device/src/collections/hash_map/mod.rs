//! A hash map with a lock for each bucket.

mod hasher;

use core::{fmt, hash::Hash, mem};

use super::node::Link;
use super::region::{Region, collection};
use super::{Full, Pool};
use crate::{lanes::Lanes, ptx, sync::RwLock};

/// A map whose values may be of any size, and are changed in place under the lock of their key's bucket.
///
/// ```
/// use warplock_device::{collections::HashMap, ptx};
///
/// let sums = HashMap::with_capacity(2);
/// ptx::cpu::launch(1, 32, || {
///     let lane = ptx::lane_id();
///     let add = |(count, sum): &mut (u32, u32)| (*count, *sum) = (*count + 1, *sum + lane);
///     sums.upsert(lane % 2, (0, 0), add).unwrap();
/// });
/// assert_eq!(sums.get(&1), Some((16, 256)));
/// ```
///
/// To count, sum or look up by key, a [`Table`](super::Table) is many times faster. This is the map for any
/// closure, any key, and removal.
///
/// It has as many buckets as it has room for entries, and never grows. The hash function is fixed and
/// quick, and does not resist keys that were chosen to collide.
///
/// A closure runs with a bucket locked. So it must not use the same map, even for another key, which may
/// be in the same bucket. It may take other locks as [`sync`](crate::sync#nesting) describes.
#[repr(C)]
pub struct HashMap<K, V> {
    /// The first node of each chain. A bucket's lock also guards the nodes of its chain.
    buckets: Region<(), Bucket>,
    pool: Pool<Entry<K, V>>,
}

/// In a sector of its own.
#[repr(C, align(32))]
struct Bucket(RwLock<Option<Link>>);

// SAFETY: a zero lock is free, and a zero link is none.
unsafe impl bytemuck::Zeroable for Bucket {}

#[repr(C)]
struct Entry<K, V> {
    key: K,
    value: V,
}

/// Where in a chain an entry is.
struct Place {
    link: Link,
    previous: Option<Link>,
    next: Option<Link>,
}

collection!(<K, V> HashMap<K, V> { regions: buckets; inner: pool; });

impl<K, V> HashMap<K, V> {
    /// An empty map with room for `capacity` entries. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self { buckets: Region::zeroed(capacity.max(1)), pool: Pool::with_own_nodes(capacity, 0) }
    }

    /// How many entries it has room for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.pool.capacity()
    }

    /// Takes an entry from a map that is not added to again. The buckets before `*bucket` are empty.
    fn dismantle_entry(&mut self, bucket: &mut usize) -> Option<(K, V)> {
        loop {
            let first = self.buckets.items_mut().get_mut(*bucket)?.0.get_mut();
            if let Some(link) = *first {
                // SAFETY: chains hold this pool's nodes, with entries, and this one leaves its chain.
                let Entry { key, value } = unsafe {
                    *first = self.pool.node(link).next();
                    self.pool.node(link).value().read()
                };
                return Some((key, value));
            }
            *bucket += 1;
        }
    }
}

impl<K: Hash + Eq, V> HashMap<K, V> {
    /// Sets the value of `key`, and returns the one that it had.
    ///
    /// # Errors
    ///
    /// [`Full`] if the key is new and there is no room.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn insert(&self, key: K, value: V) -> Result<Option<V>, Full<(K, V)>> {
        self.with_entry(key, value, |held, unused| Some(mem::replace(held, unused?)))
    }

    /// Runs `change` on the value of `key`, which is first set to `initial` if the key is new.
    ///
    /// # Errors
    ///
    /// [`Full`] if the key is new and there is no room. `change` has then not run.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn upsert<R>(
        &self,
        key: K,
        initial: V,
        change: impl FnOnce(&mut V) -> R,
    ) -> Result<R, Full<(K, V)>> {
        self.with_entry(key, initial, |held, _| change(held))
    }

    /// Runs `change` on the value of `key`, if it has one.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn update<R>(&self, key: &K, change: impl FnOnce(&mut V) -> R) -> Option<R> {
        // SAFETY: the bucket is locked for as long as the value is borrowed.
        let section = |first: &mut Option<Link>| unsafe {
            let Place { link, .. } = self.find(*first, key)?;
            Some(change(&mut (*self.pool.node(link).value()).value))
        };
        // SAFETY: the fellows are in this call.
        unsafe { self.bucket(key).with_write_among(self.fellows(&section), section) }
    }

    /// A copy of the value of `key`. Look-ups do not wait for each other.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn get(&self, key: &K) -> Option<V>
    where
        K: Sync,
        V: Copy,
    {
        // SAFETY: a `Copy` type has no interior mutability, so any number of threads may copy it.
        unsafe { self.look_up(key, |value| *value) }
    }

    /// Whether `key` has a value.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn contains_key(&self, key: &K) -> bool
    where
        K: Sync,
    {
        // SAFETY: the value is not touched.
        unsafe { self.look_up(key, |_| ()) }.is_some()
    }

    /// Takes the value of `key` out.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    pub fn remove(&self, key: &K) -> Option<V> {
        // SAFETY: the bucket is locked.
        let unlink = |first: &mut Option<Link>| unsafe {
            let Place { link, previous, next } = self.find(*first, key)?;
            match previous {
                Some(previous) => self.pool.node(previous).set_next(next),
                None => *first = next,
            }
            Some(link)
        };
        let fellows = self.fellows(&unlink);
        // SAFETY: the fellows are in this call. The node has left its chain, so it is this thread's.
        unsafe {
            let link = self.bucket(key).with_write_among(fellows, unlink);
            let value = link.map(|link| self.pool.remove(link).value);
            fellows.regroup();
            ptx::settled(value)
        }
    }

    /// Runs `read` on the value of `key`, beside other look-ups.
    ///
    /// # Safety
    ///
    /// Several threads may run `read` on one value at once.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    unsafe fn look_up<R>(&self, key: &K, read: impl FnOnce(&V) -> R) -> Option<R>
    where
        K: Sync,
    {
        // SAFETY: no writer has the bucket while the value is borrowed, and readers may share its keys.
        self.bucket(key).with_read(|first| unsafe {
            let Place { link, .. } = self.find(*first, key)?;
            Some(read(&(*self.pool.node(link).value()).value))
        })
    }

    /// Adds the entry if its key is new. Then runs `section` on the key's value, and on `value` if that was
    /// not needed.
    #[inline(always)]
    #[cfg_attr(feature = "checked", track_caller)]
    fn with_entry<R>(
        &self,
        key: K,
        value: V,
        section: impl FnOnce(&mut V, Option<V>) -> R,
    ) -> Result<R, Full<(K, V)>> {
        let bucket = self.bucket(&key);
        // SAFETY: the bucket is locked for as long as the value is borrowed, and the links are the pool's.
        let section = |first: &mut Option<Link>| unsafe {
            let (link, unused) = if let Some(place) = self.find(*first, &key) {
                (place.link, Some(value))
            } else {
                let inserted = self.pool.insert(Entry { key, value });
                let link = inserted.map_err(|Full(entry)| Full((entry.key, entry.value)))?;
                self.pool.node(link).set_next(first.replace(link));
                (link, None)
            };
            Ok(section(&mut (*self.pool.node(link).value()).value, unused))
        };
        // SAFETY: the fellows are in this call.
        unsafe { bucket.with_write_among(self.fellows(&section), section) }
    }

    /// The lanes that have come to this map together, at the call whose closure is an `F`.
    ///
    /// A warp that splits at a contended bucket would stay split, and its parts would wait for L2 one after another. Waiting
    /// for the fellows adds no deadlock, since no closure uses the map.
    #[inline(always)]
    fn fellows<F>(&self, _section: &F) -> Lanes {
        if ptx::is_legacy() {
            return Lanes::alone();
        }
        // SAFETY: the lanes that are here make this call.
        unsafe { Lanes::here::<F>().like_first(self.buckets.first_item().addr() as u64) }.apart()
    }

    #[inline(always)]
    fn bucket(&self, key: &K) -> &RwLock<Option<Link>> {
        // SAFETY: there is at least one bucket, and the index is below their number.
        unsafe { &self.buckets.item(hasher::bucket_of(key, self.buckets.len())).0 }
    }

    /// # Safety
    ///
    /// `first` is from a bucket that is locked.
    #[inline(always)]
    unsafe fn find(&self, first: Option<Link>, key: &K) -> Option<Place> {
        let (mut link, mut previous) = (first?, None);
        loop {
            // SAFETY: chains hold this pool's nodes, with entries, and this one is locked.
            let (next, entry) =
                unsafe { (self.pool.node(link).next(), &*self.pool.node(link).value()) };
            let is_found = entry.key == *key;
            // With one branch for both, the two loads overlap.
            if ptx::opaque(is_found | next.is_none()) {
                return is_found.then_some(Place { link, previous, next });
            }
            // SAFETY: the loop has ended if there is no next.
            (link, previous) = (unsafe { next.unwrap_unchecked() }, Some(link));
        }
    }
}

impl<K, V> Drop for HashMap<K, V> {
    fn drop(&mut self) {
        let mut bucket = 0;
        while mem::needs_drop::<(K, V)>() && self.dismantle_entry(&mut bucket).is_some() {}
    }
}

impl<K, V> fmt::Debug for HashMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HashMap").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

/// The entries of a map that no other thread can be using, in no particular order.
#[derive(Debug)]
pub struct IntoIter<K, V> {
    map: HashMap<K, V>,
    bucket: usize,
}

impl<K, V> Iterator for IntoIter<K, V> {
    type Item = (K, V);

    fn next(&mut self) -> Option<(K, V)> {
        self.map.dismantle_entry(&mut self.bucket)
    }
}

impl<K, V> IntoIterator for HashMap<K, V> {
    type Item = (K, V);
    type IntoIter = IntoIter<K, V>;

    fn into_iter(self) -> IntoIter<K, V> {
        IntoIter { map: self, bucket: 0 }
    }
}
