//! The types that have arithmetic, and what each operation means for them.

use bytemuck::Pod;
use half::{bf16, f16};

use super::Value;
use super::word::convert;
use crate::ptx;

pub(super) use sealed::Kind;

/// An integer or a float: `f16`, `bf16`, `f32` or `f64`.
pub trait Number: Value + sealed::Number {}

/// A signed or unsigned integer of any width.
pub trait Integer: Number + Bitwise + sealed::Integer {}

/// An integer or `bool`.
pub trait Bitwise: Value + sealed::Bitwise {}

#[allow(unreachable_pub, reason = "seals the traits")]
mod sealed {
    use core::ops::{BitAnd, BitOr, BitXor, Not};

    #[derive(Clone, Copy, Debug)]
    pub enum Kind {
        Unsigned,
        Signed,
        /// IEEE 754 binary floats.
        Float,
        /// `bf16`, which has instructions of its own.
        BrainFloat,
    }

    impl Kind {
        pub const fn is_float(self) -> bool {
            matches!(self, Self::Float | Self::BrainFloat)
        }
    }

    /// Integers wrap, and floats round to the nearest.
    pub trait Number: super::Pod {
        const KIND: Kind;

        /// An integer that holds this type's bits and 32 more. 128-bit types have none.
        type WithIndex: super::Pod + Ord + Send + Sync;

        fn plus(self, other: Self) -> Self;
        fn times(self, other: Self) -> Self;
        fn negated(self) -> Self;
        fn is_nan(self) -> bool;
    }

    pub trait Integer: Ord {
        const ZERO: Self;
        const ONE: Self;

        fn saturating_add(self, other: Self) -> Self;
        fn saturating_sub(self, other: Self) -> Self;
    }

    pub trait Bitwise:
        Copy
        + Not<Output = Self>
        + BitAnd<Output = Self>
        + BitOr<Output = Self>
        + BitXor<Output = Self>
    {
    }
}

impl Bitwise for bool {}
impl sealed::Bitwise for bool {}

macro_rules! integers {
    ($($kind:ident $T:ty: $WithIndex:ty),*) => {$(
        impl Number for $T {}
        impl Integer for $T {}
        impl Bitwise for $T {}
        impl sealed::Bitwise for $T {}

        impl sealed::Number for $T {
            const KIND: Kind = Kind::$kind;
            type WithIndex = $WithIndex;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            #[inline(always)]
            fn negated(self) -> Self {
                self.wrapping_neg()
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                false
            }
        }

        impl sealed::Integer for $T {
            const ZERO: Self = 0;
            const ONE: Self = 1;

            #[inline(always)]
            fn saturating_add(self, other: Self) -> Self {
                self.saturating_add(other)
            }

            #[inline(always)]
            fn saturating_sub(self, other: Self) -> Self {
                self.saturating_sub(other)
            }
        }
    )*};
}

integers! {
    Unsigned u8: u64, Unsigned u16: u64, Unsigned u32: u64, Unsigned u64: u128, Unsigned usize: u128, Unsigned u128: (),
    Signed i8: u64, Signed i16: u64, Signed i32: u64, Signed i64: u128, Signed isize: u128, Signed i128: ()
}

// The 16-bit floats are computed in `f32`, which has so many more digits that rounding twice is exact.
macro_rules! floats {
    ($($kind:ident $T:ty: $WithIndex:ty, $widen:expr, $narrow:expr;)*) => {$(
        impl Number for $T {}

        impl sealed::Number for $T {
            const KIND: Kind = Kind::$kind;
            type WithIndex = $WithIndex;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $narrow($widen(self) + $widen(other))
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $narrow($widen(self) * $widen(other))
            }

            #[inline(always)]
            fn negated(self) -> Self {
                -self
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                self.is_nan()
            }
        }
    )*};
}

floats! {
    Float f16: u64, ptx::f16_to_f32, ptx::f32_to_f16;
    BrainFloat bf16: u64, bf16::to_f32, bf16::from_f32;
    Float f32: u64, core::convert::identity, core::convert::identity;
    Float f64: u128, core::convert::identity, core::convert::identity;
}

/// The bit that holds the sign of a `T`.
const fn sign_bit<T>() -> u128 {
    1 << (size_of::<T>() * 8 - 1)
}

/// All the bits of a `T`.
pub(super) const fn all_bits<T>() -> u128 {
    sign_bit::<T>() | (sign_bit::<T>() - 1)
}

/// Whether the top bit of `value` is set.
#[inline(always)]
pub(super) fn has_sign<T: Number>(value: T) -> bool {
    convert::<T, u128>(value) & sign_bit::<T>() != 0
}

/// The place of `value` among all the bit patterns of its type, in numerical order. -0.0 is below 0.0.
#[inline(always)]
pub(super) fn rank<T: Number>(value: T) -> u128 {
    convert::<T, u128>(value) ^ flipped_in_rank::<T>(has_sign(value))
}

/// The inverse of [`rank`].
#[inline(always)]
pub(super) fn from_rank<T: Number>(rank: u128) -> T {
    convert(rank ^ flipped_in_rank::<T>(rank & sign_bit::<T>() == 0))
}

#[inline(always)]
fn flipped_in_rank<T: Number>(is_negative: bool) -> u128 {
    match T::KIND {
        Kind::Unsigned => 0,
        kind if kind.is_float() && is_negative => all_bits::<T>(),
        _ => sign_bit::<T>(),
    }
}
