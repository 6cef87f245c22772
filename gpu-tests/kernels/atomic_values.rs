//! Atomics of pointers, indexed values and the user's own types, and orderings under contention.

#![no_std]
#![feature(abi_ptx)]

use core::cell::UnsafeCell;

use warplock_device::{
    atomic::{
        ArgMax, ArgMin, Atomic, AtomicPtr, Block,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
        PackedArray, Tagged,
    },
    ptx,
};

/// Finds the least and the greatest value, each with its index.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn extremes(
    values: &[f32],
    least: &Atomic<ArgMin<f32>>,
    greatest: &Atomic<ArgMax<f32>>,
) {
    let index = ptx::grid_thread_rank();
    least.fetch_min(ArgMin::new(values[index], index as u32), Relaxed);
    greatest.fetch_max(ArgMax::new(values[index], index as u32), Relaxed);
}

/// Finds the least value with its index, in 128 bits.
#[cfg(target_feature = "sm_90")]
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn wide_least(values: &[f32], least: &Atomic<ArgMin<f64>>) {
    let index = ptx::grid_thread_rank();
    least.fetch_min(ArgMin::new(values[index].into(), index as u32), Relaxed);
}

/// Each thread takes the next slot, and marks it.
///
/// # Safety
///
/// `next` points to a slot for each thread.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bump(next: &AtomicPtr<u64>) {
    // SAFETY: no other thread gets the same slot.
    unsafe { *next.fetch_ptr_add(1, Relaxed) += 1 };
}

/// Each thread whose step has an amount adds it to the step's word, in 32 and in 64 bits, and records the old values.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn add_at(
    steps: &[[u32; 2]],
    narrow: &[Atomic<u32>],
    wide: &[Atomic<u64>],
    olds: &[[Atomic<u64>; 2]],
) {
    let thread = ptx::grid_thread_rank();
    let [word, amount] = steps[thread];
    if amount != 0 {
        olds[thread][0].store(narrow[word as usize].fetch_add(amount, Relaxed).into(), Relaxed);
        olds[thread][1].store(wide[word as usize].fetch_add(amount.into(), Relaxed), Relaxed);
    }
}

/// Each thread pushes its own slot, in which it writes one more than it finds in the one below. These
/// are plain accesses, which only the orderings of the update make safe.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn push(top: &Atomic<Tagged<u32>>, depths: &[UnsafeCell<u32>]) {
    let own = depths[ptx::grid_thread_rank()].get();
    top.update(AcqRel, Acquire, |below| {
        // SAFETY: the slot below was released to us, and ours is not yet shared.
        unsafe { *own = below.ptr().as_ref().map_or(1, |depth| depth + 1) };
        below.succeeded_by(own)
    });
}

/// One thread of each block waits for its turn, and passes it on.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn relay(turn: &Atomic<u16>, total: &UnsafeCell<u32>) {
    let own = ptx::block_rank() as u16;
    let mut now = turn.load(Acquire);
    while now != own {
        now = turn.wait(now, Acquire);
    }
    // SAFETY: it is this thread's turn.
    unsafe { *total.get() += u32::from(own) };
    turn.store(own + 1, Release);
}

/// A type of which most bit patterns are invalid.
#[derive(Debug, Clone, Copy, bytemuck::NoUninit)]
#[repr(u64)]
pub enum Shade {
    /// No bit set.
    Black = 0,
    /// Every bit set.
    White = u64::MAX,
}

/// Misuses a block-scoped atomic from many blocks, and counts the values that are no `Shade`.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn across_blocks(shade: &Atomic<Shade, Block>, torn: &Atomic<u32>) {
    for round in 0..ptx::opaque(64) {
        let next = if (round + ptx::block_idx().x).is_multiple_of(2) {
            Shade::Black
        } else {
            Shade::White
        };
        shade.store(next, Relaxed);
        for seen in [shade.load(Relaxed), shade.swap(next, Relaxed)] {
            if !matches!(ptx::opaque(seen as u64), 0 | u64::MAX) {
                torn.store_add(1, Relaxed);
            }
        }
    }
}

/// Uses atomics that the compiler can see are on the stack.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn on_stack(index: usize, out: &mut [u32; 2]) {
    let word = Atomic::<u32>::new(5);
    word.fetch_add(2, AcqRel);
    word.fetch_mul(3, Relaxed);
    let bytes = PackedArray::<u8, 4>::new([3; 4]);
    bytes[index].fetch_saturating_add(1, Relaxed);
    *out = [word.load(Acquire), u32::from_le_bytes(bytes.into_inner())];
}
