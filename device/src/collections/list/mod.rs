//! A linked list under a mutex.

mod chain;
mod iter;
mod run;
mod storage;

use core::{fmt, marker::PhantomData, mem};

use bytemuck::Zeroable;

use self::chain::Chain;
pub use self::iter::{IntoIter, Iter};
use self::run::Run;
use self::storage::Nodes;
pub use self::storage::{Heap, Storage};
use super::region::collection;
use super::{Full, Pool};
use crate::{ptx, sync::Mutex};

/// A singly linked list that any thread may add to at the back and take from at the front.
///
/// Each method takes the list's mutex and has released it when it returns. None takes a closure or gives
/// a guard, and no code of yours runs while it is held, so it cannot be taken twice.
///
/// ```
/// use warplock_device::{collections::List, ptx};
///
/// let list = List::with_capacity(32);
/// ptx::cpu::launch(1, 32, || {
///     list.push_back(ptx::lane_id()).unwrap();
///     assert!(list.front().is_some());
/// });
/// assert_eq!(list.into_iter().sum::<u32>(), 31 * 32 / 2);
/// ```
///
/// The nodes are in a [`Pool`] of the list's own. A `List<T, Heap>` has them from `malloc`, and is empty
/// when all its bytes are zero.
#[repr(C)]
pub struct List<T, S: Storage<T> = Pool<T>> {
    chain: S::Home<Mutex<Chain<S::Link>>>,
    storage: S,
    values: PhantomData<*mut T>,
}

// SAFETY: it owns its values.
unsafe impl<T: Send, S: Storage<T>> Send for List<T, S> {}
// SAFETY: one thread at a time reaches a value, and both kinds of storage are for many threads.
unsafe impl<T: Send, S: Storage<T>> Sync for List<T, S> {}
// SAFETY: a zero mutex is unlocked, and a zero link is none.
unsafe impl<T> Zeroable for List<T, Heap> {}

collection!(<T> List<T> { regions: chain; inner: storage; });

impl<T> List<T> {
    /// An empty list with room for `capacity` values. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        let storage = Pool::with_own_nodes(capacity, 0);
        Self { chain: super::region::Region::zeroed(0), storage, values: PhantomData }
    }

    /// How many values it has room for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.storage.capacity()
    }
}

impl<T> List<T, Heap> {
    /// An empty list whose nodes will come from `malloc`.
    pub const fn on_heap() -> Self {
        Self { chain: Mutex::new(Chain::EMPTY), storage: Heap, values: PhantomData }
    }

    /// Moves the values to the back of `other`, in order and as one step, and frees their nodes.
    ///
    /// The host cannot read the heap, so this is the kernel that copies a list out for it:
    ///
    /// ```
    /// use warplock_device::collections::{Heap, List};
    ///
    /// // On the GPU: `pub extern "ptx-kernel" fn`.
    /// fn copy_out(list: &List<u32, Heap>, out: &List<u32>) {
    ///     let _ = list.drain_into(out);
    /// }
    ///
    /// let (list, out) = (List::on_heap(), List::with_capacity(1));
    /// list.push_back(7).unwrap();
    /// copy_out(&list, &out);
    /// assert_eq!((list.front(), out.front()), (None, Some(7)));
    /// ```
    ///
    /// # Errors
    ///
    /// [`Full`] if `other` had no room for some, which stay here.
    #[inline(always)]
    pub fn drain_into(&self, other: &List<T>) -> Result<(), Full<()>> {
        let drain = |from: &mut Chain<<Heap as Nodes<T>>::Link>, to: &mut Chain<_>| {
            while let Some(link) = from.first {
                // SAFETY: each chain is locked and goes with its storage. Of the two copies of the value,
                // the one that is not kept is forgotten.
                unsafe {
                    let moved = other.storage.allocate(Heap.value(link).read());
                    to.append(&other.storage, Run::of(moved.map_err(mem::forget).map_err(Full)?));
                    from.pop(&Heap);
                    mem::forget(Heap.free(link));
                }
            }
            Ok(())
        };
        // Only here do two lists' locks nest, and their types fix the order.
        self.chain().with(|from| other.chain().with(|to| drain(from, to)))
    }
}

impl<T, S: Storage<T>> List<T, S> {
    /// Adds `value` at the back. Lanes that do so together take the mutex once.
    ///
    /// # Errors
    ///
    /// [`Full`] if the pool or the heap has no room.
    #[inline(always)]
    pub fn push_back(&self, value: T) -> Result<(), Full<T>> {
        let link = self.storage.allocate(value);
        // SAFETY: the node is new, and from the list's storage.
        ptx::settled(link.map(|link| unsafe {
            Run::gather(&self.storage, link, |run| {
                self.chain().with(|chain| chain.append(&self.storage, run));
            });
        }))
    }

    /// Takes the value at the front.
    #[inline(always)]
    pub fn pop_front(&self) -> Option<T> {
        // SAFETY: the storage is the list's, and a popped node is this thread's.
        unsafe {
            let link = self.chain().with(|chain| chain.pop(&self.storage));
            ptx::settled(link.map(|link| self.storage.free(link)))
        }
    }

    /// A copy of the value at the front.
    #[inline(always)]
    pub fn front(&self) -> Option<T>
    where
        T: Copy,
    {
        // SAFETY: the node is in the chain, which is locked.
        self.chain().with(|chain| chain.first.map(|link| unsafe { *self.storage.value(link) }))
    }

    /// How many values it holds.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.chain().with(|chain| chain.len)
    }

    /// Whether it holds none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Copies of the values that it holds now, in order, without those that are popped before their turn.
    ///
    /// Each step takes the mutex and releases it, so the loop's body may use the list too:
    ///
    /// ```
    /// use warplock_device::collections::List;
    ///
    /// let list = List::with_capacity(4);
    /// list.push_back(1)?;
    /// list.push_back(2)?;
    /// for value in &list {
    ///     list.push_back(10 * value)?;
    /// }
    /// assert_eq!(Vec::from_iter(list), [1, 2, 10, 20]);
    /// # Ok::<(), warplock_device::collections::Full<u32>>(())
    /// ```
    #[inline(always)]
    pub fn iter(&self) -> Iter<'_, T, S>
    where
        T: Copy,
    {
        Iter::new(self)
    }

    #[inline(always)]
    fn chain(&self) -> &Mutex<Chain<S::Link>> {
        S::part(&self.chain)
    }

    /// Takes the front value of a list that is not added to again.
    fn dismantle_front(&mut self) -> Option<T> {
        // SAFETY: the storage is the list's, and a popped node is this thread's.
        unsafe {
            Some(self.storage.abandon(S::part_mut(&mut self.chain).get_mut().pop(&self.storage)?))
        }
    }
}

impl<T> Default for List<T, Heap> {
    fn default() -> Self {
        Self::on_heap()
    }
}

impl<T, S: Storage<T>> Drop for List<T, S> {
    fn drop(&mut self) {
        while self.dismantle_front().is_some() {}
    }
}

impl<T, S: Storage<T>> fmt::Debug for List<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("List").finish_non_exhaustive()
    }
}
