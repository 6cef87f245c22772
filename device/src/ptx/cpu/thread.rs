//! What a thread of the test bed shares with its warp, block, cluster and grid.

use core::cell::OnceCell;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use core::{array, iter};
use std::boxed::Box;
use std::panic;
use std::sync::Arc;
use std::vec::Vec;

use super::Launch;
use super::barrier::Barrier;
use super::lockstep::Lockstep;
use super::meeting::Meeting;
use super::space::SharedMemory;
use crate::ptx::{self, Dim3, WARP_SIZE};

/// The values of a thread's special registers.
#[derive(Clone, Copy)]
pub(in crate::ptx) struct Place {
    pub(in crate::ptx) thread_idx: Dim3,
    pub(in crate::ptx) block_dim: Dim3,
    pub(in crate::ptx) block_idx: Dim3,
    pub(in crate::ptx) grid_dim: Dim3,
    pub(in crate::ptx) cluster_size: u32,
    pub(in crate::ptx) dynamic_shared_size: u32,
}

pub(super) struct Grid {
    launch: Launch,
    pub(super) has_failed: AtomicBool,
    /// How often a lane of a legacy launch has given way.
    pub(super) steps: AtomicU64,
}

impl Grid {
    pub(super) fn new(launch: Launch) -> Self {
        Self { launch, has_failed: AtomicBool::new(false), steps: AtomicU64::new(0) }
    }
}

pub(super) struct Cluster {
    pub(super) grid: Arc<Grid>,
    pub(super) blocks: Vec<Block>,
    pub(super) barrier: Barrier,
}

impl Cluster {
    pub(super) fn new(grid: &Arc<Grid>) -> Self {
        let (threads, blocks) = (grid.launch.block.count() as u32, grid.launch.cluster as usize);
        let warps = (0..threads).step_by(WARP_SIZE as usize);
        let lanes: Vec<_> = warps.map(|first| WARP_SIZE.min(threads - first)).collect();
        let warp = |&lanes| Warp { meeting: Meeting::new(lanes), lockstep: Lockstep::new(lanes) };
        let block = || Block {
            warps: lanes.iter().map(warp).collect(),
            barriers: array::from_fn(|_| Barrier::new(&lanes)),
            shared: SharedMemory::default(),
        };
        Self {
            grid: Arc::clone(grid),
            blocks: iter::repeat_with(block).take(blocks).collect(),
            barrier: Barrier::new(&lanes.repeat(blocks)),
        }
    }
}

pub(super) struct Block {
    warps: Vec<Warp>,
    pub(super) barriers: [Barrier; 16],
    pub(super) shared: SharedMemory,
}

pub(super) struct Warp {
    pub(super) meeting: Meeting,
    pub(super) lockstep: Lockstep,
}

pub(super) struct Thread {
    place: Place,
    pub(super) cluster: Arc<Cluster>,
}

std::thread_local! {
    static THREAD: OnceCell<Thread> = const { OnceCell::new() };
}

impl Thread {
    pub(super) fn new(place: Place, cluster: &Arc<Cluster>) -> Self {
        Self { place, cluster: Arc::clone(cluster) }
    }

    fn alone() -> Self {
        let (launch, origin) = (Launch::new(1, 1), Dim3 { x: 0, y: 0, z: 0 });
        let cluster = Arc::new(Cluster::new(&Arc::new(Grid::new(launch))));
        Self::new(launch.place(origin, origin), &cluster)
    }

    /// Has the calling thread of the system be this one, from its start to its exit.
    pub(super) fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        THREAD.with(|current| {
            let thread = current.get_or_init(|| self);
            super::lockstep::enter();
            let outcome = kernel();
            super::lockstep::exit();
            thread.warp().meeting.leave(ptx::lane_id());
            thread.block().barriers.iter().for_each(|barrier| barrier.leave(Self::warp_in_block()));
            thread.cluster.barrier.leave(thread.warp_in_cluster());
            outcome
        })
    }

    pub(super) fn block(&self) -> &Block {
        &self.cluster.blocks[ptx::cluster_rank() as usize]
    }

    pub(super) fn warp(&self) -> &Warp {
        &self.block().warps[Self::warp_in_block()]
    }

    pub(super) fn warp_in_block() -> usize {
        (ptx::thread_rank() / WARP_SIZE) as usize
    }

    pub(super) fn warp_in_cluster(&self) -> usize {
        ptx::cluster_rank() as usize * self.block().warps.len() + Self::warp_in_block()
    }
}

pub(super) fn with_thread<R>(f: impl FnOnce(&Thread) -> R) -> R {
    THREAD.with(|thread| f(thread.get_or_init(Thread::alone)))
}

/// Unwinds, quietly, if another thread of the launch has panicked.
pub(super) fn stop_if_failed() {
    if with_thread(|thread| thread.cluster.grid.has_failed.load(Relaxed)) {
        panic::resume_unwind(Box::new(()));
    }
}

pub(in crate::ptx) fn place() -> Place {
    with_thread(|thread| thread.place)
}

pub(in crate::ptx) fn is_legacy() -> bool {
    with_thread(|thread| thread.cluster.grid.launch.is_legacy)
}
