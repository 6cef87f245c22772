//! The whole block, and through it the cluster.

use core::ops::{Deref, DerefMut};

use super::{BLOCK_BARRIER, Group, Raking};
use crate::ptx::{self, HasClusters, Target};

/// All the threads of a block, as `group name;` gives them in a [`kernel!`](crate::kernel!). It dereferences to a
/// [`Group`], and is the only one that can wait for the cluster.
#[derive(Debug)]
pub struct ThreadBlock(Group);

impl ThreadBlock {
    /// # Safety
    ///
    /// A thread makes one, and so has one group at a time for each barrier.
    #[inline(always)]
    pub(crate) unsafe fn new() -> Self {
        Self(Group::new(0, ptx::block_dim().count() as u32, BLOCK_BARRIER))
    }

    /// The block's reductions and scans by [raking](Raking), which give a busy SM less to do.
    ///
    /// # Panics
    ///
    /// Unless the block has `THREADS` threads.
    #[inline(always)]
    pub fn raking<const THREADS: u32>(&mut self) -> Raking<'_, THREADS> {
        Raking::new(&mut self.0)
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

impl Deref for ThreadBlock {
    type Target = Group;

    #[inline(always)]
    fn deref(&self) -> &Group {
        &self.0
    }
}

impl DerefMut for ThreadBlock {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Group {
        &mut self.0
    }
}
