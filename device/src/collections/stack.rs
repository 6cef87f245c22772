//! A stack in an array.

use core::{fmt, mem};

use bytemuck::Zeroable;

use super::Full;
use super::place::Place;
use super::region::{Region, collection};
use crate::atomic::{Atomic, Ordering::Relaxed};
use crate::{ptx, sync::Rooms};

/// A stack that any thread may push to and pop from.
///
/// Pushes and pops take turns in batches: all the pushes that are waiting run at once, and then all the pops. So a call
/// waits, but only for threads that are in the middle of theirs, which are running.
///
/// ```
/// use warplock_device::{collections::Stack, ptx};
///
/// let stack = Stack::with_capacity(64);
/// ptx::cpu::launch(1, 32, || {
///     stack.push(1).unwrap();
///     stack.push(1).unwrap();
///     let top = stack.pop().unwrap();
///     stack.push(top + 1).unwrap();
/// });
/// assert_eq!(stack.into_iter().sum::<u32>(), 3 * 32);
/// ```
#[repr(C)]
pub struct Stack<T> {
    array: Region<Top, Place<T>>,
}

#[repr(C)]
struct Top {
    rooms: Rooms,
    /// The number of values. Within a batch it goes one way, so a step past either end can simply be taken back.
    height: Atomic<i64>,
}

// SAFETY: the rooms are empty, and so is the stack.
unsafe impl Zeroable for Top {}

const PUSHING: usize = 0;
const POPPING: usize = 1;

collection!(<T> Stack<T> { regions: array; });

impl<T> Stack<T> {
    /// An empty stack with room for `capacity` values. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self { array: Region::zeroed(capacity) }
    }

    /// How many values it has room for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.array.len()
    }

    /// Puts `value` on top. What this thread did before happens before the pop that takes it.
    ///
    /// # Errors
    ///
    /// [`Full`] if there is no room.
    #[inline(always)]
    pub fn push(&self, value: T) -> Result<(), Full<T>> {
        ptx::settled(self.array.header().rooms.with(PUSHING, || {
            let Some(place) = self.step(1) else { return Err(Full(value)) };
            // SAFETY: no other push of this batch has the place, and no pop runs.
            unsafe { place.write(value) };
            Ok(())
        }))
    }

    /// Takes the value on top.
    #[inline(always)]
    pub fn pop(&self) -> Option<T> {
        // SAFETY: an earlier batch filled the place, no other pop of this one has it, and no push runs.
        let take = || self.step(-1).map(|place| unsafe { place.read() });
        ptx::settled(self.array.header().rooms.with(POPPING, take))
    }

    /// Moves the top by 1 or -1 unless it is at that end, and gives the place that it passed.
    #[inline(always)]
    fn step(&self, by: i64) -> Option<*mut T> {
        let height = &self.array.header().height;
        let index = height.fetch_add_alone(by, Relaxed) + by.min(0);
        if !(0..self.capacity().into()).contains(&index) {
            height.store_sub(by, Relaxed);
            return None;
        }
        // SAFETY: the index is below the capacity.
        Some(unsafe { self.array.item(index as u32) }.get())
    }

    /// As [`pop`](Self::pop), when no other thread can be using the stack.
    fn pop_mut(&mut self) -> Option<T> {
        let height = self.array.header_mut().height.get_mut();
        let index = usize::try_from(*height - 1).ok()?;
        *height -= 1;
        // SAFETY: it was the top value, and is no longer in the stack.
        Some(unsafe { self.array.items_mut()[index].get().read() })
    }
}

impl<T> Drop for Stack<T> {
    fn drop(&mut self) {
        while mem::needs_drop::<T>() && self.pop_mut().is_some() {}
    }
}

impl<T> fmt::Debug for Stack<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

/// The values of a stack that no other thread can be using, from the top down.
#[derive(Debug)]
pub struct IntoIter<T>(Stack<T>);

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.pop_mut()
    }
}

impl<T> IntoIterator for Stack<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}
