//! Operations on bits.

use super::native::{Old, Reply};
use super::{Atomic, Bitwise, Layout, Ordering, Scope};
use crate::ptx::{Operand, op};

macro_rules! operations {
    ($($Op:ident $name:literal: $fetch:ident, $store:ident, $neutral:expr, $operator:tt;)*) => {$(
        #[doc = concat!("Applies bitwise ", $name, " with `value`, and returns the old value.")]
        #[inline(always)]
        pub fn $fetch(&self, value: T, order: Ordering) -> T {
            self.bitwise::<op::$Op, Old<T>>(value, $neutral, order, |old| old $operator value).0
        }

        #[doc = concat!("Applies bitwise ", $name, " with `value`, without waiting for the old value.")]
        #[inline(always)]
        pub fn $store(&self, value: T, order: Ordering) {
            self.bitwise::<op::$Op, ()>(value, $neutral, order, |old| old $operator value);
        }
    )*};
}

/// # Bits
impl<T: Bitwise, S: Scope, L: Layout> Atomic<T, S, L> {
    operations! {
        And "and": fetch_and, store_and, !0, &;
        Or "or": fetch_or, store_or, 0, |;
        Xor "xor": fetch_xor, store_xor, 0, ^;
    }

    /// Stores `!(old & value)`, and returns the old value.
    #[inline(always)]
    pub fn fetch_nand(&self, value: T, order: Ordering) -> T {
        let nand = |old: T| !(old & value);
        if self.is_private() { self.update_private(nand) } else { self.update_by_cas(order, nand) }
    }

    /// Applies `Op`, which means `step`, and which changes no bit where its operand is `neutral`.
    #[inline(always)]
    fn bitwise<Op, R: Reply<T>>(
        &self,
        value: T,
        neutral: u32,
        order: Ordering,
        step: impl Fn(T) -> T,
    ) -> R
    where
        u32: Operand<Op>,
        u64: Operand<Op>,
    {
        if self.is_private() {
            R::from_old(self.update_private(step))
        } else if const { size_of::<T>() <= 4 } {
            // SAFETY: the operand is neutral for the neighbours, and two `bool`s give a `bool`.
            unsafe { self.native::<Op, u32, R>(self.insert(neutral, value), order) }
        } else if const { size_of::<T>() == 8 } {
            // SAFETY: the word is a 64-bit integer.
            unsafe { self.native::<Op, u64, R>(value, order) }
        } else {
            R::from_old(self.update_by_cas(order, step))
        }
    }
}

impl<S: Scope, L: Layout> Atomic<bool, S, L> {
    /// Inverts the value, and returns the old one.
    #[inline(always)]
    pub fn fetch_not(&self, order: Ordering) -> bool {
        self.fetch_xor(true, order)
    }
}
