//! The algorithms for targets below `sm_70`, on a test bed where a lane that polls stops the rest of its warp.

#![cfg(not(loom))]

use std::time::Duration;

use warplock_device::{
    atomic::{
        Atomic, Block,
        Ordering::{Acquire, Relaxed, Release},
        PackedArray, Sum,
    },
    collections::{HashMap, List, Queue, Stack, Table},
    kernel,
    ptx::{self, cpu::Launch},
    sync::{Mutex, RwLock, Semaphore},
};

/// A whole warp and part of another.
const THREADS: u32 = 40;

fn launch(kernel: impl ptx::cpu::Runnable) {
    Launch::new(1, THREADS).legacy().run(kernel);
}

/// Loses updates unless a lock keeps the others out, since a lane gives way at the first store.
fn add_slowly(count: &Atomic<u32>) {
    let before = count.load(Relaxed);
    count.store(u32::MAX, Relaxed);
    count.store(before.wrapping_add(1), Relaxed);
}

#[test]
#[should_panic = "a legacy warp is deadlocked"]
fn the_textbook_spin_lock_deadlocks() {
    let is_locked = Atomic::<bool>::new(false);
    Launch::new(1, 2).legacy().run(|| {
        while is_locked.compare_exchange(false, true, Acquire, Relaxed).is_err() {}
        is_locked.store(false, Release);
    });
}

#[test]
fn with_no_lock_updates_are_lost() {
    let count = Atomic::new(0);
    launch(|| add_slowly(&count));
    assert_ne!(count.into_inner(), THREADS);
}

#[test]
fn each_lock_keeps_the_others_out() {
    let mutexes: [Mutex<()>; 3] = Default::default();
    let (lock, semaphore) = (RwLock::new(()), Semaphore::new(1));
    let counts: [Atomic<u32>; 5] = Default::default();
    launch(|| {
        let (own, next) = (ptx::thread_rank() as usize % 3, (ptx::thread_rank() as usize + 1) % 3);
        mutexes[own].with(|()| add_slowly(&counts[own]));
        mutexes[own].with_timeout(Duration::MAX, |()| add_slowly(&counts[own])).unwrap();
        mutexes[own].with_both(&mutexes[next], |(), ()| add_slowly(&counts[next])).unwrap();
        lock.with_write(|()| add_slowly(&counts[3]));
        lock.with_read(|()| assert!(counts[3].load(Relaxed) <= THREADS));
        semaphore.with(|| add_slowly(&counts[4]));
    });
    assert_eq!(counts.map(Atomic::into_inner), [41, 40, 39, THREADS, THREADS]);
}

#[test]
fn a_mutex_works_in_shared_memory_and_for_a_whole_block() {
    #[kernel]
    fn count(total: &Mutex<u32>, #[shared] own: &Mutex<u32, Block>) {
        let turn = own.with(|turns| (*turns += 1, *turns).1);
        // SAFETY: every thread makes this call.
        unsafe { total.with_block(|total| *total += turn) };
    }
    let total = Mutex::new(0);
    launch(count(&total));
    assert_eq!(total.into_inner(), (1..=THREADS).sum());
}

#[test]
fn cas_loops_lose_nothing() {
    let (word, bytes) = (Atomic::<u32>::new(0), PackedArray::<u8, 4>::new([0; 4]));
    launch(|| {
        word.fetch_saturating_add(1, Relaxed);
        word.update(Relaxed, Relaxed, |old| old + 100);
        bytes[ptx::thread_rank() as usize % 2].fetch_add(1, Relaxed);
        bytes[2].store(7, Relaxed);
    });
    assert_eq!((word.into_inner(), bytes.into_inner()), (101 * THREADS, [20, 20, 7, 0]));
}

#[test]
fn a_value_passes_through_each_collection() {
    let (queue, stack) = (Queue::with_capacity(THREADS), Stack::with_capacity(THREADS));
    let (list, map) = (List::with_capacity(THREADS), HashMap::<u32, u32>::with_capacity(3));
    let table = Table::<u32, Sum<u32>>::with_capacity(8);
    launch(|| {
        queue.try_push(ptx::thread_rank()).unwrap();
        // SAFETY: every thread is here.
        unsafe { ptx::sync_threads() };
        stack.push(queue.try_pop().unwrap()).unwrap();
        list.push_back(stack.pop().unwrap()).unwrap();
        let value = list.pop_front().unwrap();
        map.upsert(value % 3, 0, |sum| *sum += value).unwrap();
        table.merge(value % 3, Sum::new(value)).unwrap();
    });
    for key in 0..3 {
        let sum = (key..THREADS).step_by(3).sum();
        assert_eq!((map.get(&key), table.get(&key).map(Sum::get)), (Some(sum), Some(sum)));
    }
}
