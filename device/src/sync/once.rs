//! Calling an `FnOnce` from a loop.

use core::mem::{ManuallyDrop, MaybeUninit};

/// A closure that one turn of a loop runs, and then its result.
///
/// An `Option` would add a test to every turn, and a trap to every lock.
pub(super) struct Once<F, R> {
    closure: ManuallyDrop<F>,
    result: MaybeUninit<R>,
}

impl<F, R> Once<F, R> {
    #[inline(always)]
    pub(super) fn new(closure: F) -> Self {
        Self { closure: ManuallyDrop::new(closure), result: MaybeUninit::uninit() }
    }

    /// Hands the closure to `call`, and keeps the result.
    ///
    /// # Safety
    ///
    /// It has not run before.
    #[inline(always)]
    pub(super) unsafe fn run(&mut self, call: impl FnOnce(F) -> R) {
        // SAFETY: the closure is still there, and is not used again.
        self.result.write(call(unsafe { ManuallyDrop::take(&mut self.closure) }));
    }

    /// # Safety
    ///
    /// It has run.
    #[inline(always)]
    pub(super) unsafe fn result(self) -> R {
        // SAFETY: `run` wrote it.
        unsafe { self.result.assume_init() }
    }
}
