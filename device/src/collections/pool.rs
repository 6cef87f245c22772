//! The node pool.

use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};

use super::Full;
use super::counter::Counter;
use super::freed::Freed;
use super::node::{Link, Node};
use super::region::{Region, collection};

/// Room for a fixed number of values, which any thread can take and give back. A call waits only for threads that are
/// in the middle of theirs, and so is safe anywhere.
///
/// The list and the map each keep their nodes in one. By itself it is an allocator for one
/// type, far quicker than `malloc`.
///
/// ```
/// use warplock_device::collections::{Full, Pool, Pooled};
///
/// let pool = Pool::with_capacity(1);
/// let mut row = pool.alloc([0; 4])?;
/// row[2] = 7;
/// assert_eq!(pool.alloc([1; 4]).unwrap_err(), Full([1; 4]));
///
/// assert_eq!(Pooled::into_inner(row), [0, 0, 7, 0]);
/// assert!(pool.alloc([1; 4]).is_ok());
/// # Ok::<(), Full<[u32; 4]>>(())
/// ```
#[repr(C)]
pub struct Pool<T> {
    /// The counter hands out the nodes that were never used, so a new pool needs no setting up.
    nodes: Region<Counter, Node<T>>,
    freed: Freed,
}

collection!(<T> Pool<T> { regions: nodes; inner: freed; });

impl<T> Pool<T> {
    /// A pool with room for `capacity` values. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self { nodes: Region::zeroed(capacity), freed: Freed::below(capacity) }
    }

    /// How many values it has room for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.nodes.len()
    }

    /// Moves `value` into the pool, until the result is dropped.
    ///
    /// # Errors
    ///
    /// [`Full`] if, at some moment of the call, all the room was taken.
    #[inline(always)]
    pub fn alloc(&self, value: T) -> Result<Pooled<'_, T>, Full<T>> {
        Ok(Pooled { pool: self, link: self.insert(value)?, value: PhantomData })
    }

    /// Moves `value` into a node, which the caller then owns. Its link to the next is stale.
    #[inline(always)]
    pub(super) fn insert(&self, value: T) -> Result<Link, Full<T>> {
        let Some(link) = self.unused_node().or_else(|| self.freed_node()) else {
            return Err(Full(value));
        };
        // SAFETY: the node is of this pool, and no other thread has it.
        unsafe { self.node(link).value().write(value) };
        Ok(link)
    }

    /// Moves the value out of a node, and frees that.
    ///
    /// # Safety
    ///
    /// The caller owns the node, which is of this pool and holds a value, and gives it up.
    #[inline(always)]
    pub(super) unsafe fn remove(&self, link: Link) -> T {
        // SAFETY: the caller's promise.
        unsafe {
            let value = self.node(link).value().read();
            self.freed.put(link.get() - 1);
            value
        }
    }

    /// # Safety
    ///
    /// The link is of this pool.
    #[inline(always)]
    pub(super) unsafe fn node(&self, link: Link) -> &Node<T> {
        // SAFETY: the pool makes no link beyond its capacity.
        unsafe { self.nodes.item(link.get() - 1) }
    }

    #[inline(always)]
    fn unused_node(&self) -> Option<Link> {
        let position = self.nodes.header().draw() + 1;
        Link::new(position as u32).filter(|_| position <= self.capacity().into())
    }

    #[inline(always)]
    fn freed_node(&self) -> Option<Link> {
        Link::new(self.freed.take()? + 1)
    }
}

impl<T> fmt::Debug for Pool<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

/// A value in a [`Pool`], owned as by a `Box`. Dropping it frees its room.
pub struct Pooled<'a, T> {
    pool: &'a Pool<T>,
    link: Link,
    /// Sharing this shares the value, which sharing the pool does not.
    value: PhantomData<T>,
}

impl<T> Pooled<'_, T> {
    /// Takes the value out, and frees its room.
    #[inline(always)]
    pub fn into_inner(this: Self) -> T {
        let this = ManuallyDrop::new(this);
        // SAFETY: it owns the node, and is not dropped.
        unsafe { this.pool.remove(this.link) }
    }
}

impl<T> Deref for Pooled<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it owns the node, which holds a value.
        unsafe { &*self.pool.node(self.link).value() }
    }
}

impl<T> DerefMut for Pooled<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: it owns the node, which holds a value.
        unsafe { &mut *self.pool.node(self.link).value() }
    }
}

impl<T> Drop for Pooled<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it owns the node, and is not used again.
        drop(unsafe { self.pool.remove(self.link) });
    }
}

impl<T: fmt::Debug> fmt::Debug for Pooled<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
