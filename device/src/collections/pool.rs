//! The node pool.

use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};

use super::Full;
use super::bitmap::Bitmap;
use super::counter::Counter;
use super::node::{Link, Node};
use super::region::{Region, collection};
use crate::ptx;

/// How many nodes of a pool can be some thread's own: about two for each thread that an H100 runs at once. A search may have to
/// seal the bitmap's words for all of them, once.
const OWN_NODES: u32 = 1 << 19;

/// How many of its own nodes a thread tries.
const OWN_TRIES: usize = 4;

/// Room for a fixed number of values, which any thread can take and give back. It is lock-free, and so safe anywhere.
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
    /// The counter hands out the nodes that the bitmap began without, which are the last ones.
    nodes: Region<Counter, Node<T>>,
    bitmap: Bitmap,
}

collection!(<T> Pool<T> { regions: nodes; inner: bitmap; });

impl<T> Pool<T> {
    /// A pool with room for `capacity` values. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self {
            nodes: Region::zeroed(capacity),
            bitmap: Bitmap::new(capacity, capacity.min(OWN_NODES)),
        }
    }

    /// A pool for a collection, whose values tend to stay. It fills in order, with one atomic for each warp.
    #[cfg(not(target_arch = "nvptx64"))]
    pub(super) fn for_collection(capacity: u32) -> Self {
        Self { nodes: Region::zeroed(capacity), bitmap: Bitmap::new(capacity, 0) }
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
        let in_bitmap = self.capacity().min(OWN_NODES);
        // SAFETY: the bitmap of a pool that users can reach began with those nodes, and each call takes the node that it gives.
        let link = unsafe {
            let index = self.own_node(in_bitmap).or_else(|| self.unused_node(in_bitmap));
            self.fill(index.or_else(|| self.bitmap.take_any()), value)
        }?;
        Ok(Pooled { pool: self, link, value: PhantomData })
    }

    /// Moves `value` into a node, which the caller then owns. Its link to the next is stale.
    ///
    /// # Safety
    ///
    /// The pool was made [for a collection](Self::for_collection).
    #[inline(always)]
    pub(super) unsafe fn insert(&self, value: T) -> Result<Link, Full<T>> {
        // A thread that takes out what it has put in tends to find the same node free again.
        let by_rank = || {
            let index = (ptx::grid_thread_rank() as u32).checked_rem(self.capacity())?;
            // SAFETY: a remainder is below the capacity.
            unsafe { self.bitmap.take(index) }.then_some(index)
        };
        // SAFETY: the bitmap began with no nodes, and each call takes the node that it gives.
        unsafe {
            let index = self.unused_node(0).or_else(by_rank);
            self.fill(index.or_else(|| self.bitmap.take_any()), value)
        }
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
            self.bitmap.free(link.get() - 1);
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

    /// Takes the node whose index is this thread's rank, or is that and a few times the grid's size. Threads that hold only
    /// so many values at a time never meet.
    ///
    /// # Safety
    ///
    /// The pool has at least `nodes`.
    #[inline(always)]
    unsafe fn own_node(&self, nodes: u32) -> Option<u32> {
        // In whole words of the bitmap, so that a warp still has one after the ranks wrap.
        let (nodes, threads) =
            (nodes / 32 * 32, ptx::grid_dim().count() * ptx::block_dim().count());
        let mut index = (ptx::grid_thread_rank() as u32).checked_rem(nodes)? as usize;
        let end = threads.saturating_mul(OWN_TRIES).min(nodes as usize);
        loop {
            // SAFETY: the index is below `nodes`.
            if unsafe { self.bitmap.take_with_warp(index as u32) } {
                return Some(index as u32);
            }
            index += threads;
            if ptx::opaque(index >= end) {
                return None;
            }
        }
    }

    /// Takes a node that was never used.
    ///
    /// # Safety
    ///
    /// The bitmap began with just the nodes below `first`.
    #[inline(always)]
    unsafe fn unused_node(&self, first: u32) -> Option<u32> {
        let index =
            (first < self.capacity()).then(|| self.nodes.header().draw() + u64::from(first))?;
        (index < self.capacity().into()).then_some(index as u32)
    }

    /// # Safety
    ///
    /// This thread has taken the node `index`, if there is one.
    #[inline(always)]
    unsafe fn fill(&self, index: Option<u32>, value: T) -> Result<Link, Full<T>> {
        let Some(link) = index.and_then(|index| Link::new(index + 1)) else {
            return Err(Full(value));
        };
        // SAFETY: the node is of this pool, and no other thread has it.
        unsafe { self.node(link).value().write(value) };
        Ok(link)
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
