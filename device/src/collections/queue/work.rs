//! A queue of tasks that knows when they are all done.

use core::fmt;

use super::target::{CanBlock, Target};
use super::{IntoIter, Queue};
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::collections::Full;
use crate::collections::counter::Counter;
use crate::collections::region::{Region, collection};
use crate::lanes::Lanes;
use crate::{ptx, sync::Backoff};

/// Tasks that any thread may add, and that workers take until none is left and none is under way. It needs `sm_70`.
///
/// No worker is waited for unless it has a task, so the grid need not fit on the GPU at once. What a thread did before
/// a push happens before the task.
///
/// ```
/// use warplock_device::atomic::{Atomic, Ordering::Relaxed};
/// use warplock_device::{collections::WorkQueue, ptx};
///
/// // Visits a binary tree of 20 nodes.
/// let (nodes, visits) = (WorkQueue::with_capacity(20), Atomic::new(0));
/// nodes.push(1).unwrap();
/// ptx::cpu::launch(2, 4, || {
///     nodes.work(|node| {
///         visits.store_add(1, Relaxed);
///         for child in [2 * node, 2 * node + 1].into_iter().filter(|&child| child <= 20) {
///             nodes.push(child).unwrap();
///         }
///     });
/// });
/// assert_eq!(visits.into_inner(), 20);
/// ```
#[repr(C)]
pub struct WorkQueue<T> {
    counts: Region<Counts, ()>,
    tasks: Queue<T>,
}

#[repr(C)]
struct Counts {
    /// The tasks that have been pushed and have not ended, and the bit [`CLOSED`].
    unfinished: Counter,
    /// The tasks that no worker has claimed. It is below zero while claims that found too few are being taken back.
    unclaimed: Counter,
}

// SAFETY: they are integers.
unsafe impl bytemuck::Zeroable for Counts {}

const CLOSED: u64 = 1 << 63;

collection!(<T> WorkQueue<T> { regions: counts; inner: tasks; });

impl<T> WorkQueue<T> {
    /// An empty queue with room for `capacity` tasks. Only the host can make one.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn with_capacity(capacity: u32) -> Self {
        Self { counts: Region::zeroed(0), tasks: Queue::with_capacity(capacity) }
    }

    /// How many tasks it has room for.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.tasks.capacity()
    }

    /// Adds a task. It waits only for a thread that is in the middle of taking one.
    ///
    /// # Errors
    ///
    /// [`Full`] if there is no room. A task takes room until it has ended.
    #[inline(always)]
    pub fn push(&self, task: T) -> Result<(), Full<T>>
    where
        for<'a> Target: CanBlock,
    {
        let Counts { unfinished, unclaimed } = self.counts.header();
        if unfinished.draw() & !CLOSED >= self.capacity().into() {
            unfinished.0.store_sub(1, Relaxed);
            return Err(Full(task));
        }
        // A worker may claim it already, and then waits at its slot.
        unclaimed.0.store_add(1, Relaxed);
        self.tasks.push(task);
        Ok(())
    }

    /// Runs `task` on one value after another, and returns when every worker is idle and the queue is empty, or when it
    /// is [closed](Self::close). In the first case all the tasks happen before it returns.
    ///
    /// Push the first tasks beforehand: on the host, or in a thread that then works too. The lanes of a warp take their
    /// tasks together, so a task must not wait for another.
    #[inline(always)]
    pub fn work<F: FnMut(T)>(&self, mut task: F)
    where
        for<'a> Target: CanBlock,
    {
        // SAFETY: the lanes that are here make this call.
        let team =
            unsafe { Lanes::here::<F>().team_up(self.counts.first_item().addr() as u64, true) };
        let (lanes, rank, mut backoff) = (team.apart(), team.rank(), Backoff::new());
        // SAFETY: these lanes have one queue and all get the same answer, so all go round equally often.
        while let Some(claimed) = unsafe { self.claim_for(lanes) } {
            if rank < claimed {
                task(self.tasks.pop());
                self.counts.header().unfinished.0.store_sub(1, Release);
            }
            if claimed == 0 { backoff.snooze_briefly() } else { backoff.reset() }
        }
    }

    /// Has every worker return when its task has ended, now and in later launches. The tasks that are left stay in the
    /// queue, where the host can read them.
    #[inline(always)]
    pub fn close(&self) {
        self.counts.header().unfinished.0.store_or(CLOSED, Relaxed);
    }

    /// Claims up to one task for each lane, and tells how many. It is `None` when the work is over.
    ///
    /// # Safety
    ///
    /// Each of the lanes makes this call, on one queue.
    #[inline(always)]
    unsafe fn claim_for(&self, lanes: Lanes) -> Option<u32> {
        const OVER: u32 = u32::MAX;
        let Counts { unfinished: Counter(unfinished), unclaimed: Counter(unclaimed) } =
            self.counts.header();
        let (leader, mut claimed) = (lanes.mask().trailing_zeros(), 0);
        if ptx::opaque(ptx::lane_id() == leader) {
            let at_most = |count: u64, most: u32| count.cast_signed().clamp(0, most.into()) as u32;
            let wanted = at_most(unclaimed.load(Relaxed), lanes.mask().count_ones());
            if !(1..CLOSED).contains(&unfinished.load(Acquire)) {
                claimed = OVER;
            } else if wanted != 0 {
                claimed = at_most(
                    unclaimed.fetch_add_alone(u64::from(wanted).wrapping_neg(), Relaxed),
                    wanted,
                );
                if claimed < wanted {
                    unclaimed.store_add((wanted - claimed).into(), Relaxed);
                }
            }
        }
        // SAFETY: the caller's promise.
        unsafe {
            lanes.sync();
            Some(lanes.read(claimed, leader)).filter(|&claimed| claimed != OVER)
        }
    }
}

impl<T> fmt::Debug for WorkQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkQueue").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

impl<T> IntoIterator for WorkQueue<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    /// The tasks that no worker has taken.
    fn into_iter(self) -> IntoIter<T> {
        self.tasks.into_iter()
    }
}
