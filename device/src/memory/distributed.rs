//! The shared memory of a whole cluster.

use core::ops::Deref;
use core::ptr;

use crate::atomic::{Atomic, Scope, Value};
use crate::entry::{Needs, Shared};
use crate::ptx::{self, HasClusters, Target, WiderThanBlock};
use crate::sync::{Barrier, Latch, Mutex, RwLock, Semaphore};

/// A `T` in the shared memory of each block of a cluster, all of which any of its threads can use. It needs `sm_90`.
///
/// It is a `#[shared]` parameter of a [`kernel`](crate::kernel). The body begins when every block has prepared its own, and no block
/// exits while another is still in the body. It dereferences to this block's.
///
/// ```
/// use warplock_device::atomic::{Atomic, Cluster, Ordering::Relaxed};
/// use warplock_device::{group::ThreadBlock, kernel, memory::Distributed, ptx};
///
/// #[kernel(cluster = 2)]
/// pub fn count(
///     block: &mut ThreadBlock,
///     counted: &Atomic<u32>,
///     #[shared] threads: &Distributed<Atomic<u32, Cluster>>,
/// ) {
///     threads.of(0).store_add(1, Relaxed);
///     block.cluster_sync();
///     counted.store_max(threads.load(Relaxed), Relaxed);
/// }
///
/// let counted = Atomic::new(0);
/// ptx::cpu::Launch::new(4, 3).cluster(2).run(count(&counted));
/// assert_eq!(counted.into_inner(), 6);
/// ```
#[derive(Debug)]
#[repr(transparent)]
pub struct Distributed<T: ?Sized>(T);

impl<T> Distributed<T> {
    /// That of the block whose [rank in the cluster](ptx::cluster_rank) is `rank`.
    ///
    /// # Panics
    ///
    /// If the cluster has no such block.
    #[inline(always)]
    pub fn of(&self, rank: u32) -> &T
    where
        for<'a> Target: HasClusters,
    {
        // SAFETY: that block has prepared it, and stays for as long as this thread is in the body.
        unsafe { &*in_block(&raw const self.0, rank) }
    }
}

impl<T> Distributed<[T]> {
    /// The slice of the block whose rank in the cluster is `rank`.
    ///
    /// # Panics
    ///
    /// If the cluster has no such block.
    #[inline(always)]
    pub fn of(&self, rank: u32) -> &[T]
    where
        for<'a> Target: HasClusters,
    {
        // SAFETY: as for a `T`, and all blocks have as much dynamic shared memory.
        unsafe { &*ptr::slice_from_raw_parts(in_block(self.0.as_ptr(), rank), self.0.len()) }
    }
}

/// # Safety
///
/// `own` is in shared memory.
#[inline(always)]
unsafe fn in_block<T>(own: *const T, rank: u32) -> *const T
where
    for<'a> Target: HasClusters,
{
    assert!(rank < ptx::cluster_size(), "the cluster has no block of that rank");
    // SAFETY: the caller's promise, and the check.
    unsafe { ptx::mapa(own, rank) }
}

impl<T: ?Sized> Deref for Distributed<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

// SAFETY: it is a `T` that other blocks may use, and the kernel's entry and exit wait for those.
#[diagnostic::do_not_recommend]
unsafe impl<'a, T: ClusterWide + ?Sized, With> Shared<'a, With> for &'a Distributed<T>
where
    &'a T: Shared<'a, With>,
{
    type Storage = <&'a T as Shared<'a, With>>::Storage;

    const NEEDS: Needs = Needs { cluster: true, ..<&T>::NEEDS };

    #[inline(always)]
    unsafe fn prepare(storage: *mut Self::Storage, with: With) {
        // SAFETY: the caller's promise.
        unsafe { <&T>::prepare(storage, with) }
    }

    #[inline(always)]
    unsafe fn open(storage: *mut Self::Storage, with: With, scope: &'a ()) -> Self {
        // SAFETY: the caller's promise, and the layout is that of a `T`.
        unsafe { &*(ptr::from_ref(<&T>::open(storage, with, scope)) as *const Distributed<T>) }
    }
}

/// A type that the threads of several blocks can use at once, in the shared memory of one.
///
/// # Safety
///
/// None of its atomics or locks has the scope [`Block`](crate::atomic::Block). So a struct of such types is one too.
#[diagnostic::on_unimplemented(
    message = "other blocks cannot use `{Self}`",
    note = "give its atomics and locks the scope `Cluster`; for a struct of those, implement `ClusterWide`",
    note = "the value in a lock must be `Copy`, so that it holds no other lock"
)]
pub unsafe trait ClusterWide: Sync {}

macro_rules! cluster_wide {
    ($([$($parameters:tt)*] $T:ty,)*) => {$(
        // SAFETY: the bounds rule out the scope `Block`. A value that is `Copy` holds no atomic or lock of any scope.
        unsafe impl<$($parameters)*> ClusterWide for $T {}
    )*};
}

cluster_wide! {
    [T: Value, S: Scope + WiderThanBlock] Atomic<T, S>,
    [T: Copy + Send, S: Scope + WiderThanBlock] Mutex<T, S>,
    [T: Copy + Send + Sync, S: Scope + WiderThanBlock] RwLock<T, S>,
    [S: Scope + WiderThanBlock] Semaphore<S>,
    [S: Scope + WiderThanBlock] Barrier<S>,
    [S: Scope + WiderThanBlock] Latch<S>,
    [T: ClusterWide, const N: usize] [T; N],
    [T: ClusterWide] [T],
}
