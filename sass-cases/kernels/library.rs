//! The device crate's primitives, each used in a way that its docs forbid, and locks that rustc takes data out of.

#![no_std]
#![feature(abi_ptx, asm_experimental_arch)]

use core::arch::asm;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::time::Duration;

use warplock_device::atomic::{Atomic, fence};
use warplock_device::collections::{HashMap, List, Queue};
use warplock_device::ptx::{self, Device};
use warplock_device::sync::raw::{SpinMutex, TicketMutex, TtasMutex};
use warplock_device::sync::{GridBarrier, Mutex, RwLock, Semaphore};

/// Declares kernels whose parameters are zeroed global memory.
macro_rules! kernels {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        /// # Safety
        ///
        /// Each must point to 4096 zeroed words of global memory.
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "most of these faults can be written in safe code")]
        pub unsafe extern "ptx-kernel" fn $name($($parameter: $type),*) {
            // SAFETY: every case stays inside those words. Its races are what is on show.
            unsafe { $body }
        }
    )*};
}

fn leads_block() -> bool {
    ptx::thread_idx().x == 0
}

/// Three of `cells`, as the thread's data has it.
fn picked<'a>(cells: &'a [Mutex<u32>; 64], picks: &[[u8; 3]; 256]) -> [&'a Mutex<u32>; 3] {
    picks[ptx::grid_thread_rank() % 256].map(|pick| &cells[usize::from(pick) % 64])
}

fn give_one(permits: &Semaphore) {
    if ptx::grid_thread_rank() == 0 {
        permits.release(1);
    }
}

/// Adds one to `total` four times, under a lock whose `asm!` has these options.
macro_rules! count_under_asm {
    ($lock:ident, $total:ident $(, $option:ident)?) => {
        for _ in 0..4 {
            let mut was = 1_u32;
            while was != 0 {
                asm!("atom.acquire.gpu.exch.b32 {}, [{}], 1;", out(reg32) was, in(reg64) $lock $(, options($option))?);
            }
            *$total += 1;
            asm!("st.release.gpu.b32 [{}], 0;", in(reg64) $lock $(, options($option))?);
        }
    };
}

