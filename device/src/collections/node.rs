//! The nodes of a pool, and the links between them.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::num::NonZeroU32;

use bytemuck::Zeroable;

use crate::atomic::Ordering::Relaxed;
use crate::ptx::{self, Device};

/// A pointer to a node of a pool: its position, counted from 1.
pub(super) type Link = NonZeroU32;

/// A value, or room for one.
#[repr(C)]
pub(super) struct Node<T> {
    next: UnsafeCell<u32>,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: a zero link is none, and the value may be any bytes.
unsafe impl<T> Zeroable for Node<T> {}
// SAFETY: only the node's owner of the moment reaches it.
unsafe impl<T: Send> Sync for Node<T> {}

impl<T> Node<T> {
    /// The successor, for the node's owner.
    ///
    /// # Safety
    ///
    /// No other thread may be setting it.
    #[inline(always)]
    pub(super) unsafe fn next(&self) -> Option<Link> {
        // SAFETY: the caller's promise.
        Link::new(unsafe { *self.next.get() })
    }

    /// # Safety
    ///
    /// No other thread may be reading or setting it.
    #[inline(always)]
    pub(super) unsafe fn set_next(&self, next: Option<Link>) {
        // SAFETY: the caller's promise.
        unsafe { ptx::st(self.next.get(), next.map_or(0, Link::get), Relaxed, Device) };
    }

    #[inline(always)]
    pub(super) fn value(&self) -> *mut T {
        self.value.get().cast()
    }
}
