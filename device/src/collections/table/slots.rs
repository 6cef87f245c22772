//! A table's array, and the search for a key's slot by linear probing.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::{self, MaybeUninit};

use bytemuck::Zeroable;

use super::key::{Key, Probe, Words};
use crate::collections::region::{Region, collection};
use crate::ptx;

/// A search gives up after this many slots. At half load, it gets so far once in 10^17 times.
pub(super) const MOST_PROBES: u32 = 192;

/// Up to this many keys get four slots each and not two. A table so small is in L1, where a warp's time is that of
/// its longest search.
#[cfg(not(target_arch = "nvptx64"))]
const ROOMY_KEYS: u32 = 4096;

/// What L2 fetches, and takes as one request.
#[repr(C, align(32))]
struct Sector(UnsafeCell<MaybeUninit<[u8; 32]>>);

// SAFETY: it may be any bytes.
unsafe impl Zeroable for Sector {}
// SAFETY: keys are accessed atomically, and `Slots` is `Sync` only if its values are.
unsafe impl Sync for Sector {}

/// Slots of a key and a value each. Every slot has a value, which is zero until the slot has a key.
#[repr(C)]
pub(super) struct Slots<K, V> {
    sectors: Region<(), Sector>,
    len: u32,
    capacity: u32,
    entries: PhantomData<(K, UnsafeCell<V>)>,
}

// SAFETY: it lends shared references to values, and copies keys.
unsafe impl<K: Key, V: Sync> Sync for Slots<K, V> {}

collection!(<K, V> Slots<K, V> { regions: sectors; });

/// The slot that has a key.
#[derive(Clone, Copy)]
pub(super) struct Found {
    pub(super) index: u32,
    /// Whether this search put the key there.
    pub(super) is_new: bool,
}

impl<K: Key, V: Zeroable> Slots<K, V> {
    const VALUE_OFFSET: usize = Words::<K>::SIZE.next_multiple_of(align_of::<V>());

    /// Padded so that a slot touches as few sectors as it can.
    const STRIDE: usize = {
        assert!(
            align_of::<V>() <= align_of::<Sector>(),
            "a value of a `Table` is aligned to at most 32 bytes"
        );
        assert!(!mem::needs_drop::<V>(), "a `Table` never drops its values: use a `HashMap`");
        match Self::VALUE_OFFSET + size_of::<V>() {
            size if size < size_of::<Sector>() => size.next_power_of_two(),
            size => size.next_multiple_of(size_of::<Sector>()),
        }
    };

    #[cfg(not(target_arch = "nvptx64"))]
    pub(super) fn with_capacity(capacity: u32) -> Self {
        // A key is barred from one slot for each of its words.
        let len = 2 * (capacity as usize + capacity.min(ROOMY_KEYS) as usize) + Words::<K>::COUNT;
        let sectors = (len * Self::STRIDE).div_ceil(size_of::<Sector>());
        let (Ok(len), Ok(sectors)) = (len.try_into(), sectors.try_into()) else {
            panic!(
                "a table has room for under 2^31 keys in 128 GiB, and not for {capacity}: split it"
            );
        };
        Self { sectors: Region::zeroed(sectors), len, capacity, entries: PhantomData }
    }

    #[inline(always)]
    pub(super) fn capacity(&self) -> u32 {
        self.capacity
    }

    #[inline(always)]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    /// The slot of `key`. If it `may_claim` one, there is none only if all that the key may have are taken.
    #[inline(always)]
    pub(super) fn search(&self, key: K, may_claim: bool) -> Option<Found> {
        let words = Words::of(key);
        let (mut index, mut left) = (words.home(self.len), MOST_PROBES);
        loop {
            // SAFETY: the index is below the length.
            let Probe { is_its_place, was_empty } =
                unsafe { words.probe(self.slot(index), index, may_claim) };
            // Opaque, or LLVM would unroll a loop that seldom goes round.
            left = ptx::opaque(left - 1);
            if is_its_place | (left == 0) {
                let has_key = is_its_place && (may_claim || !was_empty);
                return has_key.then_some(Found { index, is_new: was_empty });
            }
            index = if index + 1 == self.len { 0 } else { index + 1 };
        }
    }

    /// The entry of a slot, if it has a key.
    ///
    /// # Safety
    ///
    /// `index` is below [`len`](Self::len).
    #[inline(always)]
    pub(super) unsafe fn entry(&self, index: u32) -> Option<(K, &V)> {
        // SAFETY: the caller's promise.
        unsafe { Some((Words::read(self.slot(index), index)?, &*self.value(index))) }
    }

    /// The value of the slot at `index`, which is valid if that is below [`len`](Self::len).
    #[inline(always)]
    pub(super) fn value(&self, index: u32) -> *mut V {
        self.slot(index).wrapping_byte_add(Self::VALUE_OFFSET).cast()
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> *mut () {
        self.sectors.first_item().wrapping_byte_add(index as usize * Self::STRIDE).cast()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Twice the capacity of a small table, which is half load.
    const KEYS: u32 = 2048;

    /// How far from its home the furthest key is.
    fn furthest<K: Key>(key: impl Fn(u64) -> K) -> u32 {
        let slots = Slots::<K, ()>::with_capacity(KEYS / 2);
        let distance = |key| {
            let Found { index, is_new } = slots.search(key, true).unwrap();
            assert!(is_new);
            (index + slots.len - Words::of(key).home(slots.len)) % slots.len
        };
        (0..KEYS.into()).map(key).map(distance).max().unwrap()
    }

    #[test]
    fn regular_keys_stay_near_their_homes() {
        for shift in 0..=21 {
            assert!(
                furthest(|index| (index as u32) << shift) < MOST_PROBES / 3,
                "2^{shift}, narrow"
            );
        }
        for shift in 0..=53 {
            assert!(furthest(|index| index << shift) < MOST_PROBES / 3, "a stride of 2^{shift}");
            assert!(furthest(|index| [7, index << shift]) < MOST_PROBES / 3, "2^{shift}, second");
            assert!(furthest(|index| [index << shift; 2]) < MOST_PROBES / 3, "2^{shift}, twice");
        }
    }

    #[test]
    fn keys_with_one_home_are_refused_only_when_its_slots_are_taken() {
        let slots = Slots::<u32, ()>::with_capacity(256);
        let last = slots.len - 1;
        let mut colliding = (slots.len..).filter(|&key| Words::of(key).home(slots.len) == last);
        for (key, distance) in colliding.by_ref().take(MOST_PROBES as usize).zip(0..) {
            assert_eq!(slots.search(key, true).unwrap().index, (last + distance) % slots.len);
        }
        assert!(slots.search(colliding.next().unwrap(), true).is_none());
    }

    #[test]
    fn a_key_passes_over_the_slot_where_it_would_look_empty() {
        let slots = Slots::<u32, ()>::with_capacity(10);
        assert_eq!(Words::of(0_u32).home(slots.len), 0);
        assert!(slots.search(0, false).is_none());
        let [first, second] = [(); 2].map(|()| slots.search(0, true).unwrap());
        assert_eq!((first.index, first.is_new, second.index, second.is_new), (1, true, 1, false));
    }

    #[test]
    fn a_slot_fills_a_power_of_two_or_whole_sectors() {
        assert_eq!(Slots::<u8, ()>::STRIDE, 4);
        assert_eq!(Slots::<u64, u32>::STRIDE, 16);
        assert_eq!(Slots::<u32, [u64; 2]>::STRIDE, 32);
        assert_eq!(Slots::<[u32; 3], [u64; 7]>::STRIDE, 96);
    }
}
