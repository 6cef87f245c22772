//! Scenario: a compare-and-swap of a pointer ends in a launch failure.
//!
//! Each thread allocates a node and tries to put it in an empty slot, so exactly one should win. See
//! `docs/scenarios.md`.

#![no_std]
#![feature(abi_ptx, asm_experimental_arch)]

use core::{arch::asm, ptr};

use warplock_device::{
    atomic::{
        Atomic, AtomicPtr, Device,
        Ordering::{AcqRel, Acquire, Relaxed},
    },
    ptx,
};

/// What the threads allocate.
#[derive(Debug)]
#[repr(C)]
pub struct Node {
    visitors: Atomic<u32>,
}

#[inline(always)]
fn new_node() -> Option<*mut Node> {
    let node = ptr::NonNull::new(ptx::malloc(size_of::<Node>()))?.cast::<Node>();
    // SAFETY: the allocation is new, and large and aligned enough.
    unsafe { node.write(Node { visitors: Atomic::new(0) }) };
    Some(node.as_ptr())
}

/// The swap acts on a copy of the pointer in the thread's own memory, where there are no atomics.
///
/// nvcc sees that, and turns the kernel into a trap. rustc does not, so this has the instruction for a pointer
/// in global memory. With no state space named, ptxas would quietly swap the copy, and every thread would win.
///
/// # Safety
///
/// No call is sound: this kernel is to fail.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn local_copy(slot: *mut u64, winners: &Atomic<u32>) {
    let Some(mine) = new_node() else { return };
    let old: u64;
    // SAFETY: `slot` is valid. The atomic on `copy` is the fault on show.
    unsafe {
        let mut copy = *slot;
        asm!(
            "atom.global.cas.b64 {old}, [{word}], 0, {new};",
            old = out(reg64) old,
            word = in(reg64) &raw mut copy,
            new = in(reg64) mine,
        );
    }
    if old == 0 {
        winners.store_add(1, Relaxed);
    }
}

/// The swap returns the old value, which is null for the winner. Taken for a flag, it tells every loser
/// that it has won.
///
/// # Safety
///
/// `slot` must point to global memory.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn success_flag(slot: *mut u64, winners: &Atomic<u32>) {
    let Some(mine) = new_node() else { return };
    // SAFETY: `slot` is valid.
    let succeeded = unsafe { ptx::atom_cas(slot, 0, mine as u64, AcqRel, Device) } != 0;
    if succeeded {
        winners.store_add(1, Relaxed);
    }
}

/// The slot itself is the atomic, and the result is a `Result`. All threads then count themselves in the
/// winner's node, which shows that atomics work on memory from `malloc`.
///
/// # Safety
///
/// `slot` must start as null.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn mended(
    slot: &AtomicPtr<Node>,
    winners: &Atomic<u32>,
    visitors: &Atomic<u32>,
) {
    let Some(mine) = new_node() else { return };
    let winner = match slot.compare_exchange(ptr::null_mut(), mine, AcqRel, Acquire) {
        Ok(_) => {
            winners.store_add(1, Relaxed);
            mine
        }
        Err(theirs) => {
            // SAFETY: no other thread has seen this node.
            unsafe { ptx::free(mine.cast()) };
            theirs
        }
    };
    // SAFETY: the winner's node is never freed, and the swap published what it holds.
    let before = unsafe { &*winner }.visitors.fetch_add(1, Relaxed);
    visitors.fetch_max(before + 1, Relaxed);
}
