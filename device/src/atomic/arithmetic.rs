//! Addition, multiplication, and counting that saturates or wraps.

use super::cas_loop;
use super::native::{Old, Reply};
use super::number::Kind;
use super::order::{self, Orders};
use super::update::{Merged, Replayed, Update};
use super::word::{Word, convert};
use super::{Atomic, Integer, Layout, Number, Ordering, Scope};
use crate::ptx::{self, Level, op};

/// # Arithmetic
///
/// Integers wrap. Floats round to the nearest, and a NaN result has an unspecified sign and payload.
/// Adding or subtracting `f32` in global memory takes a subnormal operand or result as zero of the same
/// sign, as the hardware does. Nothing else flushes.
impl<T: Number, S: Scope, L: Layout> Atomic<T, S, L> {
    /// Adds `value`, and returns the old value.
    ///
    /// A whole warp that adds to one integer of 32 or 64 bits in global memory makes one atomic, if `order` is `Relaxed`.
    #[inline(always)]
    pub fn fetch_add(&self, value: T, order: Ordering) -> T {
        #[cfg(target_arch = "nvptx64")]
        if const { matches!(size_of::<T>(), 4 | 8) && !T::KIND.is_float() && !S::IS_NARROW }
            && order == Ordering::Relaxed
            && ptx::is_global(self)
            && let Some(word) = crate::lanes::common_address(ptx::to_global(self.as_ptr()))
        {
            // SAFETY: it is this atomic's word, which is in global memory and only accessed atomically.
            return unsafe {
                if const { size_of::<T>() == 4 } {
                    convert(ptx::atom::<op::AddInGlobal, u32, S>(
                        word.cast(),
                        convert(value),
                        order,
                    ))
                } else {
                    convert(ptx::atom::<op::AddInGlobal, u64, S>(
                        word.cast(),
                        convert(value),
                        order,
                    ))
                }
            };
        }
        self.fetch_add_alone(value, order)
    }

    /// As [`fetch_add`](Self::fetch_add), with no search for other lanes that add to the word.
    #[inline(always)]
    pub(crate) fn fetch_add_alone(&self, value: T, order: Ordering) -> T {
        self.add::<Old<T>>(value, order).0
    }

    /// Subtracts `value`, and returns the old value.
    #[inline(always)]
    pub fn fetch_sub(&self, value: T, order: Ordering) -> T {
        self.fetch_add(value.negated(), order)
    }

    /// Adds `value`, without waiting for the old value.
    #[inline(always)]
    pub fn store_add(&self, value: T, order: Ordering) {
        self.add::<()>(value, order);
    }

    /// Subtracts `value`, without waiting for the old value.
    #[inline(always)]
    pub fn store_sub(&self, value: T, order: Ordering) {
        self.store_add(value.negated(), order);
    }

    /// Multiplies by `value`, and returns the old value.
    #[inline(always)]
    pub fn fetch_mul(&self, value: T, order: Ordering) -> T {
        let times = |old: T| old.times(value);
        if self.is_private() {
            self.update_private(times)
        } else if const { T::KIND.is_float() && size_of::<T>() >= 4 } {
            with_word!(T, W => {
                let apply = |word: W, by: W| W::bits_of(T::times(convert(word), convert(by)));
                let product = Replayed { operand: W::bits_of(value), apply };
                // SAFETY: the atomic is not private, and fills its word.
                unsafe { self.update_word(Orders::writing(order), product) }
            })
        } else {
            self.update_by_cas(order, times)
        }
    }

    #[inline(always)]
    fn add<R: Reply<T>>(&self, value: T, order: Ordering) -> R {
        let plus = |old: T| old.plus(value);
        if const { size_of::<T>() == 8 && !T::KIND.is_float() && !S::IS_NARROW }
            && ptx::is_global(self)
        {
            let word = ptx::to_global(self.word());
            // SAFETY: the word is in global memory, and only accessed atomically.
            return unsafe {
                R::issue::<op::AddInGlobal, u64, S>(word, convert(value), order, convert)
            };
        }
        if self.is_private() {
            return R::from_old(self.update_private(plus));
        }
        if const { size_of::<T>() == 4 && !T::KIND.is_float() && matches!(S::LEVEL, Level::Block) }
            && order == Ordering::Relaxed
        {
            // SAFETY: the word is not private, and only accessed atomically.
            return R::from_old(convert(unsafe {
                ptx::atom_add_by_space(self.word(), convert(value), S::default())
            }));
        }
        let native =
            if const { Self::HAS_NEIGHBOURS } { None } else { self.add_natively(value, order) };
        native.unwrap_or_else(|| {
            R::from_old(if const { Self::HAS_NEIGHBOURS && !T::KIND.is_float() } {
                let operand = self.insert(0, value);
                let sum = Merged::new(
                    operand,
                    |word, add| Some(add_parts::<T>(word, add)),
                    add_parts::<T>,
                );
                // SAFETY: the operand is zero in the neighbours' parts, and a sum is a valid integer.
                unsafe { self.update_word::<u32>(Orders::writing(order), sum) }
            } else {
                self.update_by_cas(order, plus)
            })
        })
    }

