//! Where a thread is in its warp, block and grid, and the block's barrier. See "Special Registers".

#[cfg(target_arch = "nvptx64")]
use core::arch::nvptx;

#[cfg(not(target_arch = "nvptx64"))]
use super::cpu;

/// A size or a position in three dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Dim3 {
    /// The dimension that varies fastest.
    pub x: u32,
    /// The middle dimension.
    pub y: u32,
    /// The dimension that varies slowest.
    pub z: u32,
}

impl Dim3 {
    /// How many positions there are in a box of this size.
    #[inline]
    pub const fn count(self) -> usize {
        self.x as usize * self.y as usize * self.z as usize
    }

    /// This position's place in a box of the given size.
    #[inline]
    const fn rank_in(self, size: Self) -> usize {
        (self.z as usize * size.y as usize + self.y as usize) * size.x as usize + self.x as usize
    }
}

impl From<u32> for Dim3 {
    /// A size in one dimension.
    fn from(x: u32) -> Self {
        Self { x, y: 1, z: 1 }
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self { x, y, z }
    }
}

macro_rules! indices {
    ($($(#[$doc:meta])* $name:ident: $x:ident $y:ident $z:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name() -> Dim3 {
            cfg_select! {
                // SAFETY: these read special registers.
                target_arch = "nvptx64" => unsafe { Dim3 { x: nvptx::$x(), y: nvptx::$y(), z: nvptx::$z() } },
                _ => cpu::place().$name,
            }
        }
    )*};
}

indices! {
    /// `%tid`: this thread's position in its block.
    thread_idx: _thread_idx_x _thread_idx_y _thread_idx_z;
    /// `%ntid`: the size of a block, in threads.
    block_dim: _block_dim_x _block_dim_y _block_dim_z;
    /// `%ctaid`: this block's position in the grid.
    block_idx: _block_idx_x _block_idx_y _block_idx_z;
    /// `%nctaid`: the size of the grid, in blocks.
    grid_dim: _grid_dim_x _grid_dim_y _grid_dim_z;
}

/// This thread's number in its block, over all three dimensions.
#[inline(always)]
pub fn thread_rank() -> u32 {
    let (thread, size) = (thread_idx(), block_dim());
    (thread.z * size.y + thread.y) * size.x + thread.x
}

/// This block's number in the grid, over all three dimensions.
#[inline(always)]
pub fn block_rank() -> usize {
    block_idx().rank_in(grid_dim())
}

/// This thread's number in the whole grid.
#[inline(always)]
pub fn grid_thread_rank() -> usize {
    block_rank() * block_dim().count() + thread_rank() as usize
}

/// This thread's share of the indices below `len`: its rank in the grid, and on in steps of the grid's size.
///
/// ```
/// use warplock_device::ptx;
///
/// ptx::cpu::launch(2, 2, || {
///     let rank = ptx::grid_thread_rank();
///     assert!(ptx::grid_stride(8).eq([rank, rank + 4]));
/// });
/// ```
#[inline(always)]
pub fn grid_stride(len: usize) -> impl Iterator<Item = usize> {
    stride(grid_thread_rank(), grid_dim().count() * block_dim().count(), len)
}

/// `(next..len).step_by(step)`, which would divide.
#[inline(always)]
pub(crate) fn stride(mut next: usize, step: usize, len: usize) -> impl Iterator<Item = usize> {
    // No slice is longer. With a step that cannot overflow, LLVM can count the turns, and unrolls the loop so that
    // several loads are in flight.
    const MOST: usize = isize::MAX as usize;
    let (step, end) = (step.min(MOST), len.min(MOST));
    core::iter::from_fn(move || {
        let index = Some(next).filter(|&index| index < end)?;
        // SAFETY: `end` is at most `len`, and both terms of the sum are at most half of the range.
        unsafe {
            core::hint::assert_unchecked(index < len);
            next = index.unchecked_add(step);
        }
        Some(index)
    })
}

