//! The integers that the hardware can compare and swap.

use core::ops::{BitAnd, BitOr, Not, Shl, Shr};

use bytemuck::{NoUninit, Pod};

use crate::ptx::{Exchange, Transfer};

/// An integer with a load, a store and a CAS.
pub(crate) trait Word:
    Pod
    + Eq
    + Transfer
    + Exchange
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    /// The bits of `value`, extended with zeroes.
    #[inline(always)]
    fn bits_of<T: NoUninit>(value: T) -> Self {
        convert(value)
    }
}

impl Word for u32 {}
impl Word for u64 {}

cfg_select! {
    any(not(target_arch = "nvptx64"), target_feature = "sm_90") => {
        impl Word for u128 {}

        /// The word of a 16-byte value.
        pub(super) type Widest = u128;
    }
    _ => {
        /// Never used: `Atomic::FITS` refuses a 16-byte value here, with a better message.
        pub(super) type Widest = u64;
    }
}

/// The low bits of `from` as a `To`, extended with zeroes if need be.
///
/// # Safety
///
/// Those bits are a valid `To`.
#[inline(always)]
pub(crate) unsafe fn recast<From: NoUninit, To: Copy>(from: From) -> To {
    #[repr(C)]
    union Bytes<From: Copy, To: Copy> {
        from: From,
        to: To,
        zero: u128,
    }

    let mut bytes = Bytes { zero: 0 };
    bytes.from = from;
    // SAFETY: no value is wider than the zeroes, `From` has no padding, and the caller does the rest.
    unsafe { bytes.to }
}

/// [`recast`] to a type for which all bits are valid.
#[inline(always)]
pub(crate) fn convert<From: NoUninit, To: Pod>(from: From) -> To {
    // SAFETY: any bits are a `Pod`.
    unsafe { recast(from) }
}

/// Whether two values have the same bits, as a NaN does with itself and 0.0 does not with -0.0.
#[inline(always)]
pub(super) fn same_bits<T: NoUninit>(left: T, right: T) -> bool {
    with_word!(T, W => W::bits_of(left) == W::bits_of(right))
}
