//! A kernel's entry and exit: the two places that every thread reaches, once. `#[kernel]` calls what is here.

mod exit;
mod parameter;
mod shape;
mod shared;

use crate::ptx;
pub(crate) use exit::Share;
pub use exit::leave;
pub use parameter::{BlockParameter, Parameter};
pub use shape::Shape;
pub use shared::{Needs, Shared};

/// What [`kernel`](crate::kernel) knows of a kernel when it is compiled.
pub trait Kernel {
    /// The launches that it takes.
    const SHAPE: Shape;
    /// What its shared variables need.
    const NEEDS: Needs;
}

/// Begins a kernel.
///
/// # Safety
///
/// Every thread of the launch makes this call first, and once.
#[inline(always)]
pub unsafe fn enter<K: Kernel>() {
    shape::enforce::<K>();
    // SAFETY: the caller's promise.
    unsafe { exit::prepare::<K>() };
}

/// Waits until every shared variable that this thread can reach has been prepared.
///
/// # Safety
///
/// Every thread of the launch makes this call, once.
#[inline(always)]
pub unsafe fn meet<K: Kernel>() {
    #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
    if K::NEEDS.cluster {
        // SAFETY: the caller's promise.
        return unsafe { crate::memory::departures::expect() };
    }
    if K::NEEDS.preparation {
        // SAFETY: the caller's promise.
        unsafe { ptx::sync_threads() };
    }
}

/// Defines the function that the GPU calls. It is a macro of this crate so that users need no `#![feature]`.
#[cfg(target_arch = "nvptx64")]
#[doc(hidden)]
#[macro_export]
#[allow_internal_unstable(abi_ptx)]
macro_rules! __entry {
    ([$($head:tt)*] $($rest:tt)*) => {
        #[unsafe(no_mangle)]
        #[allow(improper_ctypes_definitions, reason = "a slice is passed as a pointer and a length")]
        $($head)* extern "ptx-kernel" fn $($rest)*
    };
}

#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __entry {
    ($($function:tt)*) => {};
}
