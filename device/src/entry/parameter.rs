//! What a kernel can take, apart from shared variables.

use crate::group::ThreadBlock;

/// What the host can pass. Each thread gets a copy of its bytes.
///
/// # Safety
///
/// All the threads of a launch may use such copies at once.
#[diagnostic::on_unimplemented(
    message = "the threads of a kernel cannot share `{Self}`",
    label = "every thread gets a copy of this",
    note = "a parameter is a `Copy` value, a reference to something `Sync`, or an `Output`",
    note = "for data that several threads change, take an `Atomic` or a `Mutex` by reference"
)]
pub unsafe trait Parameter: Sized {
    /// Tells LLVM that what it points to is in global memory, as it assumes of a plain reference. Accesses through it
    /// then need no test of the space.
    ///
    /// # Safety
    ///
    /// It is a kernel's parameter, as the host gave it.
    unsafe fn in_global(self) -> Self;
}

// SAFETY: a copy may be sent to each thread.
#[diagnostic::do_not_recommend]
unsafe impl<T: Copy + Send> Parameter for T {
    #[inline(always)]
    unsafe fn in_global(self) -> Self {
        cfg_select! {
            // SAFETY: the caller's promise.
            target_arch = "nvptx64" => unsafe { gpu::MaybeSlice::in_global(self) },
            _ => self,
        }
    }
}

/// The one `&mut` that a kernel can take.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`, since every thread would hold it at once",
    label = "only the `ThreadBlock` is taken by `&mut`",
    note = "where each thread writes its own elements, take an `Output<T>`, `OutputRows<T>` or `OutputTiles<T, ROWS, COLUMNS>`",
    note = "where threads write the same ones, take a `&[Atomic<T>]` or a `&Mutex<T>`"
)]
pub trait BlockParameter {
    /// What it refers to.
    type Block;

    /// The sides of the block. The first is 0 if the launch chooses them.
    const SIZE: [u32; 3];

    /// # Safety
    ///
    /// A thread makes this call once.
    unsafe fn block() -> Self::Block;
}

#[diagnostic::do_not_recommend]
impl<const X: u32, const Y: u32, const Z: u32> BlockParameter for &mut ThreadBlock<X, Y, Z> {
    type Block = ThreadBlock<X, Y, Z>;

    const SIZE: [u32; 3] = [X, Y, Z];

    #[inline(always)]
    unsafe fn block() -> Self::Block {
        // SAFETY: the caller's promise.
        unsafe { ThreadBlock::new() }
    }
}

#[cfg(target_arch = "nvptx64")]
mod gpu {
    use crate::ptx::assume_global;

    pub(super) trait MaybeSlice {
        /// # Safety
        ///
        /// What it points to is in global memory.
        unsafe fn in_global(self) -> Self;
    }

    impl<P> MaybeSlice for P {
        #[inline(always)]
        default unsafe fn in_global(self) -> Self {
            self
        }
    }

    impl<T> MaybeSlice for &[T] {
        #[inline(always)]
        unsafe fn in_global(self) -> Self {
            // SAFETY: the caller's promise, and it is the same slice.
            unsafe {
                core::slice::from_raw_parts(assume_global(self.as_ptr().cast_mut()), self.len())
            }
        }
    }
}
