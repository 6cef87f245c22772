//! The CPU test bed: a thread per lane, so that tests and examples reach GPU code without a GPU.
//!
//! It checks logic, and says nothing about what a GPU does. Lanes are scheduled independently, as from
//! `sm_70` on, every scope is as wide as [`System`](super::System), and floats never flush to zero.
//! A thread outside [`launch`] is a grid of one thread.
//!
//! Under `--cfg loom`, atomics and fences are loom's, and `model` takes the place of `loom::model`.

use core::cell::OnceCell;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Barrier, LazyLock};
use std::time::Instant;
use std::vec::Vec;
use std::{boxed::Box, thread};

use super::{Dim3, WARP_SIZE};
use meeting::Meeting;

#[cfg(not(loom))]
mod cell;
#[cfg(loom)]
#[path = "loom.rs"]
mod cell;
mod meeting;
pub(super) mod memory;
pub(super) mod space;
pub(super) mod warp;

#[cfg(loom)]
pub use cell::model;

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
pub fn launch(grid: impl Into<Dim3>, block: impl Into<Dim3>, kernel: impl Fn() + Sync) {
    let (grid_dim, block_dim) = (grid.into(), block.into());
    let start = Barrier::new(grid_dim.count() * block_dim.count());
    let failed = Arc::new(AtomicBool::new(false));
    let run = |thread: Thread| {
        THREAD.with(|current| {
            let thread = current.get_or_init(|| thread);
            start.wait();
            let outcome = panic::catch_unwind(AssertUnwindSafe(&kernel));
            let is_first_failure = outcome.is_err() && !failed.swap(true, Relaxed);
            thread.warp().leave(super::lane_id());
            thread.block.barrier.leave(super::thread_rank());
            outcome.err().filter(|_| is_first_failure)
        })
    };
    let failure = thread::scope(|scope| {
        let mut threads = Vec::new();
        for block_idx in positions(grid_dim) {
            let block = Arc::new(Block::new(block_dim, &failed));
            for thread_idx in positions(block_dim) {
                let place = Place { thread_idx, block_dim, block_idx, grid_dim };
                let thread = Thread { place, block: Arc::clone(&block) };
                threads.push(scope.spawn(|| run(thread)));
            }
        }
        threads.into_iter().find_map(|thread| thread.join().unwrap_or_else(Some))
    });
    if let Some(payload) = failure {
        panic::resume_unwind(payload);
    }
}

/// Every position in a box, in order of rank.
fn positions(size: Dim3) -> impl Iterator<Item = Dim3> {
    (0..size.z).flat_map(move |z| {
        (0..size.y).flat_map(move |y| (0..size.x).map(move |x| Dim3 { x, y, z }))
    })
}

/// The values of a thread's index registers.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) thread_idx: Dim3,
    pub(super) block_dim: Dim3,
    pub(super) block_idx: Dim3,
    pub(super) grid_dim: Dim3,
}

struct Block {
    warps: Vec<Meeting>,
    barrier: Meeting,
    shared: space::SharedMemory,
    launch_failed: Arc<AtomicBool>,
}

impl Block {
    fn new(size: Dim3, launch_failed: &Arc<AtomicBool>) -> Self {
        let threads = size.count() as u32;
        let warp = |first| Meeting::new(WARP_SIZE.min(threads - first));
        Self {
            warps: (0..threads).step_by(WARP_SIZE as usize).map(warp).collect(),
            barrier: Meeting::new(threads),
            shared: space::SharedMemory::default(),
            launch_failed: Arc::clone(launch_failed),
        }
    }
}

struct Thread {
    place: Place,
    block: Arc<Block>,
}

impl Thread {
    fn alone() -> Self {
        let (origin, one) = (Dim3 { x: 0, y: 0, z: 0 }, Dim3::from(1));
        Self {
            place: Place { thread_idx: origin, block_dim: one, block_idx: origin, grid_dim: one },
            block: Arc::new(Block::new(one, &Arc::default())),
        }
    }

    fn warp(&self) -> &Meeting {
        &self.block.warps[(super::thread_rank() / WARP_SIZE) as usize]
    }
}

std::thread_local! {
    static THREAD: OnceCell<Thread> = const { OnceCell::new() };
}

fn with_thread<R>(f: impl FnOnce(&Thread) -> R) -> R {
    THREAD.with(|thread| f(thread.get_or_init(Thread::alone)))
}

/// Unwinds, quietly, if another thread of the launch has panicked.
fn stop_if_failed() {
    if with_thread(|thread| thread.block.launch_failed.load(Relaxed)) {
        panic::resume_unwind(Box::new(()));
    }
}

pub(super) fn place() -> Place {
    with_thread(|thread| thread.place)
}

pub(super) fn sync_threads() {
    with_thread(|thread| {
        thread.block.barrier.meet(super::thread_rank(), "bar.sync", None, Arc::new(()))
    });
}

pub(super) fn yield_now() {
    stop_if_failed();
    cell::yield_now();
}

/// The time since the first call. The test bed's clocks tick once a nanosecond.
pub(super) fn nanoseconds() -> u128 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos()
}
