//! A value with its index, for argmin and argmax.

use core::fmt;

use bytemuck::{Pod, Zeroable};

use super::native::Old;
use super::number::{all_bits, from_rank, rank};
use super::word::convert;
use super::{Atomic, Layout, Number, Ordering, Scope, order};
use crate::ptx::{self, op};

macro_rules! candidates {
    ($($(#[$doc:meta])* $Arg:ident, $best:literal, $fetch:ident, $flip:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// Ties go to the lower index. -0.0 is less than 0.0, and a NaN is no candidate. The default,
        /// which is all-zero bytes, is no candidate either, and loses to any.
        ///
        /// It has 64 bits for a `T` of up to 32, and for a 64-bit `T` it has 128, which need `sm_90`.
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $Arg<T: Number>(T::WithIndex);

        // SAFETY: it is an integer.
        unsafe impl<T: Number> Zeroable for $Arg<T> {}
        // SAFETY: it is an integer, and `get` makes sense of any.
        unsafe impl<T: Number> Pod for $Arg<T> {}

        impl<T: Number> $Arg<T> {
            /// A candidate.
            ///
            /// # Panics
            ///
            /// If `index` is `u32::MAX`, which is kept for no candidate.
            #[inline(always)]
            pub fn new(value: T, index: u32) -> Self {
                const { assert!(size_of::<T>() <= 8, "a 128-bit value leaves no room for an index") };
                assert!(index != u32::MAX, "the index must be less than `u32::MAX`");
                // The better candidate is the greater integer.
                let bits = (rank(value) ^ $flip) << 32 | u128::from(!index);
                Self(convert(if value.is_nan() { 0 } else { bits }))
            }

            /// The value and its index, unless it is no candidate.
            #[inline(always)]
            pub fn get(self) -> Option<(T, u32)> {
                let bits: u128 = convert(self.0);
                (bits != 0).then(|| (from_rank(bits >> 32 ^ $flip), !(bits as u32)))
            }

            #[inline(always)]
            pub(super) fn better(self, other: Self) -> Self {
                Self(self.0.max(other.0))
            }
        }

        impl<T: Number> Default for $Arg<T> {
            fn default() -> Self {
                Self::zeroed()
            }
        }

        impl<T: Number> PartialEq for $Arg<T> {
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl<T: Number> Eq for $Arg<T> {}

        impl<T: Number + fmt::Debug> fmt::Debug for $Arg<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($Arg)).field(&self.get()).finish()
            }
        }

        impl<T: Number, S: Scope, L: Layout> Atomic<$Arg<T>, S, L> {
            #[doc = concat!("Keeps the candidate with the ", $best, " value, and returns the old one.")]
            /// If that changes nothing it is only a load, unless `order` releases.
            #[inline(always)]
            pub fn $fetch(&self, candidate: $Arg<T>, order: Ordering) -> $Arg<T> {
                let better = |old: $Arg<T>| old.better(candidate);
                if self.is_private() {
                    return self.update_private(better);
                }
                if const { size_of::<Self>() > 8 } {
                    return self.settle_by_cas(order, better);
                }
                // SAFETY: the word is a `u64`, not private, and only accessed atomically.
                unsafe {
                    if !order::releases(order) {
                        let old = self.extract(ptx::ld(self.word::<u64>(), order, S::default()));
                        if better(old) == old {
                            return old;
                        }
                    }
                    self.native::<op::Max, u64, Old<_>>(candidate, order).0
                }
            }
        }
    )*};
}

candidates! {
    /// A value with its index, of which an [`Atomic`] keeps the least.
    ArgMin, "lesser", fetch_min, all_bits::<T>();
    /// A value with its index, of which an [`Atomic`] keeps the greatest.
    ArgMax, "greater", fetch_max, 0;
}
