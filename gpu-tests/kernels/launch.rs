//! Kernels for testing the launcher. Each ends by itself, whatever the host does.

#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::Ordering::Relaxed;

#[cfg(target_feature = "sm_70")]
use warplock_device::atomic::{Atomic, System};
use warplock_device::{
    atomic::Sum,
    collections::{AppendBuffer, HashMap, List, Pool, Queue, Set, Stack, Table},
    ptx::{self, Device},
};

/// Takes one parameter of each kind.
///
/// # Safety
///
/// `out` must have room for as many elements as `values`.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scale(values: &[u32], factor: u8, out: *mut u64) {
    let index = ptx::thread_idx().x as usize;
    if let Some(&value) = values.get(index) {
        // SAFETY: the index is below the length, and is this thread's alone.
        unsafe { *out.add(index) = u64::from(value) * u64::from(factor) };
    }
}

/// Sets `words[1]` to 1, and waits until `words[0]` is `wanted`, for at most `limit_ms`. Then sets
/// `words[1]` to 2 if it was, and to 3 if time ran out.
///
/// # Safety
///
/// `words` must point to two.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wait(words: *mut u32, wanted: u32, limit_ms: u32) {
    let end = ptx::global_timer() + u64::from(limit_ms) * 1_000_000;
    // SAFETY: both words are valid.
    unsafe {
        ptx::st(words.add(1), 1, Relaxed, Device);
        while ptx::global_timer() < end {
            if ptx::ld(words, Relaxed, Device) == wanted {
                return ptx::st(words.add(1), 2, Relaxed, Device);
            }
        }
        ptx::st(words.add(1), 3, Relaxed, Device);
    }
}

/// Answers each new number in `words[0]` with its double in `words[1]`, until it is given `last` or time runs out.
#[cfg(target_feature = "sm_70")]
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn double(words: &[Atomic<u32, System>; 2], last: u32, limit_ms: u32) {
    let (end, mut number) = (ptx::global_timer() + u64::from(limit_ms) * 1_000_000, 0);
    while number != last && ptx::global_timer() < end {
        number = words[0].load(Relaxed);
        words[1].store(2 * number, Relaxed);
    }
}

/// Pushes a 7 from each thread, when `delay_ms` have passed.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn push_after(buffer: &AppendBuffer<u32>, delay_ms: u32) {
    let end = ptx::global_timer() + u64::from(delay_ms) * 1_000_000;
    while ptx::global_timer() < end {}
    let _ = buffer.push(7);
}

/// Asks the heap for `bytes`. The address is stored, or the compiler would drop the call.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn allocate(bytes: usize, address: &mut *mut u8) {
    *address = ptx::malloc(bytes);
}

/// Traps.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn fail() {
    ptx::trap();
}

/// Puts something in one collection of each kind.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn fill_each(
    buffer: &AppendBuffer<u32>,
    list: &List<u32>,
    stack: &Stack<u32>,
    queue: &Queue<u32>,
    pool: &Pool<u32>,
    set: &Set<u64>,
    map: &HashMap<u32, [u64; 2]>,
    table: &Table<u32, Sum<u64>>,
) {
    let rank = ptx::thread_rank();
    let _ = (buffer.push(1), list.push_back(2), stack.push(3), queue.try_push(4), pool.alloc(5));
    let _ = (set.insert(rank.into()), map.insert(rank, [6, 7]), table.merge(8, Sum::new(9)));
}