    /// Adds with one instruction, if the target has it. The atomic is not private and has no neighbours.
    #[inline(always)]
    fn add_natively<R: Reply<T>>(&self, value: T, order: Ordering) -> Option<R> {
        macro_rules! instructions {
            ($($(#[since = $sm:literal])? $kind:pat, $size:pat => $I:ty;)*) => {$(
                #[cfg(any(not(target_arch = "nvptx64"), all($(target_feature = $sm)?)))]
                if const { matches!((T::KIND, size_of::<T>()), ($kind, $size)) } {
                    // SAFETY: the word is all this atomic's. A carry, or the other half of a pair, is padding.
                    return Some(unsafe { self.native::<op::Add, $I, R>(value, order) });
                }
            )*};
        }
        instructions! {
            Kind::Unsigned | Kind::Signed, 1..=4 => u32;
            Kind::Unsigned | Kind::Signed, 8 => u64;
            #[since = "sm_60"]
            Kind::Float, 2 => [half::f16; 2];
            #[since = "sm_90"]
            Kind::BrainFloat, 2 => [half::bf16; 2];
            Kind::Float, 4 => f32;
            #[since = "sm_60"]
            Kind::Float, 8 => f64;
        }
        None
    }

    /// The CAS loop of an operation on the whole word. Returns the old value.
    ///
    /// # Safety
    ///
    /// The atomic is not private, `W` is its word, and `update` leaves any neighbours as they were.
    #[inline(always)]
    unsafe fn update_word<W: Word>(&self, orders: Orders, update: impl Update<W>) -> T {
        // SAFETY: the word is allocated and only accessed atomically, and any bits are a number.
        unsafe {
            let (Ok(old) | Err(old)) = cas_loop::run::<W, S, _>(self.word(), orders, update);
            self.extract(old)
        }
    }
}

/// Adds each `T` in one word to its fellow in the other, with no carry between them.
#[inline(always)]
fn add_parts<T>(left: u32, right: u32) -> u32 {
    let tops = if size_of::<T>() == 1 { 0x8080_8080 } else { 0x8000_8000 };
    ((left & !tops) + (right & !tops)) ^ ((left ^ right) & tops)
}

/// # Counting
///
/// A saturating operation that changes nothing is only a load, unless its ordering releases.
impl<T: Integer, S: Scope, L: Layout> Atomic<T, S, L> {
    /// Adds `value`, stopping at the limits of `T`, and returns the old value.
    #[inline(always)]
    pub fn fetch_saturating_add(&self, value: T, order: Ordering) -> T {
        self.saturate(value, order, T::saturating_add)
    }

    /// Subtracts `value`, stopping at the limits of `T`, and returns the old value.
    #[inline(always)]
    pub fn fetch_saturating_sub(&self, value: T, order: Ordering) -> T {
        self.saturate(value, order, T::saturating_sub)
    }

    /// Counts up from 0 to `bound` and round again, and returns the old value. A value above `bound`
    /// becomes 0.
    #[inline(always)]
    pub fn fetch_inc(&self, bound: T, order: Ordering) -> T {
        self.count::<op::Inc>(
            bound,
            order,
            |old| if old >= bound { T::ZERO } else { old.plus(T::ONE) },
        )
    }

    /// Counts down from `bound` to 0 and round again, and returns the old value. A value outside that
    /// range becomes `bound`.
    #[inline(always)]
    pub fn fetch_dec(&self, bound: T, order: Ordering) -> T {
        let step =
            |old: T| if old <= T::ZERO || old > bound { bound } else { old.plus(T::ONE.negated()) };
        self.count::<op::Dec>(bound, order, step)
    }

    #[inline(always)]
    fn count<Op>(&self, bound: T, order: Ordering, step: impl Fn(T) -> T) -> T
    where
        u32: crate::ptx::Operand<Op>,
    {
        if self.is_private() {
            self.update_private(step)
        } else if const { matches!((T::KIND, size_of::<T>()), (Kind::Unsigned, 4)) } {
            // SAFETY: the word is a `u32`, and not private.
            unsafe { self.native::<Op, u32, Old<T>>(bound, order).0 }
        } else {
            self.update_by_cas(order, step)
        }
    }

    #[inline(always)]
    fn saturate(&self, value: T, order: Ordering, step: impl Fn(T, T) -> T + Copy) -> T {
        if self.is_private() {
            self.update_private(|old| step(old, value))
        } else if const { matches!(T::KIND, Kind::Unsigned) && !Self::HAS_NEIGHBOURS } {
            // Steps that all go one way add up to a single step.
            with_word!(T, W => {
                let apply = |word: W, by: W| {
                    let new = self.insert(word, step(convert(word), convert(by)));
                    (order::releases(order) || new != word).then_some(new)
                };
                let merge = |a: W, b: W| W::bits_of(T::saturating_add(convert(a), convert(b)));
                let steps = Merged::new(W::bits_of(value), apply, merge);
                // SAFETY: the atomic is not private, and has no neighbours.
                unsafe { self.update_word(Orders::skipping(order), steps) }
            })
        } else {
            self.settle_by_cas(order, |old| step(old, value))
        }
    }
}
