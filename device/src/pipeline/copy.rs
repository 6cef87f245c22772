//! How a warp brings elements into a stage, with the best that the target has.

use core::ops::Range;

use bytemuck::Pod;

use crate::atomic::Block;
use crate::ptx::{self, WARP_SIZE};
use crate::sync::Counter;

/// The hardware copies in units of this many bytes, which are aligned.
const UNIT: usize = 16;

/// Orders this thread's accesses to shared memory before later bulk copies. No barrier does, since a copy reaches
/// memory through another proxy.
#[inline(always)]
pub(super) fn fence_for_copies() {
    #[cfg(target_feature = "sm_90")]
    ptx::fence_proxy_async_shared();
}

/// Does this lane's share of a copy, or starts it and has the phase of `full` wait for it.
///
/// # Safety
///
/// As for [`store`]. The lane has yet to arrive at `full`, and `source` lasts until that phase is over.
#[inline(always)]
pub(super) unsafe fn start<T: Pod>(to: *mut T, source: &[T], full: &Counter<Block>) {
    // The fewest elements that are whole units.
    let run = const { UNIT >> min(size_of::<T>().trailing_zeros(), UNIT.ilog2()) };
    let is_suitable = cfg!(any(not(target_arch = "nvptx64"), target_feature = "sm_80"))
        && ptx::is_global(source)
        && (to.addr() | source.as_ptr().addr()).is_multiple_of(UNIT);
    let in_hardware = if is_suitable { source.len() / run * run } else { 0 };
    // SAFETY: the caller's promise, and the hardware's part is whole units of global memory.
    unsafe {
        start_units(to.cast(), source.as_ptr().cast(), (in_hardware * size_of::<T>()) as u32, full);
        store(to, in_hardware..source.len(), |index| *source.get_unchecked(index));
    }
}

const fn min(left: u32, right: u32) -> u32 {
    if left < right { left } else { right }
}

/// # Safety
///
/// As for [`start`], with whole units of global memory.
#[inline(always)]
unsafe fn start_units(to: *mut u8, from: *const u8, bytes: u32, full: &Counter<Block>) {
    cfg_select! {
        any(not(target_arch = "nvptx64"), target_feature = "sm_90") => {
            if bytes != 0 && ptx::lane_id() == 0 {
                // The source may have been written just now.
                ptx::fence_proxy_async_global();
                // SAFETY: the caller's promise. A stage has far fewer bytes than an mbarrier can count.
                unsafe {
                    ptx::mbarrier_expect_tx(full.as_ptr(), bytes);
                    ptx::cp_async_bulk_load(to, from, bytes, full.as_ptr());
                }
            }
        }
        target_feature = "sm_80" => {
            // SAFETY: the caller's promise, and each lane has units of its own.
            unsafe {
                let first = ptx::lane_id() as usize * UNIT;
                for offset in ptx::stride(first, WARP_SIZE as usize * UNIT, bytes as usize) {
                    ptx::cp_async::<UNIT>(to.add(offset), from.add(offset));
                }
                ptx::cp_async_mbarrier_arrive(full.as_ptr());
            }
        }
        _ => {
            let _ = (to, from, bytes, full);
        }
    }
}

/// Writes this lane's share of the elements with these indices.
///
/// # Safety
///
/// Those elements are in a stage that is the producer's.
#[inline(always)]
pub(super) unsafe fn store<T: Pod>(
    to: *mut T,
    indices: Range<usize>,
    mut element: impl FnMut(usize) -> T,
) {
    if indices.is_empty() {
        return;
    }
    for index in
        ptx::stride(indices.start + ptx::lane_id() as usize, WARP_SIZE as usize, indices.end)
    {
        // SAFETY: the caller's promise. Only lanes that make different calls can race.
        unsafe { ptx::st_racy(to.add(index), element(index)) };
    }
    // A bulk copy may overwrite them in the next lap.
    fence_for_copies();
}
