//! The launches that a kernel takes.

use core::hint::assert_unchecked;

use super::Kernel;
use crate::ptx::{self, Dim3, Directives, HasClusters, Target};

/// A kernel's block and the options of its attribute, with a method for each. Zero leaves the choice to the launch.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Whether it takes a `ThreadBlock`, and so can call collectives.
    pub(super) has_block: bool,
    pub(crate) block: [u32; 3],
    max_threads: u32,
    blocks_per_sm: u32,
    pub(crate) cluster: u32,
}

impl Shape {
    /// Any launch.
    pub const ANY: Self =
        Self { has_block: false, block: [0; 3], max_threads: 0, blocks_per_sm: 0, cluster: 0 };

    /// # Panics
    ///
    /// If no block has these sides, or the kernel has a block already.
    pub const fn block(self, sides: [u32; 3]) -> Self {
        assert!(!self.has_block, "a kernel takes one `ThreadBlock`");
        let [x, y, z] = sides;
        if matches!(sides, [0, 1, 1]) {
            return Self { has_block: true, ..self };
        }
        assert!(
            matches!(x.saturating_mul(y).saturating_mul(z), 1..=1024) && z <= 64,
            "a block has from 1 to 1024 threads, and at most 64 along z"
        );
        Self { has_block: true, block: sides, ..self }
    }

    /// # Panics
    ///
    /// If no block has that many, or the size is fixed.
    pub const fn max_threads(self, threads: u32) -> Self {
        assert!(self.block[0] == 0, "a block whose size is in its type needs no `max_threads`");
        assert!(matches!(threads, 1..=1024), "a block has from 1 to 1024 threads");
        Self { max_threads: threads, ..self }
    }

    /// # Panics
    ///
    /// If the size of a block is still open.
    pub const fn blocks_per_sm(self, blocks: u32) -> Self {
        assert!(
            self.block[0] + self.max_threads > 0,
            "`blocks_per_sm` needs `max_threads`, or a `ThreadBlock` with a size"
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
}

impl<K: Kernel> Directives for K {
    const BLOCK: [u32; 3] = K::SHAPE.block;
    const MAX_THREADS: u32 = K::SHAPE.max_threads;
    const BLOCKS_PER_SM: u32 = K::SHAPE.blocks_per_sm;
    const CLUSTER: u32 = K::SHAPE.cluster;
}

/// Has the driver refuse any other launch, and tells LLVM the size of a block.
#[inline(always)]
pub(super) fn enforce<K: Kernel>() {
    ptx::direct::<K>();
    let Shape { block: [width, height, depth], max_threads, cluster, .. } = K::SHAPE;
    macro_rules! require {
        ($fits:expr, $($demand:tt)*) => {
            if cfg!(warplock_toolchain) {
                // SAFETY: the directives reach the entry, so the driver has checked.
                unsafe { assert_unchecked($fits) }
            } else {
                assert!($fits, $($demand)*);
            }
        };
    }
    let (Dim3 { x, y, z }, thread) = (ptx::block_dim(), ptx::thread_idx());
    if width != 0 {
        require!(
            (x == width) & (y == height) & (z == depth),
            "the kernel takes a block of {width},{height},{depth}, and not of {x},{y},{z}"
        );
        // SAFETY: a thread is inside its block.
        unsafe { assert_unchecked((thread.x < width) & (thread.y < height) & (thread.z < depth)) };
    }
    if max_threads != 0 {
        require!(
            ptx::block_dim().count() <= max_threads as usize,
            "the kernel takes at most {max_threads} threads in a block"
        );
    }
    if cluster != 0 {
        require!(ptx::cluster_size() == cluster, "the kernel takes clusters of {cluster}");
    }
}
