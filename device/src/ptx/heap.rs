//! The device heap, whose size the host sets before the launch.

#[cfg(target_arch = "nvptx64")]
use core::arch::nvptx as runtime;

#[cfg(not(target_arch = "nvptx64"))]
mod runtime {
    unsafe extern "C" {
        pub(super) fn malloc(size: usize) -> *mut core::ffi::c_void;
        pub(super) fn free(ptr: *mut core::ffi::c_void);
    }
}

/// Allocates `size` uninitialised bytes of global memory, aligned to 16. Returns null if the heap is full.
#[inline]
#[must_use]
pub fn malloc(size: usize) -> *mut u8 {
    // SAFETY: `malloc` takes any size.
    unsafe { runtime::malloc(size) }.cast()
}

/// Gives memory back to the heap. Any thread of any later kernel may do so.
///
/// # Safety
///
/// `ptr` is null, or came from [`malloc`] and is never used or freed again.
#[inline]
pub unsafe fn free(ptr: *mut u8) {
    // SAFETY: the caller's promise is that of `free`.
    unsafe { runtime::free(ptr.cast()) }
}
