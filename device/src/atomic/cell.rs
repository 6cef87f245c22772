//! The atomic type, and how its value lies in a word.

use core::cell::UnsafeCell;
use core::fmt;
use core::marker::PhantomData;
use core::panic::RefUnwindSafe;

use bytemuck::{NoUninit, Zeroable};

use super::word::{Word, recast};
use super::{Device, Ordering, Scope};
use crate::ptx;

/// A value that an [`Atomic`] can hold: any `Copy` type without padding.
///
/// Its size must be 1, 2, 4 or 8 bytes, or 16 from `sm_90` on, and one of 8 or 16 bytes must be aligned
/// to its size. Anything else is a compile error where the atomic is used. Values are compared by
/// their bits, and only whole values are ever stored, so enums, `char` and `NonZero` are fine.
///
/// ```
/// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
///
/// #[derive(Clone, Copy, Debug, PartialEq, bytemuck::NoUninit)]
/// #[repr(C, align(8))]
/// struct Mean {
///     sum: f32,
///     count: u32,
/// }
///
/// let mean = Atomic::<Mean>::new(Mean { sum: 1.0, count: 1 });
/// mean.update(Relaxed, Relaxed, |old| Mean { sum: old.sum + 2.0, count: old.count + 1 });
/// assert_eq!(mean.into_inner(), Mean { sum: 3.0, count: 2 });
/// ```
///
/// A misaligned word cannot be had:
///
/// ```compile_fail,E0080
/// # use warplock_device::atomic::Atomic;
/// let pair = Atomic::<[u32; 2]>::new([1, 2]);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be held in an `Atomic`",
    note = "derive `bytemuck::NoUninit` for a `Copy` type without padding",
    note = "for a pointer, use `AtomicPtr` or `Atomic<Tagged<_>>`"
)]
pub trait Value: NoUninit + Send {}

#[diagnostic::do_not_recommend]
impl<T: NoUninit + Send> Value for T {}

/// Whether an atomic narrower than 32 bits has its word to itself: [`Padded`] or [`Packed`].
pub trait Layout: sealed::Layout {}

/// The layout of an owned atomic, which fills at least an aligned 32-bit word.
#[derive(Clone, Copy, Debug)]
pub enum Padded {}

/// The layout of a [`PackedAtomic`](super::PackedAtomic), which is no larger than its value.
#[derive(Clone, Copy, Debug)]
pub enum Packed {}

impl Layout for Padded {}
impl Layout for Packed {}

#[allow(unreachable_pub, reason = "seals `Layout`")]
mod sealed {
    pub trait Layout {
        /// The least that the atomic fills.
        type Filler: Copy;
    }

    impl Layout for super::Padded {
        type Filler = u32;
    }

    impl Layout for super::Packed {
        type Filler = ();
    }
}

/// A `T` that the threads of the scope `S` can share, in global, shared or heap memory.
///
/// The methods are those of `core`'s atomics, and more. Where `core` panics on an ordering, so do
/// they. All-zero bytes are an atomic that holds zero. The value is at offset 0, and one narrower than
/// 32 bits is followed by padding, whose bytes mean nothing.
///
/// # Scopes
///
/// Operations are atomic, and orderings hold, only among the threads of one `S`. Using a
/// [`Block`](super::Block) atomic from two blocks is a bug, which may give stale values or lose
/// updates. It is not undefined: at any scope the GPU moves an aligned word whole, so each value read
/// is one that was stored. Unsafe code must not rely on such an atomic to order other memory.
///
/// # On a thread's stack
///
/// The GPU has no atomics there, and no other thread can reach it, so each operation is a plain one.
/// That costs one test of the address, or none where the compiler knows the space, as it does for a
/// kernel's parameters and shared variables.
#[repr(C)]
pub struct Atomic<T: Value, S: Scope = Device, L: Layout = Padded> {
    slot: UnsafeCell<Slot<T, L::Filler>>,
    scope: PhantomData<S>,
}

/// A value, and the initialised rest of its word.
#[repr(C)]
union Slot<T: Copy, Filler: Copy> {
    value: T,
    filler: Filler,
}

// SAFETY: every access through a shared reference is atomic.
unsafe impl<T: Value, S: Scope, L: Layout> Sync for Atomic<T, S, L> {}

// SAFETY: it is a `T`, and padding that may hold anything.
unsafe impl<T: Value + Zeroable, S: Scope> Zeroable for Atomic<T, S> {}

