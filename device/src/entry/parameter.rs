//! Tells LLVM that a kernel's slices are in global memory, as it assumes of a plain reference.

/// Returns `parameter`. Accesses through it then need no test of the space.
///
/// # Safety
///
/// It is a kernel's parameter, as the host gave it.
#[inline(always)]
pub unsafe fn from_host<P>(parameter: P) -> P {
    cfg_select! {
        // SAFETY: the caller's promise.
        target_arch = "nvptx64" => unsafe { gpu::Parameter::in_global(parameter) },
        _ => parameter,
    }
}

#[cfg(target_arch = "nvptx64")]
mod gpu {
    use crate::ptx::assume_global;

    pub(super) trait Parameter {
        /// # Safety
        ///
        /// What it points to is in global memory.
        unsafe fn in_global(self) -> Self;
    }

    impl<P> Parameter for P {
        #[inline(always)]
        default unsafe fn in_global(self) -> Self {
            self
        }
    }

    impl<T> Parameter for &[T] {
        #[inline(always)]
        unsafe fn in_global(self) -> Self {
            // SAFETY: the caller's promise, and it is the same slice.
            unsafe {
                core::slice::from_raw_parts(assume_global(self.as_ptr().cast_mut()), self.len())
            }
        }
    }
}
