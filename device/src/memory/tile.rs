//! Plain arrays in shared memory, which a block fills and then reads.
//!
//! Each thread goes through the same phases: it writes, waits, reads, waits, and writes again. Nothing else waits at
//! that barrier, so all threads are in the same phase, whichever calls they make. That is why a kernel has one tile.

use core::cell::UnsafeCell;
use core::fmt;
use core::mem::MaybeUninit;
use core::ops::Index;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use half::{bf16, f16};

use crate::entry::{Needs, Shared};
use crate::group::ThreadBlock;

/// Numbers in shared memory, which is a `#[shared]` parameter of a [`kernel`](crate::kernel).
///
/// `T` is an array of any dimensions, or a tuple of those. [`fill`](Self::fill) lets the threads write it, waits for
/// the block, and lends it as a plain `&T`. The next fill ends that borrow, and waits until all have done so.
///
/// ```
/// use warplock_device::memory::{Output, Tile};
/// use warplock_device::{group::ThreadBlock, kernel, ptx};
///
/// /// Reverses each block's numbers.
/// #[kernel]
/// pub fn reverse(block: &mut ThreadBlock<4>, mut numbers: Output<u32>, #[shared] mut tile: Tile<[u32; 4]>) {
///     let (rank, own) = (block.rank() as usize, numbers.first_mut().unwrap());
///     let all = tile.fill(block, |tile| tile[rank].set(*own));
///     *own = all[3 - rank];
/// }
///
/// let mut numbers = [1, 2, 3, 4, 5, 6, 7, 8];
/// ptx::cpu::launch(2, 4, reverse(&mut numbers));
/// assert_eq!(numbers, [4, 3, 2, 1, 8, 7, 6, 5]);
/// ```
///
/// It is not zeroed. An element that no thread has set, or that two set in one fill, holds an arbitrary number.
pub struct Tile<'a, T> {
    slot: &'a Slot<T>,
    has_been_lent: bool,
}

impl<T: Numbers> Tile<'_, T> {
    /// Runs `write` in each thread, waits for the block, and gives what all have written. Every thread that has not
    /// returned is to make the call. Elements that are not set keep their values.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn fill<const X: u32, const Y: u32, const Z: u32>(
        &mut self,
        block: &ThreadBlock<X, Y, Z>,
        write: impl FnOnce(&Slot<T>),
    ) -> &T {
        if self.has_been_lent {
            block.sync_tile();
        }
        self.has_been_lent = false;
        write(self.slot);
        block.sync_tile();
        self.has_been_lent = true;
        // SAFETY: any bits are a `T`. No thread writes before this one has come to the next barrier, for which it needs
        // this borrow to have ended.
        unsafe { &*self.slot.as_ptr() }
    }
}

/// So that neighbours can be loaded 16 bytes at a time.
#[repr(C, align(16))]
#[expect(missing_debug_implementations, reason = "a public trait names it, and users cannot")]
pub struct Aligned<T>(Slot<T>);

// SAFETY: it needs no initial value, and `Needs::and` refuses a second tile.
unsafe impl<'a, T: Numbers> Shared<'a> for Tile<'a, T> {
    type Storage = Aligned<T>;

    const NEEDS: Needs = Needs { tile_barrier: true, ..Needs::NOTHING };

    #[inline(always)]
    unsafe fn prepare(_: *mut Aligned<T>, (): ()) {}

    #[inline(always)]
    unsafe fn open(storage: *mut Aligned<T>, (): (), _: &'a ()) -> Self {
        // SAFETY: it is aligned, which LLVM does not see for itself. A slot may hold any bytes.
        unsafe {
            core::hint::assert_unchecked(storage.is_aligned());
            Self { slot: &(*storage).0, has_been_lent: false }
        }
    }
}

/// A [`Tile`] that is being filled, or a part of one. It can be written and not read.
#[repr(transparent)]
pub struct Slot<T>(UnsafeCell<MaybeUninit<T>>);

impl<T> Slot<T> {
    #[inline(always)]
    fn as_ptr(&self) -> *mut T {
        self.0.get().cast()
    }
}

impl<T: Numbers> Slot<T> {
    /// Writes it: a number, or a whole array.
    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: a slot is in a tile, which no thread reads while any has a slot.
        unsafe { value.store(self.as_ptr()) }
    }
}

impl<T, const N: usize> Index<usize> for Slot<[T; N]> {
    type Output = Slot<T>;

    #[inline(always)]
    fn index(&self, index: usize) -> &Slot<T> {
        // SAFETY: a slot has the layout of its value.
        unsafe { &(*self.as_ptr().cast::<[Slot<T>; N]>())[index] }
    }
}

/// What a [`Tile`] can hold: a number, or an array or a tuple of such types.
///
/// # Safety
///
/// Any bits are a value, and it has no interior mutability.
#[diagnostic::on_unimplemented(
    message = "a `Tile` cannot hold `{Self}`",
    note = "it holds numbers, in arrays and in tuples of up to four"
)]
pub unsafe trait Numbers: Copy + 'static {
    /// Writes each number by a relaxed store, which in shared memory costs nothing, and with which another may race.
    ///
    /// # Safety
    ///
    /// `to` is aligned and valid for writes, and whatever else uses it meanwhile is such a store.
    #[doc(hidden)]
    unsafe fn store(self, to: *mut Self);
}

macro_rules! numbers {
    ($($Atomic:ty: $($T:ty),*;)*) => {$($(
        // SAFETY: it is a number.
        unsafe impl Numbers for $T {
            #[inline(always)]
            unsafe fn store(self, to: *mut Self) {
                // SAFETY: the caller's promise, and the atomic has the number's size and alignment.
                unsafe { <$Atomic>::from_ptr(to.cast()) }.store(bytemuck::cast(self), Relaxed);
            }
        }
    )*)*};
}

numbers! {
    AtomicU8: u8, i8;
    AtomicU16: u16, i16, f16, bf16;
    AtomicU32: u32, i32, f32;
    AtomicU64: u64, i64, usize, isize, f64;
}

// SAFETY: it is as its elements are.
unsafe impl<T: Numbers, const N: usize> Numbers for [T; N] {
    #[inline(always)]
    unsafe fn store(self, to: *mut Self) {
        for (index, element) in self.iter().enumerate() {
            // SAFETY: the caller's promise covers each element.
            unsafe { element.store(to.cast::<T>().add(index)) };
        }
    }
}

macro_rules! tuples {
    ($(($($field:tt $T:ident),*))*) => {$(
        // SAFETY: it is as its fields are.
        unsafe impl<$($T: Numbers),*> Numbers for ($($T,)*) {
            #[inline(always)]
            unsafe fn store(self, to: *mut Self) {
                // SAFETY: the caller's promise covers each field.
                unsafe { $(self.$field.store(&raw mut (*to).$field);)* }
            }
        }

        impl<$($T),*> Slot<($($T,)*)> {
            /// A slot for each field.
            #[inline(always)]
            pub fn parts(&self) -> ($(&Slot<$T>,)*) {
                // SAFETY: each field is within this slot, and a slot has the layout of its value.
                unsafe { ($(&*(&raw mut (*self.as_ptr()).$field).cast(),)*) }
            }
        }
    )*};
}
tuples!((0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D));

impl<T> fmt::Debug for Tile<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tile").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Slot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}
