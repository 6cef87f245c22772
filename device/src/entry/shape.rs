//! The launches that a kernel takes.

use core::hint::assert_unchecked;

use super::Kernel;
use crate::ptx::{self, Dim3, Directives, HasClusters, Target};

/// A kernel's `where` clause, with a method for each key. Zero leaves the choice to the launch.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    threads: u32,
    max_threads: u32,
    blocks_per_sm: u32,
    cluster: u32,
}

impl Shape {
    /// No clause.
    pub const ANY: Self = Self { threads: 0, max_threads: 0, blocks_per_sm: 0, cluster: 0 };

    /// # Panics
    ///
    /// If no block has that many, or there is a limit already.
    pub const fn threads(self, threads: u32) -> Self {
        Self { threads: self.block_size(threads), ..self }
    }

    /// # Panics
    ///
    /// As for [`threads`](Self::threads).
    pub const fn max_threads(self, threads: u32) -> Self {
        Self { max_threads: self.block_size(threads), ..self }
    }

    /// # Panics
    ///
    /// If the size of a block is still open.
    pub const fn blocks_per_sm(self, blocks: u32) -> Self {
        assert!(
            self.threads + self.max_threads > 0,
            "put `threads` or `max_threads` before `blocks_per_sm`"
        );
        Self { blocks_per_sm: blocks, ..self }
    }

    /// # Panics
    ///
    /// If no cluster has that many.
    pub const fn cluster(self, blocks: u32) -> Self
    where
        for<'a> Target: HasClusters,
    {
        assert!(matches!(blocks, 1..=16), "a cluster has from 1 to 16 blocks");
        Self { cluster: blocks, ..self }
    }

    const fn block_size(self, threads: u32) -> u32 {
        assert!(
            self.threads + self.max_threads == 0,
            "give one of `threads` and `max_threads`, once"
        );
        assert!(matches!(threads, 1..=1024), "a block has from 1 to 1024 threads");
        threads
    }
}

impl<K: Kernel> Directives for K {
    const THREADS: u32 = K::SHAPE.threads;
    const MAX_THREADS: u32 = K::SHAPE.max_threads;
    const BLOCKS_PER_SM: u32 = K::SHAPE.blocks_per_sm;
    const CLUSTER: u32 = K::SHAPE.cluster;
}

/// Has the driver refuse any other launch, and tells LLVM the size of a block.
#[inline(always)]
pub(super) fn enforce<K: Kernel>() {
    ptx::direct::<K>();
    let Shape { threads, max_threads, cluster, .. } = K::SHAPE;
    let require = |fits: bool| {
        if cfg!(warplock_toolchain) {
            // SAFETY: the directives reach the entry, so the driver has checked.
            unsafe { assert_unchecked(fits) }
        } else {
            assert!(fits, "the launch does not fit the kernel's `where` clause");
        }
    };
    if threads != 0 {
        let (Dim3 { x, y, z }, thread) = (ptx::block_dim(), ptx::thread_idx());
        require((x == threads) & (y == 1) & (z == 1));
        // SAFETY: a thread is inside its block.
        unsafe { assert_unchecked((thread.x < threads) & (thread.y == 0) & (thread.z == 0)) };
    }
    if max_threads != 0 {
        require(ptx::block_dim().count() <= max_threads as usize);
    }
    if cluster != 0 {
        require(ptx::cluster_size() == cluster);
    }
}
