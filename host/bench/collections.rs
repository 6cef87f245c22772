//! Our side of the workloads on collections. `collections.cu` has the peers.
//!
//! Each thread does `rounds` rounds, and has a number of its own in each. It adds what it takes out to
//! `total`, so that the host can tell whether anything was lost.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    collections::{HashMap, List, Pool, Pooled, Queue, Stack},
    ptx,
    sync::Backoff,
};

type Map = HashMap<u32, [u64; 2]>;

const KEY_BITS: u32 = 18;

#[inline(always)]
fn each_round(rounds: u32, total: &Atomic<u64>, mut round: impl FnMut(u32) -> u32) {
    let thread = ptx::block_idx().x * ptx::block_dim().x + ptx::thread_idx().x;
    let sum = (0..rounds).map(|index| u64::from(round(thread * rounds + index))).sum();
    total.store_add(sum, Relaxed);
}

#[inline(always)]
fn hash(number: u32) -> u32 {
    let mixed = number.wrapping_mul(0x85eb_ca6b);
    (mixed ^ (mixed >> 15)).wrapping_mul(0xc2b2_ae35)
}

/// Each power of two of the keys gets the same share, which is Zipf's law in steps.
#[inline(always)]
fn skewed_key(number: u32, bits: u32) -> u32 {
    (hash(number) | 1 << 31) >> (31 - (hash(!number) >> 8) % bits)
}

#[inline(always)]
fn count(map: &Map, key: u32) -> u32 {
    let counted = map.upsert(key, [0, 0], |[first, second]| {
        *first += 1;
        *second += *first;
    });
    counted.is_err().into()
}

#[inline(always)]
fn retry<T>(attempt: impl Fn() -> Option<T>) -> T {
    let mut backoff = Backoff::new();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        backoff.snooze();
    }
}

/// Appends a value in each round.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn list_append(list: &List<u32>, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| list.push_back(number).is_err().into());
}

/// Updates or inserts under keys that are equally likely.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn map_uniform(map: &Map, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| count(map, hash(number) >> (32 - KEY_BITS)));
}

/// Updates or inserts under keys of which a few are common.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn map_skewed(map: &Map, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| count(map, skewed_key(number, KEY_BITS)));
}

/// The same over fewer keys.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn map_steep(map: &Map, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| count(map, skewed_key(number, 7)));
}

/// Inserts a new key and removes it.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn map_churn(map: &Map, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| {
        let _ = map.insert(number, [number.into(), 0]);
        map.remove(&number).map_or(0, |[first, _]| first as u32)
    });
}

/// Pushes and pops, retrying each until it succeeds.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn queue_try(queue: &Queue<u32>, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| {
        retry(|| queue.try_push(number).ok());
        retry(|| queue.try_pop())
    });
}

/// Even warps push and odd ones pop, with the same retries.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn queue_tight(queue: &Queue<u32>, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| {
        if ptx::thread_idx().x / 32 % 2 == 1 {
            return number + retry(|| queue.try_pop());
        }
        retry(|| queue.try_push(number).ok());
        0
    });
}

/// Pushes and pops with the forms that wait.
#[cfg(target_feature = "sm_70")]
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn queue_blocking(queue: &Queue<u32>, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| {
        queue.push(number);
        queue.pop()
    });
}

/// Pushes and pops.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn stack_push_pop(stack: &Stack<u32>, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| {
        let _ = stack.push(number);
        stack.pop().unwrap_or(0)
    });
}

/// Takes a node and gives it back.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn pool_alloc_free(pool: &Pool<u32>, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| pool.alloc(number).map_or(0, Pooled::into_inner));
}

/// Takes three nodes, and then gives them back.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn pool_hold_three(pool: &Pool<u32>, rounds: u32, total: &Atomic<u64>) {
    each_round(rounds, total, |number| {
        let (first, second, third) = (pool.alloc(number), pool.alloc(1), pool.alloc(2));
        let free = |held: Result<_, _>| held.map_or(0, Pooled::into_inner);
        free(first) + 2 * free(second) - free(third)
    });
}
