//! Threads that work together: a block, a role within it, or a warp.
//!
//! Only a [`kernel`](crate::kernel) is given a [`ThreadBlock`], and each smaller group borrows the one that it is part
//! of. So a group knows its own size, barrier and lanes, and code for a part cannot wait for the whole.
//!
//! ```
//! use warplock_device::{group::{Group, ThreadBlock}, kernel, memory::Output, ptx};
//!
//! /// How many threads before this one have a `value` that is not the default.
//! fn place<T: Default + PartialEq>(group: &mut Group, value: T) -> u32 {
//!     group.exclusive_scan((value != T::default()).into(), 0, |a, b| a + b).0
//! }
//!
//! #[kernel]
//! pub fn places(block: &mut ThreadBlock, mut places: Output<u32>, values: &[f32]) {
//!     *places.first_mut().unwrap() = place(block, values[ptx::grid_thread_rank()]);
//! }
//! ```
//!
//! # Collectives
//!
//! A method that takes `&mut self` is a *collective*: every thread of the group is to make the same call. No type can
//! prove that, since safe code may branch on a thread's rank, but to break it is never undefined. A collective then
//! gives arbitrary bits or waits for ever, and `warplock check` looks for the wait.
//!
//! Threads that have returned from the kernel are left out, so a bounds test may come before a collective. That is
//! slower than taking part with a value that changes nothing. The parts of a [`split`](Group::split) count their warps,
//! so there each warp must come.
//!
//! A reduction or a scan takes any associative function, and combines the values in order of rank, the lower on
//! the left. The grouping depends only on which threads take part, so floats give the same result in every run and
//! every thread.

mod block;
mod collectives;
mod live;
mod raking;
mod row;
mod running;
mod warp;

use core::marker::PhantomData;

use crate::ptx::{self, WARP_SIZE};
pub use block::ThreadBlock;
use live::LiveWarp;
pub use raking::Raking;
pub use warp::Warp;

/// Groups are numbered as a binary heap: the parts of group `n` are `2n` and `2n + 1`.
const BLOCK: u32 = 1;

/// The block has barriers 1 to 3, and a part has twice its number and the next. Barrier 0 is left to `unsafe` code, whose
/// waits must never pair with those of a safe collective.
///
/// A block reserves every barrier up to the highest that it uses, and with ten an H100's SM holds only six blocks. So
/// what most kernels need comes first.
const TILE_BARRIER: u32 = 3;

/// The warps of a block, or some of them that lie next to each other.
#[derive(Debug)]
pub struct Group {
    /// The rank in the block of its first thread, which is a multiple of 32.
    first: u32,
    size: u32,
    number: u32,
    /// Which of two rows of scratch memory the last collective used.
    row: u32,
    stays_in_its_thread: PhantomData<*const ()>,
}

impl Group {
    #[inline(always)]
    fn new(first: u32, size: u32, number: u32) -> Self {
        Self { first, size, number, row: 0, stays_in_its_thread: PhantomData }
    }

    /// This thread's number in the group.
    #[inline(always)]
    pub fn rank(&self) -> u32 {
        ptx::thread_rank() - self.first
    }

    /// The number of threads in the group.
    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// This thread's share of the indices below `len`: its rank, and on in steps of the group's size.
    #[inline(always)]
    pub fn stride(&self, len: usize) -> impl Iterator<Item = usize> + use<> {
        ptx::stride(self.rank() as usize, self.size as usize, len)
    }

    /// This thread's warp. Each warp can take this by itself.
    #[inline(always)]
    pub fn warp(&mut self) -> Warp<'_> {
        Warp::new(self.warp_size())
    }

    #[inline(always)]
    fn warp_size(&self) -> u32 {
        let from_this_warp = self.size - self.rank() / WARP_SIZE * WARP_SIZE;
        // The first arm is for the compiler, which then knows the size of a warp from that of the block.
        if self.size.is_multiple_of(WARP_SIZE) { WARP_SIZE } else { from_this_warp.min(WARP_SIZE) }
    }

    /// Waits for the group. What any of its threads did before happens before what all do after.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn sync(&mut self) {
        self.warp().gather();
        // SAFETY: no other group that exists now has this barrier, and a legacy warp is together.
        unsafe { ptx::barrier_sync(self.barrier(), self.counted()) }
    }

    /// As [`sync`](Self::sync), and returns the number of threads in which `predicate` holds.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn count(&mut self, predicate: bool) -> u32 {
        self.warp().gather();
        // SAFETY: as in `sync`. A vote has a barrier of its own, so that it never meets a plain wait.
        unsafe { ptx::barrier_popc(self.barrier() + 1, self.counted(), predicate) }
    }

    /// Runs `first` in the first `threads` threads and `rest` in the others, each as a group of its own, and then
    /// waits for both.
    ///
    /// # Panics
    ///
    /// Unless `threads` is a multiple of 32 that leaves neither part empty, and if this group is a part of a part.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub fn split(
        &mut self,
        threads: u32,
        first: impl FnOnce(&mut Self),
        rest: impl FnOnce(&mut Self),
    ) {
        assert!(
            threads.is_multiple_of(WARP_SIZE) && 0 < threads && threads < self.size,
            "a group is split between two of its warps"
        );
        assert!(self.depth() < 2, "a block can be split, and its parts again, but no further");
        if self.rank() < threads {
            first(&mut Self::new(self.first, threads, 2 * self.number));
        } else {
            rest(&mut Self::new(self.first + threads, self.size - threads, 2 * self.number + 1));
        }
        self.sync();
    }

    /// The row of scratch memory for a collective that is about to wait. Collectives take turns at two rows, so that
    /// the barrier of the next lies between the reads of a row and the writes to it.
    #[inline(always)]
    fn next_row(&mut self) -> u32 {
        self.row ^= 1;
        self.row
    }

    /// The barrier of a collective. Tells whether every thread has come, and none has returned.
    #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
    pub(crate) fn is_complete(&mut self) -> bool {
        self.count(true) == self.size
    }

    /// How many splits lie between the block and this group.
    #[inline(always)]
    fn depth(&self) -> u32 {
        self.number.ilog2()
    }

    /// The barrier of its plain waits. Its votes have the next.
    #[inline(always)]
    fn barrier(&self) -> u32 {
        if self.number == BLOCK { 1 } else { 2 * self.number }
    }

    /// What its barrier waits for. With no count, that leaves out the threads that have exited.
    #[inline(always)]
    fn counted(&self) -> Option<u32> {
        (self.number != BLOCK).then_some(self.size.next_multiple_of(WARP_SIZE))
    }
}