impl<T: Value, S: Scope, L: Layout> RefUnwindSafe for Atomic<T, S, L> {}

impl<T: Value> Atomic<T> {
    /// Fails to compile unless a slice of values can be taken for one of atomics. Not public API.
    #[doc(hidden)]
    pub const fn assert_like_its_value() {
        assert!(
            size_of::<Self>() == size_of::<T>() && align_of::<Self>() == align_of::<T>(),
            "an `Atomic` fills a whole word, and this value does not: pass a buffer of atomics"
        );
    }

    /// An atomic of [`Device`] scope.
    #[inline]
    pub const fn new(value: T) -> Self {
        Self::scoped(value)
    }
}

impl<T: Value, S: Scope> Atomic<T, S> {
    /// An atomic of any scope.
    #[inline]
    pub const fn scoped(value: T) -> Self {
        let () = Self::FITS;
        let mut slot = Slot { filler: 0 };
        slot.value = value;
        Self { slot: UnsafeCell::new(slot), scope: PhantomData }
    }

    /// The value, which no other thread can be using.
    #[inline]
    pub const fn get_mut(&mut self) -> &mut T {
        // SAFETY: the slot always holds a value.
        unsafe { &mut self.slot.get_mut().value }
    }

    /// Takes the value out.
    #[inline]
    pub const fn into_inner(mut self) -> T {
        *self.get_mut()
    }
}

impl<T: Value, S: Scope, L: Layout> Atomic<T, S, L> {
    /// Fails to compile unless one instruction can access a `T`.
    pub(super) const FITS: () = {
        let size = size_of::<T>();
        assert!(
            matches!(size, 1 | 2 | 4 | 8 | 16),
            "an atomic value must have 1, 2, 4, 8 or 16 bytes: pad it with a field, or use a `Mutex`"
        );
        assert!(
            size < 16 || ptx::HAS_WIDE_ATOMICS,
            "128-bit atomics need PTX target sm_90 or later: earlier GPUs have no 128-bit CAS"
        );
        assert!(
            size <= 4 || align_of::<T>() == size,
            "an atomic value of 8 or 16 bytes must be aligned to its size: add `#[repr(align(N))]`"
        );
    };

    /// Whether other atomics may lie in the same word.
    pub(super) const HAS_NEIGHBOURS: bool = size_of::<Self>() < 4;

    /// The address of the value.
    #[inline(always)]
    pub const fn as_ptr(&self) -> *mut T {
        self.slot.get().cast()
    }

    /// The aligned word that holds the value.
    #[inline(always)]
    pub(super) fn word<W>(&self) -> *mut W {
        let () = Self::FITS;
        self.as_ptr()
            .map_addr(|address| if Self::HAS_NEIGHBOURS { address & !3 } else { address })
            .cast()
    }

    /// How many bits of its word lie below the value.
    #[inline(always)]
    fn shift(&self) -> u32 {
        if Self::HAS_NEIGHBOURS { self.as_ptr().addr() as u32 % 4 * 8 } else { 0 }
    }

    /// The value in `word`.
    ///
    /// # Safety
    ///
    /// `word` has this atomic's part as it was in memory, or as [`insert`](Self::insert) left it.
    #[inline(always)]
    pub(super) unsafe fn extract<W: Word>(&self, word: W) -> T {
        // SAFETY: only whole values are stored, so these bits are a `T`.
        unsafe { recast(word >> self.shift()) }
    }

    /// `word` with `value` in place of this atomic's part.
    #[inline(always)]
    pub(super) fn insert<W: Word>(&self, word: W, value: T) -> W {
        if size_of::<T>() >= 4 {
            return W::bits_of(value);
        }
        let part = W::bits_of((1u32 << (size_of::<T>() * 8)) - 1) << self.shift();
        (word & !part) | (W::bits_of(value) << self.shift())
    }

    /// Whether the atomic is on this thread's stack.
    #[inline(always)]
    pub(super) fn is_private(&self) -> bool {
        let () = Self::FITS;
        ptx::is_local(self.as_ptr())
    }
}

impl<T: Value + Default, S: Scope> Default for Atomic<T, S> {
    fn default() -> Self {
        Self::scoped(T::default())
    }
}

impl<T: Value, S: Scope> From<T> for Atomic<T, S> {
    fn from(value: T) -> Self {
        Self::scoped(value)
    }
}

impl<T: Value + fmt::Debug, S: Scope, L: Layout> fmt::Debug for Atomic<T, S, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.load(Ordering::Relaxed).fmt(f)
    }
}
