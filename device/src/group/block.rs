//! The whole block, and through it the cluster.

use core::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::row::Size;
use super::running::RunningSums;
use super::{BLOCK, Group, Raking, TILE_BARRIER, Warp, raking};
use crate::atomic::Number;
use crate::ptx::{self, HasClusters, Target, WARP_SIZE};

/// All the threads of a block of `X` × `Y` × `Z`, which a [`kernel`](crate::kernel) takes by `&mut`.
///
/// With a size, the kernel takes no other launch, and the compiler can unroll its collectives. With none, the launch
/// chooses. It dereferences to a [`Group`], and is the only one that can wait for the cluster.
///
/// With a size of 3 to 8 whole warps, its reductions and scans of values of up to 8 bytes go by [raking](Raking), which is
/// faster. That takes shared memory: a little over one value for each thread, for each type of value.
#[derive(Debug)]
pub struct ThreadBlock<const X: u32 = 0, const Y: u32 = 1, const Z: u32 = 1>(Group, RunningSums);

impl<const X: u32, const Y: u32, const Z: u32> ThreadBlock<X, Y, Z> {
    /// # Safety
    ///
    /// A thread makes one, and so has one group at a time for each barrier.
    #[inline(always)]
    pub(crate) unsafe fn new() -> Self {
        Self(Group::new(0, ptx::block_dim().count() as u32, BLOCK), RunningSums::default())
    }

    /// Whether the collectives on a `T` rake. In a larger block the first warp would have too much to do.
    const fn rakes<T>() -> bool {
        let threads = Self::THREADS;
        threads.is_multiple_of(WARP_SIZE)
            && matches!(threads / WARP_SIZE, 3..=8)
            && size_of::<T>() <= 8
    }

    /// As [`Group::reduce`].
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn reduce<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        if const { Self::rakes::<T>() } {
            raking::reduce::<Self, T>(&mut self.0, value, combine)
        } else {
            self.0.reduce(value, combine)
        }
    }

    /// As [`Group::sum`].
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sum<T: Number>(&mut self, value: T) -> T {
        if const { RunningSums::IS_FAST && size_of::<T>() == 4 && !T::KIND.is_float() } {
            bytemuck::cast(self.1.sum(&mut self.0, bytemuck::cast(value)))
        } else if const { Self::rakes::<T>() } {
            raking::reduce::<Self, T>(&mut self.0, value, T::plus)
        } else {
            self.0.sum(value)
        }
    }

    /// As [`Group::inclusive_scan`].
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn inclusive_scan<T: Pod>(&mut self, value: T, combine: impl Fn(T, T) -> T) -> T {
        if const { Self::rakes::<T>() } {
            raking::inclusive_scan::<Self, T>(&mut self.0, value, combine)
        } else {
            self.0.inclusive_scan(value, combine)
        }
    }

    /// As [`Group::exclusive_scan`].
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn exclusive_scan<T: Pod>(
        &mut self,
        value: T,
        initial: T,
        combine: impl Fn(T, T) -> T,
    ) -> (T, T) {
        if const { Self::rakes::<T>() } {
            raking::exclusive_scan::<Self, T>(&mut self.0, value, initial, combine)
        } else {
            self.0.exclusive_scan(value, initial, combine)
        }
    }

    /// Reductions and scans by [raking](Raking), for any value and any block of whole warps.
    ///
    /// # Panics
    ///
    /// Unless the block has `THREADS` threads.
    #[inline(always)]
    pub fn raking<const THREADS: u32>(&mut self) -> Raking<'_, THREADS> {
        Raking::new(&mut self.0)
    }

    /// Waits for the block at the barrier that only its [`Tile`](crate::memory::Tile) uses.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) fn sync_tile(&self) {
        Warp::new(self.0.warp_size()).gather();
        // SAFETY: all who meet there wait for the whole block, and a legacy warp is together.
        unsafe { ptx::barrier_sync(TILE_BARRIER, None) }
    }

    /// Waits for every thread of the cluster, as [`sync`](Group::sync) does for the block. It needs `sm_90`.
    #[inline(always)]
    pub fn cluster_sync(&mut self)
    where
        for<'a> Target: HasClusters,
    {
        self.cluster_sync_around(|| ());
    }

    /// Arrives at the cluster's barrier, runs `work` while the others come, and then waits for them.
    #[inline(always)]
    pub fn cluster_sync_around<R>(&mut self, work: impl FnOnce() -> R) -> R
    where
        for<'a> Target: HasClusters,
    {
        // SAFETY: each arrival is followed by its wait, and `work` cannot borrow the block to come between them.
        unsafe { ptx::cluster_arrive() };
        let result = work();
        // SAFETY: this thread has arrived.
        unsafe { ptx::cluster_wait() };
        result
    }
}

impl<const X: u32, const Y: u32, const Z: u32> Size for ThreadBlock<X, Y, Z> {
    const THREADS: u32 = X * Y * Z;
}

impl<const X: u32, const Y: u32, const Z: u32> Deref for ThreadBlock<X, Y, Z> {
    type Target = Group;

    #[inline(always)]
    fn deref(&self) -> &Group {
        &self.0
    }
}

impl<const X: u32, const Y: u32, const Z: u32> DerefMut for ThreadBlock<X, Y, Z> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Group {
        &mut self.0
    }
}
