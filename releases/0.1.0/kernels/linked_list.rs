//! Scenario: appending to a linked list under a mutex never ends.
//!
//! Several threads of a warp allocate a node each and append it. See `docs/scenarios.md`.

#![no_std]
#![feature(abi_ptx)]

use core::{ptr, sync::atomic::Ordering::Relaxed};

use warplock_device::{
    atomic::Atomic,
    collections::{Heap, List},
    ptx::{self, Device},
};

/// An element of a [`RawList`].
#[derive(Debug)]
#[repr(C)]
pub struct Node {
    value: u32,
    next: *mut Self,
}

/// The list as it was reported.
#[derive(Debug)]
#[repr(C)]
pub struct RawList {
    mutex: u32,
    size: u32,
    first: *mut Node,
    last: *mut Node,
}

/// The in-loop idiom, without fences. `opaque` keeps it in the shape that nvcc leaves it in.
///
/// # Safety
///
/// `list` must be valid.
#[inline(always)]
unsafe fn locked(list: *mut RawList, mut section: impl FnMut()) {
    let mut waiting = true;
    while ptx::opaque(waiting) {
        // SAFETY: the caller's promise.
        unsafe {
            if ptx::atom_cas(&raw mut (*list).mutex, 0, 1, Relaxed, Device) == 0 {
                section();
                ptx::atom_exch(&raw mut (*list).mutex, 0, Relaxed, Device);
                waiting = false;
            }
        }
    }
}

/// An accessor that is careful to take the lock.
///
/// # Safety
///
/// `list` must be valid.
#[inline(always)]
unsafe fn front(list: *mut RawList) -> *mut Node {
    let mut node = ptr::null_mut();
    // SAFETY: the caller's promise.
    unsafe { locked(list, || node = (*list).first) };
    node
}

/// The first thread to append calls `front` while it holds the lock, and waits for itself. Were it to get
/// through, nothing counts `size`, and without fences the next holder could see a stale `last`.
///
/// # Safety
///
/// Both must point to zeroed global memory that nothing else uses.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn relock(list: *mut RawList, head: *mut *mut Node) {
    let node = ptx::malloc(size_of::<Node>()).cast::<Node>();
    if node.is_null() {
        return;
    }
    // SAFETY: the pointers are valid, and the lock guards the list.
    unsafe {
        node.write(Node { value: ptx::thread_idx().x, next: ptr::null_mut() });
        locked(list, || {
            if (*list).last.is_null() {
                ((*list).first, (*list).last) = (node, node);
                *head = front(list);
            } else {
                (*(*list).last).next = node;
                (*list).last = node;
            }
        });
    }
}

/// Each method takes the lock once, and runs none of the caller's code under it. A thread for which the
/// heap has no room appends nothing, and the host sees that its number is missing.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn mended(list: &List<u32, Heap>, _found: &[Atomic<u32>; 2048]) {
    _ = list.push_back(ptx::block_idx().x * ptx::block_dim().x + ptx::thread_idx().x);
}

/// Runs afterwards: each thread takes a number out, and counts it.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn copy_out(list: &List<u32, Heap>, found: &[Atomic<u32>; 2048]) {
    if let Some(number) = list.pop_front() {
        found[number as usize].store_add(1, Relaxed);
    }
}
