//! Starting a thread for each lane of a grid.

use core::sync::atomic::Ordering::Relaxed;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Barrier};
use std::thread;
use std::vec::Vec;

use super::thread::{Cluster, Grid, Place, Thread};
use crate::ptx::Dim3;

/// What the test bed can launch: the [`Call`](crate::launch::Call) of a kernel, or a closure that each thread runs.
pub trait Runnable: Sync {
    /// The size of a cluster, if it has one of its own.
    #[doc(hidden)]
    fn cluster(&self) -> Option<u32> {
        None
    }

    /// # Safety
    ///
    /// Every thread of one launch makes this call, once.
    #[doc(hidden)]
    unsafe fn run_thread(&self);
}

impl<F: Fn() + Sync> Runnable for F {
    unsafe fn run_thread(&self) {
        self();
    }
}

/// Runs `kernel` on a thread for each of `grid` blocks of `block` threads, all at once, and waits for them.
///
/// ```
/// use warplock_device::ptx;
///
/// ptx::cpu::launch(2, 32, || {
///     // SAFETY: all 32 lanes make the call.
///     let odd = unsafe { ptx::vote_ballot(u32::MAX, ptx::lane_id() % 2 == 1) };
///     assert_eq!(odd, 0xaaaa_aaaa);
/// });
/// ```
///
/// # Panics
///
/// If a thread does, which also ends the others where they wait, or if threads wait for each other
/// at different warp instructions or barriers.
pub fn launch(grid: impl Into<Dim3>, block: impl Into<Dim3>, kernel: impl Runnable) {
    Launch::new(grid, block).run(kernel);
}

/// A [`launch`] with clusters, dynamic shared memory, or the scheduling of a legacy target.
///
/// ```
/// use warplock_device::{ptx::cpu::Launch, sync::Mutex};
///
/// let count = Mutex::new(0);
/// Launch::new(2, 32).legacy().run(|| count.with(|count| *count += 1));
/// assert_eq!(count.into_inner(), 64);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing runs before `run`"]
pub struct Launch {
    grid: Dim3,
    pub(super) block: Dim3,
    pub(super) cluster: u32,
    pub(super) shared_memory: u32,
    pub(super) is_legacy: bool,
}

impl Launch {
    /// A launch of `grid` blocks of `block` threads.
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        let (grid, block) = (grid.into(), block.into());
        Self { grid, block, cluster: 1, shared_memory: 0, is_legacy: false }
    }

    /// Puts the blocks in clusters of this many, along x. A kernel that states a size gets that without this call.
    pub fn cluster(self, blocks: u32) -> Self {
        Self { cluster: blocks, ..self }
    }

    /// Gives each block this many bytes of dynamic shared memory.
    pub fn shared_memory(self, bytes: u32) -> Self {
        Self { shared_memory: bytes, ..self }
    }

    /// Runs the library's algorithms for targets below `sm_70`, and schedules a warp as harshly as those do.
    ///
    /// One lane of a warp runs at a time. It gives way after each atomic write and at each warp instruction or
    /// barrier, but never while it only polls. So a wait for a lane of the same warp fails the launch, unless a
    /// vote closes its loop.
    pub fn legacy(self) -> Self {
        Self { is_legacy: true, ..self }
    }

    /// Runs `kernel` on every thread, and waits for them.
    ///
    /// # Panics
    ///
    /// As [`launch`] does, and if the grid is not a whole number of clusters.
    #[expect(clippy::needless_pass_by_value, reason = "a call's outputs are lent to one launch")]
    pub fn run(mut self, kernel: impl Runnable) {
        if self.cluster == 1 {
            self.cluster = kernel.cluster().unwrap_or(1);
        }
        assert!(
            self.cluster > 0 && self.grid.x.is_multiple_of(self.cluster),
            "a grid of {} is not a whole number of clusters of {}",
            self.grid.x,
            self.cluster
        );
        let start = Barrier::new(self.grid.count() * self.block.count());
        let grid = Arc::new(Grid::new(self));
        let run = |thread: Thread| {
            start.wait();
            thread.run(|| {
                // SAFETY: this is one of the launch's threads.
                let outcome =
                    panic::catch_unwind(AssertUnwindSafe(|| unsafe { kernel.run_thread() }));
                let is_first_failure = outcome.is_err() && !grid.has_failed.swap(true, Relaxed);
                outcome.err().filter(|_| is_first_failure)
            })
        };
        let blocks: Vec<_> = positions(self.grid).collect();
        let failure = thread::scope(|scope| {
            let mut threads = Vec::new();
            for blocks in blocks.chunks(self.cluster as usize) {
                let cluster = Arc::new(Cluster::new(&grid));
                for &block_idx in blocks {
                    for thread_idx in positions(self.block) {
                        let thread = Thread::new(self.place(block_idx, thread_idx), &cluster);
                        threads.push(scope.spawn(|| run(thread)));
                    }
                }
            }
            threads.into_iter().find_map(|thread| thread.join().unwrap_or_else(Some))
        });
        if let Some(payload) = failure {
            panic::resume_unwind(payload);
        }
    }

    pub(super) fn place(self, block_idx: Dim3, thread_idx: Dim3) -> Place {
        Place {
            thread_idx,
            block_dim: self.block,
            block_idx,
            grid_dim: self.grid,
            cluster_size: self.cluster,
            dynamic_shared_size: self.shared_memory,
        }
    }
}

/// Every position in a box, in order of rank.
fn positions(size: Dim3) -> impl Iterator<Item = Dim3> {
    (0..size.z).flat_map(move |z| {
        (0..size.y).flat_map(move |y| (0..size.x).map(move |x| Dim3 { x, y, z }))
    })
}
