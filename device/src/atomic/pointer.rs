//! An atomic raw pointer.

use core::cell::UnsafeCell;
use core::fmt;
use core::marker::PhantomData;
use core::panic::RefUnwindSafe;
use core::ptr::{self, with_exposed_provenance_mut as pointer};

use bytemuck::Zeroable;

use super::{Atomic, Device, Ordering, Scope};

/// A `*mut T` that the threads of the scope `S` can share. All-zero bytes are null.
///
/// Each method is that of [`Atomic`] on the address. An address in shared memory means the same only
/// in its own block, and one on a stack only in its own thread.
///
/// ```
/// use warplock_device::atomic::{AtomicPtr, Ordering::Relaxed};
///
/// let mut arena = [0u32; 8];
/// let next = AtomicPtr::new(arena.as_mut_ptr());
/// assert_eq!(next.fetch_ptr_add(3, Relaxed), arena.as_mut_ptr());
/// assert_eq!(next.into_inner(), &raw mut arena[3]);
/// ```
#[repr(transparent)]
pub struct AtomicPtr<T, S: Scope = Device> {
    ptr: UnsafeCell<*mut T>,
    scope: PhantomData<S>,
}

// SAFETY: it holds only an address, and following that is unsafe.
unsafe impl<T, S: Scope> Send for AtomicPtr<T, S> {}
// SAFETY: every access through a shared reference is atomic.
unsafe impl<T, S: Scope> Sync for AtomicPtr<T, S> {}
// SAFETY: zero is the null pointer.
unsafe impl<T, S: Scope> Zeroable for AtomicPtr<T, S> {}

impl<T, S: Scope> RefUnwindSafe for AtomicPtr<T, S> {}

