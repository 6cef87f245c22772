//! The locks in every interleaving of single lanes. Loom fails a test if two accesses to the cell race.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p warplock-device --test loom_sync`

#![cfg(loom)]

use std::sync::Arc;

use loom::{cell::UnsafeCell, thread};
use warplock_device::{
    ptx::cpu::model,
    sync::{
        Barrier, Latch, Mutex, RwLock, Semaphore,
        raw::{RawSpin, RawTicket, RawTtas, lock_api},
    },
};

#[derive(Default)]
struct Counter(UnsafeCell<u32>);

// SAFETY: loom checks every access.
unsafe impl Sync for Counter {}

impl Counter {
    fn add(&self) {
        // SAFETY: loom checks every access.
        self.0.with_mut(|count| unsafe { *count += 1 });
    }

    fn get(&self) -> u32 {
        // SAFETY: loom checks every access.
        self.0.with(|count| unsafe { *count })
    }
}

/// The low bits of their addresses decide the order of several locks, which must be the same in each of loom's runs.
#[derive(Default)]
#[repr(align(32))]
struct Aligned<T>(T);

/// Runs two threads on one lock and one counter. Each returns how much it added.
fn race<L: Send + Sync + 'static>(
    new: fn() -> L,
    one: fn(&L, &Counter) -> u32,
    other: fn(&L, &Counter) -> u32,
) {
    model(move || {
        let shared = Arc::new((new(), Counter::default()));
        let theirs = Arc::clone(&shared);
        let thread = thread::spawn(move || other(&theirs.0, &theirs.1));
        let added = one(&shared.0, &shared.1) + thread.join().unwrap();
        assert_eq!(shared.1.get(), added);
    });
}

fn add(counter: &Counter) -> u32 {
    counter.add();
    1
}

fn with(mutex: &Mutex<()>, counter: &Counter) -> u32 {
    mutex.with(|()| add(counter))
}

#[test]
#[should_panic = "Causality violation"]
fn loom_sees_a_missing_lock() {
    race(Mutex::default, with, |_, counter| add(counter));
}

#[test]
fn mutex() {
    race(Mutex::default, with, |mutex, counter| with(mutex, counter) + with(mutex, counter));
}

#[test]
fn try_with() {
    race(Mutex::default, with, |mutex, counter| mutex.try_with(|()| add(counter)).unwrap_or(0));
}

#[test]
fn with_both_in_opposite_orders() {
    race(
        <[Mutex<()>; 2]>::default,
        |[a, b], counter| a.with_both(b, |(), ()| add(counter)).unwrap(),
        |[a, b], counter| b.with_both(a, |(), ()| add(counter)).unwrap(),
    );
}

#[test]
fn with_both_against_the_second_alone() {
    race(
        <[Mutex<()>; 2]>::default,
        |[a, b], counter| a.with_both(b, |(), ()| add(counter)).unwrap(),
        |[_, b], counter| with(b, counter),
    );
}

#[test]
fn with_all_against_a_try_in_another_order() {
    race(
        Aligned::<[Mutex<()>; 3]>::default,
        |Aligned([a, b, c]), counter| Mutex::with_all([c, a, b], |_| add(counter)).unwrap(),
        |Aligned([_, b, c]), counter| {
            Mutex::try_with_all([b, c], |_| add(counter)).unwrap().unwrap_or(0)
        },
    );
}

#[test]
fn rwlock() {
    let write = |lock: &RwLock<()>, counter: &Counter| lock.with_write(|()| add(counter));
    race(RwLock::default, write, write);
    race(RwLock::default, write, |lock, counter| {
        assert!(lock.with_read(|()| counter.get()) <= 1);
        0
    });
}

#[test]
fn rwlock_guards() {
    race(
        RwLock::<()>::default,
        |lock, counter| {
            let _guard = lock.write();
            add(counter)
        },
        |lock, counter| {
            let _guard = lock.read();
            assert!(counter.get() <= 1);
            0
        },
    );
}

#[test]
fn semaphore() {
    let with = |semaphore: &Semaphore, counter: &Counter| semaphore.with(|| add(counter));
    race(|| Semaphore::new(1), with, with);
    race(
        || Semaphore::new(1),
        with,
        |semaphore, counter| semaphore.try_with(|| add(counter)).unwrap_or(0),
    );
}

#[test]
fn semaphore_as_a_signal() {
    race(
        || Semaphore::new(0),
        |semaphore, counter| {
            semaphore.acquire();
            add(counter)
        },
        |semaphore, counter| {
            counter.add();
            semaphore.release(1);
            1
        },
    );
}

#[test]
fn raw_locks() {
    fn lock<R: lock_api::RawMutex>(mutex: &lock_api::Mutex<R, ()>, counter: &Counter) -> u32 {
        let _guard = mutex.lock();
        add(counter)
    }
    race(Default::default, lock::<RawSpin>, lock);
    race(Default::default, lock::<RawTtas>, lock);
    race(Default::default, lock::<RawTicket>, lock);
}

#[test]
fn a_barrier_orders_each_phase_before_the_next() {
    race(
        || Barrier::new(2),
        |barrier, counter| {
            let added = add(counter);
            barrier.arrive_and_wait();
            barrier.arrive_and_wait();
            added + add(counter)
        },
        |barrier, counter| {
            barrier.arrive_and_wait();
            let added = add(counter);
            barrier.arrive_and_drop();
            added
        },
    );
}

#[test]
fn a_latch_orders_its_count_down_before_a_wait() {
    race(
        || Latch::new(1),
        |latch, counter| (add(counter), latch.count_down(1)).0,
        |latch, counter| (latch.wait(), add(counter)).1,
    );
}