kernels! {
    fn write_in_write(lock: &RwLock<u32>, _out: usize) {
        lock.with_write(|n| *n += lock.with_write(|again| *again + 1));
    }

    fn read_in_write(lock: &RwLock<u32>, _out: usize) {
        lock.with_write(|n| *n += lock.with_read(|again| *again + 1));
    }

    fn write_in_read(lock: &RwLock<u32>, _out: usize) {
        lock.with_read(|n| lock.with_write(|again| *again += n + 1));
    }

    fn read_in_read(lock: &RwLock<u32>, out: &Atomic<u32>) {
        out.store(lock.with_read(|n| n + lock.with_read(|again| *again)), Relaxed);
    }

    fn write_then_read(lock: &RwLock<u32>, out: &Atomic<u32>) {
        lock.with_write(|n| *n += 1);
        out.store(lock.with_read(|n| *n), Relaxed);
    }

    fn write_guard_over_read(lock: &RwLock<u32>, _out: usize) {
        let mut guard = lock.write();
        *guard += *lock.read() + 1;
    }

    fn write_guard_forgotten(lock: &RwLock<u32>, out: &u32) {
        let mut guard = lock.write();
        *guard += 1;
        if *out == 0 {
            core::mem::forget(guard);
        }
    }

    fn write_over_barrier(lock: &RwLock<u32>, _out: usize) {
        lock.with_write(|n| {
            *n += 1;
            ptx::sync_threads();
        });
    }

    fn read_over_barrier(lock: &RwLock<u32>, out: &Atomic<u32>) {
        lock.with_read(|n| {
            out.store(*n, Relaxed);
            ptx::sync_threads();
        });
    }

    fn permit_in_permit(permits: &Semaphore, out: &Atomic<u32>) {
        give_one(permits);
        permits.with(|| permits.with(|| out.fetch_add(1, Relaxed)));
    }

    fn permit_over_barrier(permits: &Semaphore, out: &Atomic<u32>) {
        give_one(permits);
        permits.with(|| {
            out.fetch_add(1, Relaxed);
            ptx::sync_threads();
        });
    }

    fn permit_kept(permits: &Semaphore, out: &Atomic<u32>) {
        give_one(permits);
        permits.acquire();
        if out.fetch_add(1, Relaxed) != 0 {
            permits.release(1);
        }
    }

    fn permit_returned(permits: &Semaphore, out: &Atomic<u32>) {
        give_one(permits);
        permits.with(|| out.fetch_add(1, Relaxed));
    }

    fn with_in_try_with(mutex: &Mutex<u32>, _out: usize) {
        mutex.try_with(|n| *n += mutex.with(|again| *again + 1));
    }

    fn with_in_with_both(first: &Mutex<u32>, second: &Mutex<u32>) {
        _ = first.with_both(second, |a, b| *a += *b + first.with(|again| *again + 1));
    }

    fn third_in_with_both(cells: &[Mutex<u32>; 64], picks: &[[u8; 3]; 256]) {
        let [a, b, c] = picked(cells, picks);
        _ = a.with_both(b, |a, b| c.with(|c| *c += *a + *b + 1));
    }

    fn with_both_in_third(cells: &[Mutex<u32>; 64], picks: &[[u8; 3]; 256]) {
        let [a, b, c] = picked(cells, picks);
        c.with(|c| _ = a.with_both(b, |a, b| *c += *a + *b + 1));
    }

    fn third_after_with_both(cells: &[Mutex<u32>; 64], picks: &[[u8; 3]; 256]) {
        let [a, b, c] = picked(cells, picks);
        _ = a.with_both(b, |a, b| *a += *b + 1);
        c.with(|c| *c += 1);
    }

    fn with_after_with_both(first: &Mutex<u32>, second: &Mutex<u32>) {
        _ = first.with_both(second, |a, b| *a += *b + 1);
        first.with(|n| *n += 1);
    }

    fn with_after_try_with(mutex: &Mutex<u32>, _out: usize) {
        if mutex.try_with(|n| *n += 1).is_none() {
            mutex.with(|n| *n += 1);
        }
    }

    fn with_in_with_timeout(mutex: &Mutex<u32>, _out: usize) {
        _ = mutex.with_timeout(Duration::from_millis(1), |n| *n += mutex.with(|again| *again + 1));
    }

    fn with_in_with_block(mutex: &Mutex<u32>, _out: usize) {
        mutex.with_block(|n| *n += mutex.with(|again| *again + 1));
    }

    fn with_block_for_half(mutex: &Mutex<u32>, out: &Atomic<u32>) {
        if ptx::thread_idx().x.is_multiple_of(2) {
            mutex.with_block(|n| *n += 1);
        }
        ptx::sync_threads();
        out.fetch_add(1, Relaxed);
    }

    fn warp_sync_in_with(mutex: &Mutex<u32>, _out: usize) {
        mutex.with(|n| {
            *n += 1;
            ptx::sync_warp(!0);
        });
    }

    fn mutexes_in_both_orders(first: &Mutex<u32>, second: &Mutex<u32>) {
        if leads_block() {
            first.with(|a| second.with(|b| *a += *b + 1));
            second.with(|b| first.with(|a| *b += *a + 1));
        }
    }

    fn ticket_guard_twice(mutex: &TicketMutex<u32>, _out: usize) {
        let mut guard = mutex.lock();
        *guard += *mutex.lock() + 1;
    }

    fn ttas_guard_over_barrier(mutex: &TtasMutex<u32>, _out: usize) {
        let mut guard = mutex.lock();
        ptx::sync_threads();
        *guard += 1;
    }

    fn spin_guard_forgotten(mutex: &SpinMutex<u32>, out: &u32) {
        let mut guard = mutex.lock();
        *guard += 1;
        if *out == 0 {
            core::mem::forget(guard);
        }
    }

    fn grid_barrier_in_with(mutex: &Mutex<u32>, barrier: &GridBarrier) {
        mutex.with(|n| {
            *n += 1;
            barrier.wait();
        });
    }

    fn map_in_update(map: &HashMap<u32, u32>, _out: usize) {
        map.update(&7, |n| *n += map.get(&7).unwrap_or(1));
    }

    fn list_pushed_to_while_iterated(list: &List<u32>, _out: usize) {
        for value in list {
            let _ = list.push_back(value + 1);
        }
    }

    fn queue_tried_until_it_works(queue: &Queue<u32>, _out: usize) {
        while queue.try_push(ptx::thread_idx().x).is_err() {}
        while queue.try_pop().is_none() {}
    }

    fn release_as_acquire_bad(lock: &Atomic<u32>, total: *mut u32) {
        for _ in 0..ptx::opaque(4_u32) * u32::from(leads_block()) {
            while lock.swap(1, Relaxed) != 0 {}
            fence(Release, Device);
            *total += 1;
            lock.store(0, Release);
        }
    }

    fn release_as_acquire_good(lock: &Atomic<u32>, total: *mut u32) {
        for _ in 0..ptx::opaque(4_u32) * u32::from(leads_block()) {
            while lock.swap(1, Relaxed) != 0 {}
            fence(Acquire, Device);
            *total += 1;
            lock.store(0, Release);
        }
    }

    fn reference_bad(lock: usize, total: &mut u32) {
        count_under_asm!(lock, total);
    }

    fn reference_good(lock: usize, total: *mut u32) {
        count_under_asm!(lock, total);
    }

    fn nomem_bad(lock: usize, total: *mut u32) {
        count_under_asm!(lock, total, nomem);
    }

    fn nomem_good(lock: usize, total: *mut u32) {
        count_under_asm!(lock, total, nostack);
    }
}
