//! Atomics in memory that is laid out as plain values.
//!
//! The narrowest CAS has 32 bits, so an atomic byte touches its whole word. Each safe way to get a
//! [`PackedAtomic`] sees to it that the word is allocated, aligned, and holds nothing but atomics.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::Deref;
use core::{fmt, ptr, slice};

use bytemuck::Zeroable;

use super::{Atomic, Device, Packed, Scope, Value};

/// An atomic that is no larger than its value, and so may share a word: CUDA's `atomic_ref`.
///
/// It has all the operations of [`Atomic`], and exists only behind a reference. An operation on one
/// never disturbs its neighbours, and never fails because one of them changed.
pub type PackedAtomic<T, S = Device> = Atomic<T, S, Packed>;

impl<T: Value> Atomic<T> {
    /// Takes the value at `ptr` as an atomic of [`Device`] scope.
    ///
    /// # Safety
    ///
    /// For all of `'a`, the value is valid for reads and writes, and nothing races with its atomic
    /// operations but other such operations on a `T`. For a `T` narrower than 32 bits, the whole
    /// aligned word around it is allocated, initialised, and written only atomically.
    ///
    /// # Panics
    ///
    /// If `ptr` is not aligned to the size of `T`.
    #[inline(always)]
    pub unsafe fn from_ptr<'a>(ptr: *mut T) -> &'a PackedAtomic<T> {
        // SAFETY: the caller's promise.
        unsafe { Self::from_ptr_scoped(ptr) }
    }

    /// Takes `values` as atomics, if they fill whole aligned words. Values of 32 bits or more do, if
    /// they are aligned to their size.
    ///
    /// ```
    /// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
    ///
    /// let mut words = [0u32; 2];
    /// let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    /// assert!(Atomic::from_mut_slice(&mut bytes[..5]).is_none());
    /// assert!(Atomic::from_mut_slice(&mut bytes[1..5]).is_none());
    ///
    /// Atomic::from_mut_slice(bytes).unwrap()[2].fetch_sub(1, Relaxed);
    /// assert_eq!(bytes, [0, 0, 255, 0, 0, 0, 0, 0]);
    /// ```
    #[inline]
    pub fn from_mut_slice(values: &mut [T]) -> Option<&[PackedAtomic<T>]> {
        Self::from_mut_slice_scoped(values)
    }
}

impl<T: Value, S: Scope> Atomic<T, S> {
    /// [`from_ptr`](Atomic::from_ptr) for any scope.
    ///
    /// # Safety
    ///
    /// As for that.
    ///
    /// # Panics
    ///
    /// As that does.
    #[inline(always)]
    pub unsafe fn from_ptr_scoped<'a>(ptr: *mut T) -> &'a PackedAtomic<T, S> {
        let () = Self::FITS;
        assert!(ptr.addr().is_multiple_of(size_of::<T>()), "an atomic must be aligned to its size");
        // SAFETY: a packed atomic has the layout of its value, and the caller does the rest.
        unsafe { &*ptr.cast() }
    }

    /// [`from_mut_slice`](Atomic::from_mut_slice) for any scope.
    #[inline]
    pub fn from_mut_slice_scoped(values: &mut [T]) -> Option<&[PackedAtomic<T, S>]> {
        let () = Self::FITS;
        let word = size_of::<Self>();
        let is_whole =
            values.as_ptr().addr().is_multiple_of(word) && size_of_val(values).is_multiple_of(word);
        // SAFETY: a packed atomic has the layout of its value, and all of each word is borrowed.
        (is_whole || values.is_empty())
            .then(|| unsafe { &*(ptr::from_mut(values) as *const [PackedAtomic<T, S>]) })
    }
}

/// `N` atomics with no padding between them, which must fill whole words. It dereferences to a slice.
///
/// ```
/// use warplock_device::atomic::{Ordering::Relaxed, PackedArray};
///
/// let bytes = PackedArray::new([3_u8; 4]);
/// bytes[2].fetch_saturating_add(1, Relaxed);
/// assert_eq!(bytes.into_inner(), [3, 3, 4, 3]);
/// ```
#[repr(C)]
pub struct PackedArray<T: Value, const N: usize, S: Scope = Device> {
    words: UnsafeCell<Words<T, N>>,
    scope: PhantomData<S>,
}

/// The values, starting on a word.
#[repr(C, align(4))]
struct Words<T, const N: usize> {
    values: [T; N],
}

// SAFETY: every access through a shared reference is atomic.
unsafe impl<T: Value, const N: usize, S: Scope> Sync for PackedArray<T, N, S> {}

// SAFETY: it is an array of `T`.
unsafe impl<T: Value + Zeroable, const N: usize, S: Scope> Zeroable for PackedArray<T, N, S> {}

impl<T: Value, const N: usize> PackedArray<T, N> {
    /// Atomics of [`Device`] scope.
    pub const fn new(values: [T; N]) -> Self {
        Self::scoped(values)
    }
}

impl<T: Value, const N: usize, S: Scope> PackedArray<T, N, S> {
    /// Atomics of any scope.
    pub const fn scoped(values: [T; N]) -> Self {
        Self { words: UnsafeCell::new(Words { values }), scope: PhantomData }
    }

    /// The values, which no other thread can be using.
    pub const fn get_mut(&mut self) -> &mut [T; N] {
        &mut self.words.get_mut().values
    }

    /// Takes the values out.
    pub const fn into_inner(mut self) -> [T; N] {
        *self.get_mut()
    }
}

impl<T: Value, const N: usize, S: Scope> Deref for PackedArray<T, N, S> {
    type Target = [PackedAtomic<T, S>];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        const {
            assert!(
                size_of::<[T; N]>().is_multiple_of(4),
                "a `PackedArray` must fill whole 32-bit words: round its length up"
            );
        }
        // SAFETY: a packed atomic has the layout of its value, and the array is whole aligned words.
        unsafe { slice::from_raw_parts(self.words.get().cast(), N) }
    }
}

impl<T: Value + fmt::Debug, const N: usize, S: Scope> fmt::Debug for PackedArray<T, N, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
