//! The plain values in atomics and locks.

use core::ops::Deref;
use std::vec::Vec;

use crate::atomic::{Atomic, Number, Scope, Sum, Value};
use crate::sync::{Mutex, RwLock};

/// An element of a buffer that the host reads and writes as a plain value: itself, or what an atomic or a lock holds.
///
/// # Safety
///
/// An element owns nothing, so a copy of its bytes is another.
pub unsafe trait Contents: Sized {
    /// That value.
    type Value: Copy;

    /// Elements that hold `values`, and are unlocked.
    fn from_values(values: &[Self::Value]) -> impl Deref<Target = [Self]>;

    /// What `elements` hold.
    fn into_values(elements: Vec<Self>) -> Vec<Self::Value>;
}

// SAFETY: it is `Copy`.
unsafe impl<T: Copy> Contents for T {
    type Value = T;

    fn from_values(values: &[T]) -> impl Deref<Target = [T]> {
        values
    }

    fn into_values(elements: Vec<T>) -> Vec<T> {
        elements
    }
}

macro_rules! contents {
    ($([$($parameters:tt)*] $Element:ty: $from:expr, $into:expr;)*) => {$(
        // SAFETY: it is a `Copy` value, and perhaps some integers.
        unsafe impl<$($parameters)*> Contents for $Element {
            type Value = T;

            fn from_values(values: &[T]) -> impl Deref<Target = [Self]> {
                values.iter().copied().map($from).collect::<Vec<_>>()
            }

            fn into_values(elements: Vec<Self>) -> Vec<T> {
                elements.into_iter().map($into).collect()
            }
        }
    )*};
}

contents! {
    [T: Value, S: Scope] Atomic<T, S>: Self::scoped, Self::into_inner;
    [T: Copy, S: Scope] Mutex<T, S>: Self::scoped, Self::into_inner;
    [T: Copy, S: Scope] RwLock<T, S>: Self::scoped, Self::into_inner;
    [T: Number] Sum<T>: Self::new, |sum| sum.get();
}
