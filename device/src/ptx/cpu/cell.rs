//! Words, fences and yielding on `core`'s atomics.

pub(in crate::ptx) use core::sync::atomic::fence;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};
pub(super) use std::thread::yield_now;

use super::lockstep;
use super::memory::{Bits, Word, on_failure};

macro_rules! words {
    ($($T:ty: $Atomic:ty),*) => {$(
        impl Bits for $T {
            unsafe fn load(ptr: *const Self, order: Ordering) -> Self {
                // SAFETY: the caller vouches for `ptr`.
                let value = unsafe { <$Atomic>::from_ptr(ptr.cast_mut()) }.load(order);
                lockstep::accessed(false);
                value
            }

            unsafe fn store(ptr: *mut Self, value: Self, order: Ordering) {
                // SAFETY: the caller vouches for `ptr`.
                unsafe { <$Atomic>::from_ptr(ptr) }.store(value, order);
                lockstep::accessed(true);
            }
        }

        impl Word for $T {
            unsafe fn cas(ptr: *mut Self, expected: Self, new: Self, order: Ordering) -> Self {
                // SAFETY: the caller vouches for `ptr`.
                let word = unsafe { <$Atomic>::from_ptr(ptr) };
                let outcome = word.compare_exchange(expected, new, order, on_failure(order));
                lockstep::accessed(outcome.is_ok() && new != expected);
                outcome.unwrap_or_else(|seen| seen)
            }
        }
    )*};
}
words!(u32: AtomicU32, u64: AtomicU64);
