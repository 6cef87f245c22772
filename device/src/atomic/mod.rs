//! Atomics with a scope, whose orderings reach the machine code.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
pub use core::sync::atomic::Ordering;

use crate::ptx;
pub use crate::ptx::{Block, Cluster, Device, Scope, System, fence};

/// A `T` that the threads of the scope `S` can share.
#[derive(Debug, Default)]
#[repr(C, align(4))]
pub struct Atomic<T, S = Device> {
    value: UnsafeCell<T>,
    scope: PhantomData<S>,
}

// SAFETY: every access through a shared reference is atomic.
unsafe impl<T: Send, S: Scope> Sync for Atomic<T, S> {}

// SAFETY: it is a `T` and padding.
unsafe impl<T: bytemuck::Zeroable, S> bytemuck::Zeroable for Atomic<T, S> {}

impl<T, S: Scope> Atomic<T, S> {
    /// Makes an atomic.
    pub const fn new(value: T) -> Self {
        Self { value: UnsafeCell::new(value), scope: PhantomData }
    }

    /// The value's address.
    pub const fn as_ptr(&self) -> *mut T {
        self.value.get()
    }

    /// The value, which no other thread can be using.
    pub const fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

macro_rules! words {
    ($($T:ty),*) => {$(
        impl<S: Scope> Atomic<$T, S> {
            /// Runs `atomic`, or on the thread's own stack the plain update `plain`.
            #[inline(always)]
            fn modify(&self, plain: impl FnOnce($T) -> $T, atomic: impl FnOnce(*mut $T) -> $T) -> $T {
                let ptr = self.as_ptr();
                // SAFETY: no other thread can reach this one's stack.
                if ptx::is_local(ptr) { unsafe { ptr.replace(plain(*ptr)) } } else { atomic(ptr) }
            }

            /// Loads the value.
            #[inline(always)]
            pub fn load(&self, order: Ordering) -> $T {
                // SAFETY: the word is ours, and only accessed atomically.
                unsafe { ptx::ld(self.as_ptr(), order, S::default()) }
            }

            /// Stores a value.
            #[inline(always)]
            pub fn store(&self, value: $T, order: Ordering) {
                // SAFETY: the word is ours, and only accessed atomically.
                unsafe { ptx::st(self.as_ptr(), value, order, S::default()) }
            }

            /// Stores a value, and returns the old one.
            #[inline(always)]
            pub fn swap(&self, value: $T, order: Ordering) -> $T {
                // SAFETY: the word is ours, not on a stack, and only accessed atomically.
                self.modify(|_| value, |ptr| unsafe { ptx::atom_exch(ptr, value, order, S::default()) })
            }

            /// Adds, wrapping, and returns the old value.
            #[inline(always)]
            pub fn fetch_add(&self, value: $T, order: Ordering) -> $T {
                // SAFETY: the word is ours, not on a stack, and only accessed atomically.
                self.modify(|old| old.wrapping_add(value), |ptr| unsafe { ptx::atom_add(ptr, value, order, S::default()) })
            }

            /// Stores `new` if the value is `current`.
            ///
            /// # Errors
            ///
            /// The value, if it is not `current`.
            #[inline(always)]
            pub fn compare_exchange(&self, current: $T, new: $T, success: Ordering, failure: Ordering) -> Result<$T, $T> {
                let order = match (success, failure) {
                    (_, Ordering::SeqCst) => Ordering::SeqCst,
                    (Ordering::Relaxed, Ordering::Acquire) => Ordering::Acquire,
                    (Ordering::Release, Ordering::Acquire) => Ordering::AcqRel,
                    _ => success,
                };
                let old = self.modify(
                    |old| if old == current { new } else { old },
                    // SAFETY: the word is ours, not on a stack, and only accessed atomically.
                    |ptr| unsafe { ptx::atom_cas(ptr, current, new, order, S::default()) },
                );
                if old == current { Ok(old) } else { Err(old) }
            }
        }
    )*};
}
words!(u32, u64);
