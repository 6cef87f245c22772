//! An array that threads append to.

use core::cell::UnsafeCell;
use core::mem::{self, MaybeUninit};
use core::{fmt, ptr, slice};

use bytemuck::Zeroable;

use super::Full;
use super::counter::Counter;
use super::region::{Region, collection};
use crate::atomic::Ordering::Relaxed;

/// An array that one phase appends to, and the next reads as a slice: a frontier, or the rows that pass a filter.
///
/// A warp makes one atomic for all its lanes, and no thread waits for another. The order of the values is
/// that of the pushes' arrival.
///
/// ```
/// use warplock_device::{collections::AppendBuffer, ptx};
///
/// let mut odd = AppendBuffer::with_capacity(16);
/// ptx::cpu::launch(1, 8, || {
///     if ptx::lane_id() % 2 == 1 {
///         odd.push(ptx::lane_id()).unwrap();
///     }
/// });
/// odd.as_mut_slice().sort();
/// assert_eq!(odd.as_mut_slice(), [1, 3, 5, 7]);
/// ```
///
/// Between launches, `warplock-gpu` passes the values to a kernel as a `&[T]`, and empties the buffer, both
/// without a copy.
#[repr(C)]
pub struct AppendBuffer<T> {
    /// Counts refused pushes too. `warplock-gpu` reads it at the start of the first allocation.
    pushes: Region<Counter, ()>,
    /// The second allocation, with nothing before the values.
    places: Region<(), Place<T>>,
}

#[repr(transparent)]
struct Place<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: it may be any bytes.
unsafe impl<T> Zeroable for Place<T> {}
// SAFETY: while the buffer is shared, safe code reaches a place only to fill it, once.
unsafe impl<T: Send> Sync for Place<T> {}

collection!(<T> AppendBuffer<T> { regions: pushes, places; });

impl<T> AppendBuffer<T> {
    /// An empty buffer with room for `capacity` values. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self { pushes: Region::zeroed(0), places: Region::zeroed(capacity) }
    }

    /// How many values it has room for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.places.len()
    }

    /// How many values it has, with those that are still being written.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.pushes.header().0.load(Relaxed).min(self.capacity().into()) as usize
    }

    /// Whether no value has been pushed.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds `value` at the end, and returns its index.
    ///
    /// # Errors
    ///
    /// [`Full`] if there is no room.
    #[inline(always)]
    pub fn push(&self, value: T) -> Result<usize, Full<T>> {
        let index = self.pushes.header().draw();
        if index >= self.capacity().into() {
            return Err(Full(value));
        }
        // SAFETY: the index is below the capacity, and no other push has drawn it.
        unsafe { self.places.item(index as u32).0.get().write(MaybeUninit::new(value)) };
        Ok(index as usize)
    }

    /// The values, when no other thread can be using the buffer.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: every push has ended, and filled one of the first places.
        unsafe { slice::from_raw_parts_mut(self.places.first_item().cast(), self.len()) }
    }

    /// The values, for a kernel whose phases a [`GridBarrier`](crate::sync::GridBarrier) divides.
    ///
    /// # Safety
    ///
    /// Every push that has begun happens before this call, as a barrier between them ensures.
    #[inline(always)]
    pub unsafe fn as_slice(&self) -> &[T]
    where
        T: Sync,
    {
        // SAFETY: those pushes filled the first places, and later ones fill others.
        unsafe { slice::from_raw_parts(self.places.first_item().cast(), self.len()) }
    }

    /// Empties the buffer from within a kernel. The values are not dropped.
    ///
    /// # Safety
    ///
    /// Barriers divide this call from every push, and from the last use of every slice of the values.
    #[inline(always)]
    pub unsafe fn reset(&self) {
        self.pushes.header().0.store(0, Relaxed);
    }
}

impl<T> Drop for AppendBuffer<T> {
    fn drop(&mut self) {
        if mem::needs_drop::<T>() {
            // SAFETY: the buffer owns the values, and is not used again.
            unsafe { ptr::drop_in_place(self.as_mut_slice()) };
        }
    }
}

impl<T> fmt::Debug for AppendBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AppendBuffer").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

#[cfg(not(target_arch = "nvptx64"))]
impl<T> IntoIterator for AppendBuffer<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(mut self) -> Self::IntoIter {
        // SAFETY: the buffer is emptied straight away, so each value is moved once.
        let values = self.as_mut_slice().iter().map(|value| unsafe { ptr::read(value) });
        let values: std::vec::Vec<_> = values.collect();
        *self.pushes.header_mut().0.get_mut() = 0;
        values.into_iter()
    }
}