macro_rules! registers {
    ($($(#[$doc:meta])* $name:ident: $register:literal $(is $pure:ident)?, $on_cpu:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name() -> u32 {
            cfg_select! {
                target_arch = "nvptx64" => {
                    let value;
                    // SAFETY: reads a special register.
                    unsafe {
                        core::arch::asm!(concat!("mov.u32 {}, ", $register, ";"), out(reg32) value,
                            options(nomem, nostack $(, $pure)?));
                    }
                    value
                }
                _ => $on_cpu,
            }
        }
    )*};
}

registers! {
    /// `%laneid`: this thread's number in its warp, from 0 to 31.
    lane_id: "%laneid" is pure, thread_rank() % super::WARP_SIZE;
    /// `%lanemask_eq`: the bit of this lane.
    lanemask_eq: "%lanemask_eq" is pure, 1 << lane_id();
    /// `%lanemask_lt`: the bits of the lanes below this one.
    lanemask_lt: "%lanemask_lt" is pure, lanemask_eq() - 1;
    /// `%lanemask_le`: the bits of this lane and those below it.
    lanemask_le: "%lanemask_le" is pure, lanemask_lt() | lanemask_eq();
    /// `%lanemask_gt`: the bits of the lanes above this one.
    lanemask_gt: "%lanemask_gt" is pure, !lanemask_le();
    /// `%lanemask_ge`: the bits of this lane and those above it.
    lanemask_ge: "%lanemask_ge" is pure, !lanemask_lt();
    /// `%smid`: the SM that runs this thread now. Pre-emption can change it.
    sm_id: "%smid", block_rank() as u32;
}

cfg_select! {
    all(target_arch = "nvptx64", not(target_feature = "sm_90")) => {
        /// This block's number in its cluster, which below `sm_90` is the block alone.
        #[inline(always)]
        pub fn cluster_rank() -> u32 {
            0
        }

        /// The number of blocks in a cluster, which below `sm_90` is one.
        #[inline(always)]
        pub fn cluster_size() -> u32 {
            1
        }
    }
    _ => {
        registers! {
            /// `%cluster_ctarank`: this block's number in its cluster. Below `sm_90` it is 0.
            cluster_rank: "%cluster_ctarank" is pure, block_idx().x % cluster_size();
            /// `%cluster_nctarank`: the number of blocks in a cluster. Below `sm_90` it is 1.
            cluster_size: "%cluster_nctarank" is pure, cpu::place().cluster_size;
        }
    }
}

/// `bar.sync`: waits for the whole block, and orders its accesses. This is CUDA's `__syncthreads`.
///
/// # Safety
///
/// Every thread of the block reaches this same call.
#[inline(always)]
pub unsafe fn sync_threads() {
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: the caller's promise is the instruction's.
    unsafe {
        nvptx::_syncthreads();
    }
    #[cfg(not(target_arch = "nvptx64"))]
    cpu::barrier::sync(0, None, false);
}

/// `trap`: ends the kernel with a launch failure. A panic on the GPU does the same.
///
/// # Panics
///
/// On the CPU test bed, always.
#[inline(always)]
pub fn trap() -> ! {
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: ending the kernel is always allowed.
    unsafe {
        nvptx::trap()
    }
    #[cfg(not(target_arch = "nvptx64"))]
    panic!("the kernel trapped")
}

/// `exit`: ends this thread.
#[cfg(all(feature = "panic-report", target_arch = "nvptx64"))]
pub(crate) fn exit() -> ! {
    // SAFETY: it has no operands, and a thread on a GPU has nothing to unwind.
    unsafe { core::arch::asm!("exit;", options(noreturn, nostack)) }
}

/// Whether the thread has panicked, and must not wait for others as it drops its values. A GPU drops none.
#[inline(always)]
pub(crate) fn is_unwinding() -> bool {
    cfg_select! {
        target_arch = "nvptx64" => false,
        _ => std::thread::panicking(),
    }
}
