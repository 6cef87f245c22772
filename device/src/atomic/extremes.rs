//! Minimum and maximum.

use bytemuck::Pod;

use super::native::{Old, Reply};
use super::number::{Kind, all_bits, has_sign, rank};
use super::word::{Word, convert, same_bits};
use super::{Atomic, Layout, Number, Ordering, Scope, order};
use crate::ptx::{self, Operand, op};

/// The direction in which a value may move: `op::Min` or `op::Max`.
trait Direction: Sized {
    const IS_UP: bool;
    type Opposite: Direction;

    /// Whether `value` is to replace `old`. A NaN replaces nothing, and any number replaces a NaN.
    #[inline(always)]
    fn improves<T: Number>(value: T, old: T) -> bool {
        let is_beyond = if Self::IS_UP { rank(value) > rank(old) } else { rank(value) < rank(old) };
        !value.is_nan() && (old.is_nan() || is_beyond)
    }
}

impl Direction for op::Min {
    const IS_UP: bool = false;
    type Opposite = op::Max;
}

impl Direction for op::Max {
    const IS_UP: bool = true;
    type Opposite = op::Min;
}

/// An integer that has `atom.min` and `atom.max`.
trait Comparable<D: Direction>: Pod + Operand<D> + Operand<D::Opposite> {}
impl<D: Direction, I: Pod + Operand<D> + Operand<D::Opposite>> Comparable<D> for I {}

/// # Extremes
///
/// For floats these are IEEE 754's `minimumNumber` and `maximumNumber`: -0.0 is less than 0.0, a NaN
/// operand is ignored, and a stored NaN gives way to any number. One that changes nothing is only a
/// load, unless its ordering releases.
impl<T: Number, S: Scope, L: Layout> Atomic<T, S, L> {
    /// Keeps the lesser of the value and `value`, and returns the old value.
    #[inline(always)]
    pub fn fetch_min(&self, value: T, order: Ordering) -> T {
        self.extreme::<op::Min, Old<T>>(value, order).0
    }

    /// Keeps the greater of the value and `value`, and returns the old value.
    #[inline(always)]
    pub fn fetch_max(&self, value: T, order: Ordering) -> T {
        self.extreme::<op::Max, Old<T>>(value, order).0
    }

    /// Keeps the lesser of the value and `value`, without waiting for the old value.
    #[inline(always)]
    pub fn store_min(&self, value: T, order: Ordering) {
        self.extreme::<op::Min, ()>(value, order);
    }

    /// Keeps the greater of the value and `value`, without waiting for the old value.
    #[inline(always)]
    pub fn store_max(&self, value: T, order: Ordering) {
        self.extreme::<op::Max, ()>(value, order);
    }

    #[inline(always)]
    fn extreme<D: Direction, R: Reply<T>>(&self, value: T, order: Ordering) -> R
    where
        u32: Comparable<D>,
        i32: Comparable<D>,
        u64: Comparable<D>,
        i64: Comparable<D>,
    {
        let step = |old| if D::improves(value, old) { value } else { old };
        if self.is_private() {
            R::from_old(self.update_private(step))
        } else if const { size_of::<T>() == 4 } {
            self.extreme_natively::<D, u32, i32, R>(value, order)
        } else if const { size_of::<T>() == 8 } {
            self.extreme_natively::<D, u64, i64, R>(value, order)
        } else if const { T::KIND.is_float() } {
            R::from_old(self.settle_by_cas(order, step))
        } else {
            R::from_old(self.update_by_cas(order, step))
        }
    }

    /// `U` and `I` are the unsigned and signed integers as wide as `T`, and the atomic is not private.
    #[inline(always)]
    fn extreme_natively<D, U, I, R>(&self, value: T, order: Ordering) -> R
    where
        D: Direction,
        U: Comparable<D> + Word,
        I: Comparable<D>,
        R: Reply<T>,
    {
        // SAFETY: the integer fills the word, and each instruction leaves the operand or the old value.
        unsafe {
            if const { matches!(T::KIND, Kind::Unsigned) } {
                self.native::<D, U, R>(value, order)
            } else if const { matches!(T::KIND, Kind::Signed) } {
                self.native::<D, I, R>(value, order)
            } else {
                R::from_old(self.float_extreme::<D, U, I>(value, order))
            }
        }
    }

    /// Floats of the operand's sign order as signed integers if that is plus, and in reverse as
    /// unsigned ones if it is minus. Those of the other sign fall on the right side either way.
    ///
    /// # Safety
    ///
    /// What [`extreme_natively`](Self::extreme_natively) says of itself.
    #[inline(always)]
    unsafe fn float_extreme<D, U, I>(&self, value: T, order: Ordering) -> T
    where
        D: Direction,
        U: Comparable<D> + Word,
        I: Comparable<D>,
    {
        // The NaN at the near end of that order, which moves nothing.
        let inert = convert(if D::IS_UP { all_bits::<T>() } else { all_bits::<T>() >> 1 });
        let operand: T = if value.is_nan() { inert } else { value };
        let (ptr, scope) = (self.word::<U>(), S::default());
        // SAFETY: the caller's promise.
        unsafe {
            if !order::releases(order) {
                let old = convert(ptx::ld(ptr, order, scope));
                if !D::improves(value, old) {
                    return old;
                }
            }
            loop {
                let Old(old) = if has_sign(operand) {
                    self.native::<D::Opposite, U, _>(operand, order)
                } else {
                    self.native::<D, I, _>(operand, order)
                };
                // A NaN at the far end has stayed in place, and only a CAS can replace it.
                let stayed = old.is_nan() && has_sign(old) != D::IS_UP && !value.is_nan();
                if !stayed
                    || same_bits(
                        old,
                        convert(ptx::atom_cas(ptr, convert(old), convert(value), order, scope)),
                    )
                {
                    return old;
                }
            }
        }
    }
}
