//! The mutex around a raw lock.

use core::ops::{Deref, DerefMut};

use bytemuck::Zeroable;
use lock_api::RawMutex;

/// A [`lock_api::Mutex`] that is [`Zeroable`], as shared memory and the host's `zeroed` require.
///
/// It dereferences to that mutex, which has `lock`, `try_lock` and the rest.
#[derive(Debug)]
#[repr(transparent)]
pub struct GuardedMutex<R: RawMutex, T>(lock_api::Mutex<R, T>);

// SAFETY: a `lock_api::Mutex` is an `R` and a `T` in a cell.
unsafe impl<R: RawMutex + Zeroable, T: Zeroable> Zeroable for GuardedMutex<R, T> {}

impl<R: RawMutex, T> GuardedMutex<R, T> {
    /// An unlocked mutex of any scope.
    pub const fn scoped(value: T) -> Self {
        Self(lock_api::Mutex::new(value))
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

impl<R: RawMutex, T> Deref for GuardedMutex<R, T> {
    type Target = lock_api::Mutex<R, T>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<R: RawMutex, T> DerefMut for GuardedMutex<R, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<R: RawMutex, T: Default> Default for GuardedMutex<R, T> {
    fn default() -> Self {
        Self::scoped(T::default())
    }
}

impl<R: RawMutex, T> From<T> for GuardedMutex<R, T> {
    fn from(value: T) -> Self {
        Self::scoped(value)
    }
}
