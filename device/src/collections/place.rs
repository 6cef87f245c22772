//! An element of a collection's array.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use bytemuck::Zeroable;

/// Room for a value. The collection knows whether there is one, and which thread may reach it.
#[repr(transparent)]
pub(super) struct Place<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: it may be any bytes.
unsafe impl<T> Zeroable for Place<T> {}
// SAFETY: it gives out only a pointer, through which values are moved from thread to thread.
unsafe impl<T: Send> Sync for Place<T> {}

impl<T> Place<T> {
    #[inline(always)]
    pub(super) fn get(&self) -> *mut T {
        self.0.get().cast()
    }
}