macro_rules! on_address {
    ($($(#[$doc:meta])* $name:ident($value:ident) = $method:ident($operand:expr);)*) => {$(
        $(#[$doc])*
        /// Returns the old pointer.
        #[inline(always)]
        pub fn $name(&self, $value: usize, order: Ordering) -> *mut T {
            pointer(self.address().$method($operand, order))
        }
    )*};
}

impl<T> AtomicPtr<T> {
    /// An atomic pointer of [`Device`] scope.
    #[inline]
    pub const fn new(ptr: *mut T) -> Self {
        Self::scoped(ptr)
    }

    /// Takes the pointer at `ptr` as an atomic of [`Device`] scope.
    ///
    /// # Safety
    ///
    /// For all of `'a`, `ptr` is aligned and valid for reads and writes, and nothing races with the
    /// atomic's operations but other such operations.
    #[inline]
    pub const unsafe fn from_ptr<'a>(ptr: *mut *mut T) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { Self::from_ptr_scoped(ptr) }
    }
}

impl<T, S: Scope> AtomicPtr<T, S> {
    /// An atomic pointer of any scope.
    #[inline]
    pub const fn scoped(ptr: *mut T) -> Self {
        Self { ptr: UnsafeCell::new(ptr), scope: PhantomData }
    }

    /// [`from_ptr`](AtomicPtr::from_ptr) for any scope.
    ///
    /// # Safety
    ///
    /// As for that.
    #[inline]
    pub const unsafe fn from_ptr_scoped<'a>(ptr: *mut *mut T) -> &'a Self {
        // SAFETY: it has the layout of a pointer, and the caller does the rest.
        unsafe { &*ptr.cast() }
    }

    /// The address of the pointer.
    #[inline]
    pub const fn as_ptr(&self) -> *mut *mut T {
        self.ptr.get()
    }

    /// The pointer, which no other thread can be using.
    #[inline]
    pub const fn get_mut(&mut self) -> &mut *mut T {
        self.ptr.get_mut()
    }

    /// Takes the pointer out.
    #[inline]
    pub const fn into_inner(mut self) -> *mut T {
        *self.get_mut()
    }

    /// Loads the pointer, as [`Atomic::load`] does.
    #[inline(always)]
    pub fn load(&self, order: Ordering) -> *mut T {
        pointer(self.address().load(order))
    }

    /// Stores a pointer, as [`Atomic::store`] does.
    #[inline(always)]
    pub fn store(&self, ptr: *mut T, order: Ordering) {
        self.address().store(ptr.expose_provenance(), order);
    }

    /// Stores a pointer, and returns the old one.
    #[inline(always)]
    pub fn swap(&self, ptr: *mut T, order: Ordering) -> *mut T {
        pointer(self.address().swap(ptr.expose_provenance(), order))
    }

    /// Stores `new` if the pointer is `current`, as [`Atomic::compare_exchange`] does.
    ///
    /// # Errors
    ///
    /// The pointer, if it is not `current`.
    #[inline(always)]
    pub fn compare_exchange(
        &self,
        current: *mut T,
        new: *mut T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<*mut T, *mut T> {
        let old = self.address().compare_exchange(
            current.addr(),
            new.expose_provenance(),
            success,
            failure,
        );
        old.map(pointer).map_err(pointer)
    }

    /// The same as [`compare_exchange`](Self::compare_exchange): the GPU has no weaker form.
    ///
    /// # Errors
    ///
    /// The pointer, if it is not `current`.
    #[inline(always)]
    pub fn compare_exchange_weak(
        &self,
        current: *mut T,
        new: *mut T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<*mut T, *mut T> {
        self.compare_exchange(current, new, success, failure)
    }

    /// Replaces the pointer by `f` of it, as [`Atomic::fetch_update`] does.
    ///
    /// # Errors
    ///
    /// The pointer for which `f` gave `None`.
    #[inline(always)]
    pub fn fetch_update(
        &self,
        set_order: Ordering,
        fetch_order: Ordering,
        mut f: impl FnMut(*mut T) -> Option<*mut T>,
    ) -> Result<*mut T, *mut T> {
        let step = |old| f(pointer(old)).map(<*mut T>::expose_provenance);
        self.address().fetch_update(set_order, fetch_order, step).map(pointer).map_err(pointer)
    }

    /// [`fetch_update`](Self::fetch_update), by its newer name in `core`.
    ///
    /// # Errors
    ///
    /// The pointer for which `f` gave `None`.
    #[inline(always)]
    pub fn try_update(
        &self,
        set_order: Ordering,
        fetch_order: Ordering,
        f: impl FnMut(*mut T) -> Option<*mut T>,
    ) -> Result<*mut T, *mut T> {
        self.fetch_update(set_order, fetch_order, f)
    }

    /// [`fetch_update`](Self::fetch_update) with an `f` that always gives a pointer.
    #[inline(always)]
    pub fn update(
        &self,
        set_order: Ordering,
        fetch_order: Ordering,
        mut f: impl FnMut(*mut T) -> *mut T,
    ) -> *mut T {
        pointer(
            self.address()
                .update(set_order, fetch_order, |old| f(pointer(old)).expose_provenance()),
        )
    }

    /// Waits until the pointer is not `old`, as [`Atomic::wait`] does, and returns the new one.
    #[inline(always)]
    pub fn wait(&self, old: *mut T, order: Ordering) -> *mut T {
        pointer(self.address().wait(old.addr(), order))
    }

    on_address! {
        /// Moves the pointer up by `count` elements, wrapping.
        fetch_ptr_add(count) = fetch_add(count.wrapping_mul(size_of::<T>()));
        /// Moves the pointer down by `count` elements, wrapping.
        fetch_ptr_sub(count) = fetch_sub(count.wrapping_mul(size_of::<T>()));
        /// Moves the pointer up by `count` bytes, wrapping.
        fetch_byte_add(count) = fetch_add(count);
        /// Moves the pointer down by `count` bytes, wrapping.
        fetch_byte_sub(count) = fetch_sub(count);
        /// Clears the bits of the address that are not in `bits`.
        fetch_and(bits) = fetch_and(bits);
        /// Sets `bits` in the address.
        fetch_or(bits) = fetch_or(bits);
        /// Flips `bits` in the address.
        fetch_xor(bits) = fetch_xor(bits);
    }

    #[inline(always)]
    fn address(&self) -> &Atomic<usize, S> {
        // SAFETY: both are a word in an `UnsafeCell`, and any address is a valid pointer and integer.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

impl<T, S: Scope> Default for AtomicPtr<T, S> {
    fn default() -> Self {
        Self::scoped(ptr::null_mut())
    }
}

impl<T, S: Scope> From<*mut T> for AtomicPtr<T, S> {
    fn from(ptr: *mut T) -> Self {
        Self::scoped(ptr)
    }
}

impl<T, S: Scope> fmt::Debug for AtomicPtr<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.load(Ordering::Relaxed).fmt(f)
    }
}
