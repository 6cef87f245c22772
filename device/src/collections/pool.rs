//! The node pool.

use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};

use super::Full;
use super::bitmap::{Bit, Bitmap};
use super::counter::Counter;
use super::node::{Link, Node};
use super::region::{Region, collection};
use crate::ptx;

/// How many nodes of a pool can be some thread's own: about two for each thread that an H100 runs at once. A search may have to
/// seal the bitmap's words for all of them, once.
const OWN_NODES: u32 = 1 << 19;

/// How many of its own nodes a thread tries.
const OWN_TRIES: u32 = 4;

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
    /// The counter hands out the nodes from its number on. Below that, the bitmap tells which are free.
    nodes: Region<Counter, Node<T>>,
    bitmap: Bitmap,
}

collection!(<T> Pool<T> { regions: nodes; inner: bitmap; });

impl<T> Pool<T> {
    /// A pool with room for `capacity` values. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self::with_own_nodes(capacity, capacity.min(OWN_NODES))
    }

    /// The first `own` nodes begin in the bitmap, where threads look for their own. The others are handed out in order.
    #[cfg(not(target_arch = "nvptx64"))]
    pub(super) fn with_own_nodes(capacity: u32, own: u32) -> Self {
        let mut nodes = Region::<Counter, _>::zeroed(capacity);
        *nodes.header_mut().0.get_mut() = own.into();
        Self { nodes, bitmap: Bitmap::new(capacity, own) }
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
        let unused = || if self.capacity() > OWN_NODES { self.unused_node() } else { None };
        // SAFETY: both calls take the node that they give.
        unsafe {
            let link = self.fill(self.own_node().or_else(unused), value)?;
            let (value, bit) = (self.node(link).value(), self.bitmap.bit(link.get() - 1));
            Ok(Pooled { value, bit, pool: PhantomData })
        }
    }

    /// Moves `value` into a node, which the caller then owns. Its link to the next is stale.
    ///
    /// It is for values that tend to stay, and so tries the unused nodes first, with one atomic for each warp.
    #[inline(always)]
    pub(super) fn insert(&self, value: T) -> Result<Link, Full<T>> {
        // A thread that takes out what it has put in tends to find the same node free again.
        let by_rank = || {
            let index = (ptx::grid_thread_rank() as u32).checked_rem(self.capacity())?;
            // SAFETY: a remainder is below the capacity.
            unsafe { self.bitmap.bit(index) }.take().then_some(index)
        };
        // SAFETY: both calls take the node that they give.
        unsafe { self.fill(self.unused_node().or_else(by_rank), value) }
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
            self.bitmap.bit(link.get() - 1).free();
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
    #[inline(always)]
    fn own_node(&self) -> Option<u32> {
        // In whole words of the bitmap, so that a warp still has one after the ranks wrap.
        let nodes = self.capacity().min(OWN_NODES) / 32 * 32;
        let threads =
            (ptx::grid_dim().count() * ptx::block_dim().count()).min(nodes as usize) as u32;
        let mut index = (ptx::grid_thread_rank() as u32).checked_rem(nodes)?;
        let end = nodes.min(threads * OWN_TRIES);
        loop {
            // SAFETY: the index is below `nodes`.
            if unsafe { self.bitmap.bit(index) }.take_with_warp() {
                return Some(index);
            }
            index += threads;
            if ptx::opaque(index >= end) {
                return None;
            }
        }
    }

    /// Takes a node that was never used.
    #[inline(always)]
    fn unused_node(&self) -> Option<u32> {
        let index = self.nodes.header().draw();
        (index < self.capacity().into()).then_some(index as u32)
    }

    /// Moves `value` into the node `taken`, or else into any that is free.
    ///
    /// # Safety
    ///
    /// This thread has taken that node, if there is one.
    #[inline(always)]
    unsafe fn fill(&self, taken: Option<u32>, value: T) -> Result<Link, Full<T>> {
        let Some(index) = taken.or_else(|| self.bitmap.take_any()) else { return Err(Full(value)) };
        // SAFETY: the index is below the capacity, and no other thread has the node.
        unsafe {
            let link = Link::new_unchecked(index + 1);
            self.node(link).value().write(value);
            Ok(link)
        }
    }
}

impl<T> fmt::Debug for Pool<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

/// A value in a [`Pool`], owned as by a `Box`. Dropping it frees its room.
pub struct Pooled<'a, T> {
    value: *mut T,
    bit: Bit<'a>,
    pool: PhantomData<(&'a Pool<T>, T)>,
}

// SAFETY: it owns the value, and any thread may free a node.
unsafe impl<T: Send> Send for Pooled<'_, T> {}
// SAFETY: sharing this shares only the value.
unsafe impl<T: Sync> Sync for Pooled<'_, T> {}

impl<T> Pooled<'_, T> {
    /// Takes the value out, and frees its room.
    #[inline(always)]
    pub fn into_inner(this: Self) -> T {
        // SAFETY: it is not dropped.
        unsafe { ManuallyDrop::new(this).take() }
    }

    /// # Safety
    ///
    /// It is not used again.
    #[inline(always)]
    unsafe fn take(&mut self) -> T {
        // SAFETY: it owns the node, which holds a value.
        unsafe {
            let value = self.value.read();
            self.bit.free();
            value
        }
    }
}

impl<T> Deref for Pooled<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it owns the node, which holds a value.
        unsafe { &*self.value }
    }
}

impl<T> DerefMut for Pooled<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: it owns the node, which holds a value.
        unsafe { &mut *self.value }
    }
}

impl<T> Drop for Pooled<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        drop(unsafe { self.take() });
    }
}

impl<T: fmt::Debug> fmt::Debug for Pooled<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
