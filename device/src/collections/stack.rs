//! A lock-free stack.

use core::{fmt, mem};

use super::pile::Pile;
use super::region::{Region, collection};
use super::{Full, Pool};
use crate::ptx;

/// A stack that any thread may push to and pop from. No call waits for another thread.
///
/// Its top is a pointer with a 32-bit tag that every change steps. So a pop cannot mistake a node that
/// has left and come back for one that never left, unless a multiple of 2<sup>32</sup> changes fall
/// between two of its instructions. Nodes never leave the stack's [`Pool`], so a late read is harmless.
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
    top: Region<Pile, ()>,
    pool: Pool<T>,
}

collection!(<T> Stack<T> { regions: top; inner: pool; });

impl<T> Stack<T> {
    /// An empty stack with room for `capacity` values. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self { top: Region::zeroed(0), pool: Pool::with_capacity(capacity) }
    }

    /// How many values it has room for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.pool.capacity()
    }

    /// Puts `value` on top. What this thread did before happens before the pop that takes it.
    ///
    /// # Errors
    ///
    /// [`Full`] if the pool has no room.
    #[inline(always)]
    pub fn push(&self, value: T) -> Result<(), Full<T>> {
        // SAFETY: the link is of this pool.
        let push = |link| self.top.header().push(link, unsafe { self.pool.node(link) });
        ptx::settled(self.pool.insert(value).map(push))
    }

    /// Takes the value on top.
    #[inline(always)]
    pub fn pop(&self) -> Option<T> {
        // SAFETY: the pile holds this pool's nodes, with values, and a popped one is this thread's.
        unsafe {
            let link = self.top.header().pop(|link| self.pool.node(link).peek_next()).ok();
            ptx::settled(link.map(|link| self.pool.remove(link)))
        }
    }

    /// Takes the top value of a stack that is not pushed to again.
    fn dismantle_top(&mut self) -> Option<T> {
        // SAFETY: as in `pop`.
        unsafe {
            let link = self.top.header_mut().pop_mut(|link| self.pool.node(link).next())?;
            Some(self.pool.node(link).value().read())
        }
    }
}

impl<T> Drop for Stack<T> {
    fn drop(&mut self) {
        while mem::needs_drop::<T>() && self.dismantle_top().is_some() {}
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
        self.0.dismantle_top()
    }
}

impl<T> IntoIterator for Stack<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}
