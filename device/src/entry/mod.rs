//! A kernel's entry and exit: the two places that every thread reaches, once.

mod parameter;
mod shape;
mod shared;
mod syntax;

use crate::group::ThreadBlock;
use crate::ptx;
pub use parameter::from_host;
pub use shape::Shape;
pub use shared::{Shared, Staged};

/// What [`kernel!`](crate::kernel!) knows of a kernel when it is compiled.
pub trait Kernel {
    /// Its `where` clause.
    const SHAPE: Shape;
    /// How many variables it has in dynamic shared memory.
    const SLICES: u32;
    /// Whether other blocks reach its shared memory.
    const IS_DISTRIBUTED: bool;
}

/// Begins a kernel.
///
/// # Safety
///
/// Every thread of the launch makes this call first, and once.
#[inline(always)]
pub unsafe fn enter<K: Kernel>() -> ThreadBlock {
    const { assert!(K::SLICES <= 1, "a kernel has one dynamic shared memory: declare one slice") };
    shape::enforce::<K>();
    // SAFETY: the caller's promise.
    unsafe { ThreadBlock::new() }
}

/// Waits until every shared variable that this thread can reach has been prepared.
///
/// # Safety
///
/// Every thread of the launch makes this call, once.
#[inline(always)]
pub unsafe fn meet<K: Kernel>() {
    #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
    if K::IS_DISTRIBUTED {
        // SAFETY: the caller's promise.
        return unsafe { crate::memory::departures::expect() };
    }
    // SAFETY: the caller's promise.
    unsafe { ptx::sync_threads() };
}

/// Ends a kernel.
///
/// # Safety
///
/// Every thread of the launch makes this call last, and once.
#[inline(always)]
pub unsafe fn leave<K: Kernel>() {
    #[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
    if K::IS_DISTRIBUTED {
        // SAFETY: the caller's promise.
        unsafe { crate::memory::departures::depart() };
    }
}
