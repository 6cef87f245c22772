//! The kernels of `tests/gpu/collections.rs`.
//!
//! Each thread follows a script that the host wrote, and notes what each step gave. A thread's steps lie
//! one after another, and a step's position in the script is also the value that it puts in.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    collections::{Full, HashMap, Heap, List, Pool, Pooled, Queue, Stack, list::Storage},
    ptx,
    sync::Backoff,
};

/// A number and two words that follow from it, so that a torn or stale value shows.
type Value = [u32; 3];

const NOTHING: u32 = u32::MAX;
const FULL: u32 = u32::MAX - 1;
const TORN: u32 = u32::MAX - 2;

#[inline(always)]
fn value(number: u32) -> Value {
    [number, !number, number.wrapping_mul(31)]
}

#[inline(always)]
fn got(found: Option<Value>) -> u32 {
    found.map_or(NOTHING, |[number, second, third]| {
        let [_, expected_second, expected_third] = value(number);
        if (second, third) == (expected_second, expected_third) { number } else { TORN }
    })
}

#[inline(always)]
fn put(number: u32, push: impl FnOnce(Value) -> Result<(), Full<Value>>) -> u32 {
    match push(value(number)) {
        Ok(()) => NOTHING,
        Err(Full(back)) if got(Some(back)) == number => FULL,
        Err(_) => TORN,
    }
}

/// Replaces each of this thread's steps by what `step` makes of it and its position.
#[inline(always)]
fn follow(script: &[Atomic<u32>], mut step: impl FnMut(u32, u32) -> u32) {
    let steps = script.len() / (ptx::grid_dim().count() * ptx::block_dim().count());
    let first = ptx::grid_thread_rank() * steps;
    for (position, word) in (first as u32..).zip(&script[first..][..steps]) {
        word.store(step(word.load(Relaxed), position), Relaxed);
    }
}

/// A step's lowest bit is set for a pop, and the rest picks one of two stacks.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn stack(one: &Stack<Value>, other: &Stack<Value>, script: &[Atomic<u32>]) {
    follow(script, |step, number| {
        let stack = if step < 2 { one } else { other };
        if step % 2 == 0 { put(number, |value| stack.push(value)) } else { got(stack.pop()) }
    });
}

/// Follows the script on two queues.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn queue(one: &Queue<Value>, other: &Queue<Value>, script: &[Atomic<u32>]) {
    follow(script, |step, number| {
        let queue = if step < 2 { one } else { other };
        if step % 2 == 0 {
            put(number, |value| queue.try_push(value))
        } else {
            got(queue.try_pop())
        }
    });
}

/// Steps 2 and 3 use the try forms, until they succeed.
#[cfg(target_feature = "sm_70")]
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn blocking_queue(queue: &Queue<Value>, script: &[Atomic<u32>]) {
    follow(script, |step, number| {
        let mut backoff = Backoff::new();
        loop {
            match step {
                0 => queue.push(value(number)),
                1 => return got(Some(queue.pop())),
                2 if queue.try_push(value(number)).is_ok() => {}
                3 if let Some(value) = queue.try_pop() => return got(Some(value)),
                _ => {
                    backoff.snooze();
                    continue;
                }
            }
            return NOTHING;
        }
    });
}

/// Pushes or pops until that succeeds, or traps after five seconds.
#[inline(always)]
fn retry(
    script: &[Atomic<u32>],
    push: impl Fn(Value) -> Result<(), Full<Value>>,
    pop: impl Fn() -> Option<Value>,
) {
    let (start, mut backoff) = (ptx::global_timer(), Backoff::new());
    let mut wait = || {
        assert!(ptx::global_timer() - start < 5_000_000_000);
        backoff.snooze();
    };
    follow(script, |step, number| {
        if step == 0 {
            while push(value(number)).is_err() {
                wait();
            }
            return NOTHING;
        }
        loop {
            match pop() {
                None => wait(),
                found => return got(found),
            }
        }
    });
}

/// Retries each step of the script on a queue.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn retry_queue(queue: &Queue<Value>, script: &[Atomic<u32>]) {
    retry(script, |value| queue.try_push(value), || queue.try_pop());
}

/// Retries each step of the script on a stack.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn retry_stack(stack: &Stack<Value>, script: &[Atomic<u32>]) {
    retry(script, |value| stack.push(value), || stack.pop());
}

/// Retries each step of the script on a list.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn retry_list(list: &List<Value>, script: &[Atomic<u32>]) {
    retry(script, |value| list.push_back(value), || list.pop_front());
}

#[inline(always)]
fn use_list(list: &List<Value, impl Storage<Value>>, script: &[Atomic<u32>]) {
    follow(script, |step, number| match step {
        0 => put(number, |value| list.push_back(value)),
        1 => got(list.pop_front()),
        2 => got(list.front()),
        3 => got(list.iter().take(3).last()),
        _ => list.len() as u32,
    });
}

/// Follows the script on a list with a pool.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn list(list: &List<Value>, script: &[Atomic<u32>]) {
    use_list(list, script);
}

/// Follows the script on a list whose nodes come from `malloc`.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn heap_list(list: &List<Value, Heap>, script: &[Atomic<u32>]) {
    use_list(list, script);
}

/// Moves a list from the heap into one that the host can read.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn copy_out(list: &List<Value, Heap>, out: &List<Value>) {
    let _ = list.drain_into(out);
}

/// One thread takes nearly all of the heap, for good.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn crowd_heap() {
    let spared = ptx::opaque(ptx::malloc(64 << 10) as u64);
    while ptx::opaque(ptx::malloc(64 << 10) as u64) != 0 {}
    // SAFETY: it is from `malloc`.
    unsafe { ptx::free(spared as *mut u8) };
}

/// A step's two lowest bits are the operation, and the rest is the key. All but a get give the old value.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn map(map: &HashMap<u32, Value>, script: &[Atomic<u32>]) {
    follow(script, |step, number| match (step % 4, step / 4) {
        (0, key) => match map.insert(key, value(number)) {
            Ok(old) => got(old),
            Err(Full((back, value))) if (back, got(Some(value))) == (key, number) => FULL,
            Err(_) => TORN,
        },
        (1, key) => got(map.remove(&key)),
        (2, key) => got(map.get(&key)),
        (_, key) => got(map.update(&key, |held| core::mem::replace(held, value(number)))),
    });
}

/// A thread holds up to one value. Step 0 swaps it for a new one, and step 1 frees it.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn pool(pool: &Pool<Value>, script: &[Atomic<u32>]) {
    let mut held = None;
    follow(script, |step, number| {
        let old = got(held.take().map(Pooled::into_inner));
        if step == 0 {
            held = pool.alloc(value(number)).ok();
        }
        old
    });
}
