//! The sum, the least and the greatest, as values to [`Merge`].

use core::fmt;
use core::marker::PhantomData;

use bytemuck::Zeroable;

use super::number::{all_bits, from_rank, rank};
use super::{Atomic, Merge, Number, Ordering::Relaxed};

/// A sum to [`Merge`] into. Integers wrap, and floats round as the order of the merges has it.
///
/// ```
/// use warplock_device::atomic::{Merge, Sum};
///
/// let total = Sum::new(2_u64);
/// total.merge(Sum::new(3));
/// assert_eq!(total.get(), 5);
/// ```
#[repr(transparent)]
pub struct Sum<T: Number>(Atomic<T>);

impl<T: Number> Sum<T> {
    /// The sum of one number.
    #[inline(always)]
    pub const fn new(value: T) -> Self {
        Self(Atomic::new(value))
    }

    /// The sum, once the merges have ended: in a later launch, or after a barrier. It is as quick as a plain
    /// load, and so means nothing while they go on.
    #[inline(always)]
    pub fn get(&self) -> T {
        self.0.load_cached()
    }

    /// Adds to an integer of one or two words in shared memory. There a 64-bit addition is a compare-and-swap loop, and a
    /// 32-bit one is an instruction.
    #[cfg(target_arch = "nvptx64")]
    #[inline(always)]
    fn add_by_words(&self, amount: u64) {
        use crate::ptx::{Block, atom_add_by_space};

        let (low, amount_low) = (self.0.as_ptr().cast::<u32>(), amount as u32);
        // SAFETY: the words are this sum's, and in shared memory every addition to it comes this way.
        unsafe {
            let (_, carry) = atom_add_by_space(low, amount_low, Block).overflowing_add(amount_low);
            let amount_high = ((amount >> 32) as u32).wrapping_add(carry.into());
            if size_of::<T>() == 8 && amount_high != 0 {
                atom_add_by_space(low.add(1), amount_high, Block);
            }
        }
    }
}

// SAFETY: it is a number.
unsafe impl<T: Number> Zeroable for Sum<T> {}

impl<T: Number> Merge for Sum<T> {
    #[inline(always)]
    fn merge(&self, part: Self) {
        let amount = part.0.into_inner();
        #[cfg(target_arch = "nvptx64")]
        if const { matches!(size_of::<T>(), 4 | 8) && !T::KIND.is_float() }
            && crate::ptx::is_shared(self)
        {
            return self.add_by_words(super::word::convert(amount));
        }
        self.0.store_add(amount, Relaxed);
    }

    #[inline(always)]
    fn merged(self, part: Self) -> Self {
        Self::new(self.0.into_inner().plus(part.0.into_inner()))
    }
}

impl<T: Number + fmt::Debug> fmt::Debug for Sum<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sum").field(&self.get()).finish()
    }
}

macro_rules! extremes {
    ($($(#[$doc:meta])* $Extreme:ident, $flip:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// It has 8 bytes, for a `T` of up to that size. -0.0 is less than 0.0, and a NaN is passed over.
        #[repr(transparent)]
        pub struct $Extreme<T: Number>(Atomic<u64>, PhantomData<fn() -> T>);

        impl<T: Number> $Extreme<T> {
            /// The extreme of one number.
            #[inline(always)]
            pub fn new(value: T) -> Self {
                const { assert!(size_of::<T>() <= 8, "the value must have at most 64 bits") };
                // The better value is the greater integer, so zero loses to any.
                let bits = if value.is_nan() { 0 } else { rank(value) ^ $flip };
                Self(Atomic::new(bits as u64), PhantomData)
            }

            /// The extreme, read as [`Sum::get`] is. Of no numbers it is the type's other end, or a NaN.
            #[inline(always)]
            pub fn get(&self) -> T {
                from_rank(u128::from(self.0.load_cached()) ^ $flip)
            }
        }

        // SAFETY: it is an integer.
        unsafe impl<T: Number> Zeroable for $Extreme<T> {}

        impl<T: Number> Merge for $Extreme<T> {
            #[inline(always)]
            fn merge(&self, part: Self) {
                let bits = part.0.into_inner();
                // The word only rises, so a stale one costs at worst an atomic that changes nothing.
                if bits > self.0.load_cached() {
                    self.0.store_max(bits, Relaxed);
                }
            }

            #[inline(always)]
            fn merged(self, part: Self) -> Self {
                Self(Atomic::new(self.0.into_inner().max(part.0.into_inner())), PhantomData)
            }
        }

        impl<T: Number + fmt::Debug> fmt::Debug for $Extreme<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($Extreme)).field(&self.get()).finish()
            }
        }
    )*};
}

extremes! {
    /// The least of the numbers that were [merged](Merge).
    Min, all_bits::<T>();
    /// The greatest of the numbers that were [merged](Merge).
    Max, 0;
}
