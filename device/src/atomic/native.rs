//! Operations that are one `atom`, or one `red` when the caller wants no result.

use bytemuck::Pod;

use super::word::{Word, convert};
use super::{Atomic, Layout, Ordering, Scope, Value};
use crate::ptx::{self, Operand};

/// What an operation gives back: the [`Old`] value, or `()`.
pub(super) trait Reply<T> {
    fn from_old(old: T) -> Self;

    /// Issues the instruction, whose result `decode` reads.
    ///
    /// # Safety
    ///
    /// As for [`ptx::atom_cas`].
    unsafe fn issue<Op, I: Operand<Op>, S: Scope>(
        ptr: *mut I,
        operand: I,
        order: Ordering,
        decode: impl FnOnce(I) -> T,
    ) -> Self;
}

pub(super) struct Old<T>(pub(super) T);

impl<T> Reply<T> for Old<T> {
    #[inline(always)]
    fn from_old(old: T) -> Self {
        Self(old)
    }

    #[inline(always)]
    unsafe fn issue<Op, I: Operand<Op>, S: Scope>(
        ptr: *mut I,
        operand: I,
        order: Ordering,
        decode: impl FnOnce(I) -> T,
    ) -> Self {
        // SAFETY: the caller's promise.
        Self(decode(unsafe { ptx::atom::<Op, I, S>(ptr, operand, order) }))
    }
}

impl<T> Reply<T> for () {
    #[inline(always)]
    fn from_old(_: T) {}

    #[inline(always)]
    unsafe fn issue<Op, I: Operand<Op>, S: Scope>(
        ptr: *mut I,
        operand: I,
        order: Ordering,
        _: impl FnOnce(I) -> T,
    ) {
        // SAFETY: the caller's promise.
        unsafe { ptx::red::<Op, I, S>(ptr, operand, order) }
    }
}

impl<T: Value, S: Scope, L: Layout> Atomic<T, S, L> {
    /// Applies the instruction `Op` to the whole word, taken as an `I`.
    ///
    /// # Safety
    ///
    /// The atomic is not private, and an `I` is as wide as its word. With `operand`, the instruction
    /// leaves a valid `T`, and any neighbours as they were.
    #[inline(always)]
    pub(super) unsafe fn native<Op, I: Operand<Op> + Pod, R: Reply<T>>(
        &self,
        operand: impl bytemuck::NoUninit,
        order: Ordering,
    ) -> R {
        // SAFETY: the word is allocated and only accessed atomically, and the caller does the rest.
        unsafe {
            let decode = |word: I| with_word!(T, W => self.extract(W::bits_of(word)));
            R::issue::<Op, I, S>(self.word(), convert(operand), order, decode)
        }
    }
}
