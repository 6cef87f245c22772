//! A pointer and a tag in one word.

use core::marker::PhantomData;
use core::{fmt, ptr};

use bytemuck::{Pod, Zeroable};

/// How many bits an address may have. Those of GPU memory have 47.
const ADDRESS_BITS: u32 = 48;

/// A pointer with a tag, in 64 bits, so that an [`Atomic`](super::Atomic) changes both together.
///
/// The tag can be a mark, or a version that [`succeeded_by`](Self::succeeded_by) steps so that a CAS
/// fails even when the same address has come back. It has the 16 bits above the address and those
/// that alignment leaves free, so a version comes round again after 2<sup>`TAG_BITS`</sup> changes:
/// align `T` further for more. All-zero bytes are null with tag 0.
///
/// ```
/// use warplock_device::atomic::{Atomic, Ordering::Relaxed, Tagged};
///
/// let (mut a, mut b) = (1u64, 2u64);
/// let head = Atomic::<Tagged<u64>>::new(Tagged::new(&raw mut a, 0));
/// let stale = head.load(Relaxed);
///
/// head.update(Relaxed, Relaxed, |old| old.succeeded_by(&raw mut b));
/// head.update(Relaxed, Relaxed, |old| old.succeeded_by(&raw mut a));
///
/// let now = head.compare_exchange(stale, Tagged::default(), Relaxed, Relaxed).unwrap_err();
/// assert_eq!((now.ptr(), now.tag()), (stale.ptr(), 2));
/// ```
#[repr(transparent)]
pub struct Tagged<T> {
    bits: u64,
    pointee: PhantomData<fn(T) -> T>,
}

// SAFETY: it is an integer.
unsafe impl<T> Zeroable for Tagged<T> {}
// SAFETY: it is an integer, and any gives a raw pointer and a tag.
unsafe impl<T: 'static> Pod for Tagged<T> {}

impl<T> Tagged<T> {
    /// The low bits that are zero in every aligned address, up to as many as the tag can use.
    const FREE_BITS: u32 = if align_of::<T>() < 1 << 16 { align_of::<T>().ilog2() } else { 16 };

    /// How many bits the tag has: 16, and one more for each doubling of the alignment of `T`.
    pub const TAG_BITS: u32 = u64::BITS - ADDRESS_BITS + Self::FREE_BITS;

    /// Joins `ptr` and the low [`TAG_BITS`](Self::TAG_BITS) of `tag`.
    ///
    /// # Panics
    ///
    /// If `ptr` is misaligned, or its address has more than 48 bits.
    #[inline(always)]
    pub fn new(ptr: *mut T, tag: u32) -> Self {
        let address = ptr.expose_provenance() as u64;
        assert!(
            ptr.is_aligned() && address >> ADDRESS_BITS == 0,
            "a tagged pointer must be aligned and fit 48 bits"
        );
        Self { bits: address >> Self::FREE_BITS, pointee: PhantomData }.with_tag(tag)
    }

    /// The pointer.
    #[inline(always)]
    pub fn ptr(self) -> *mut T {
        ptr::with_exposed_provenance_mut((self.with_tag(0).bits << Self::FREE_BITS) as usize)
    }

    /// The tag.
    #[inline(always)]
    pub const fn tag(self) -> u32 {
        (self.bits >> (u64::BITS - Self::TAG_BITS)) as u32
    }

    /// The same pointer with the low [`TAG_BITS`](Self::TAG_BITS) of `tag`.
    #[inline(always)]
    #[must_use]
    pub const fn with_tag(self, tag: u32) -> Self {
        let pointer = self.bits & (u64::MAX >> Self::TAG_BITS);
        Self { bits: (tag as u64) << (u64::BITS - Self::TAG_BITS) | pointer, ..self }
    }

    /// `ptr` with the next tag.
    ///
    /// # Panics
    ///
    /// As [`new`](Self::new) does.
    #[inline(always)]
    #[must_use]
    pub fn succeeded_by(self, ptr: *mut T) -> Self {
        Self::new(ptr, self.tag().wrapping_add(1))
    }
}

impl<T> Clone for Tagged<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Tagged<T> {}

impl<T> Default for Tagged<T> {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl<T> PartialEq for Tagged<T> {
    fn eq(&self, other: &Self) -> bool {
        self.bits == other.bits
    }
}

impl<T> Eq for Tagged<T> {}

impl<T> fmt::Debug for Tagged<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tagged").field("ptr", &self.ptr()).field("tag", &self.tag()).finish()
    }
}
