//! The same idioms and faults as rustc compiles them.

#![no_std]
#![feature(abi_ptx)]

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use warplock_device::atomic::Atomic;
use warplock_device::ptx::{self, Block, Device};
use warplock_device::sync::Mutex;

/// Declares kernels over zeroed synchronisation words `w` and guarded data `out`.
macro_rules! kernels {
    ($(fn $name:ident($w:pat, $out:pat) $body:block)*) => {$(
        /// # Safety
        ///
        /// Each must point to 4096 zeroed words of global memory.
        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn $name($w: *mut u32, $out: *mut u32) {
            // SAFETY: every case stays inside those words. Its races are what is on show.
            unsafe { $body }
        }
    )*};
}

unsafe fn lock(w: *mut u32) {
    // SAFETY: the kernels pass a word of theirs.
    while unsafe { ptx::atom_cas(w, 0, 1, Acquire, Device) } != 0 {}
}

unsafe fn unlock(w: *mut u32) {
    // SAFETY: as in `lock`.
    unsafe { ptx::st(w, 0, Release, Device) }
}

/// Passes 64 words through shared memory, from one warp to the other.
#[inline(always)]
unsafe fn reverse(w: *mut u32, out: *mut u32, syncs: bool) {
    let (tile, thread) = (ptx::shared!([u32; 64]).cast::<u32>(), ptx::thread_idx().x as usize % 64);
    // SAFETY: as in `lock`, and every thread comes to the barrier.
    unsafe {
        *tile.add(thread) = *w.add(thread) + thread as u32;
        if syncs {
            ptx::sync_threads();
        }
        *out.add(thread) = *tile.add(63 - thread);
    }
}

#[inline(never)]
unsafe fn locked_add(w: *mut u32, out: *mut u32) {
    // SAFETY: as in `lock`.
    unsafe {
        lock(w);
        *out += 1;
        unlock(w);
    }
}

fn leads_block() -> bool {
    ptx::thread_idx().x == 0
}

kernels! {
    fn core_compare_exchange(w, out) {
        let word = AtomicU32::from_ptr(w);
        while word.compare_exchange_weak(0, 1, Relaxed, Relaxed).is_err() {
            core::hint::spin_loop();
        }
        ptx::fence(Acquire, Device);
        *out += 1;
        unlock(w);
    }

    fn test_and_set(w, out) {
        let word = &*w.cast::<Atomic<u32>>();
        while word.swap(1, Acquire) == 1 {
            while word.load(Relaxed) == 1 {}
        }
        *out += 1;
        word.store(0, Release);
    }

    fn folded_in_loop(w, out) {
        let mut done = false;
        while !done {
            if ptx::atom_exch(w, 1, Acquire, Device) == 0 {
                *out += 1;
                unlock(w);
                done = true;
            }
        }
    }

    fn opaque_in_loop(w, out) {
        let mut done = false;
        while !ptx::opaque(done) {
            if ptx::atom_or(w, 1, Acquire, Device) & 1 == 0 {
                *out += 1;
                unlock(w);
                done = true;
            }
        }
    }

    fn voted_in_loop(w, out) {
        let mut done = false;
        while !ptx::vote_all(!0, ptx::opaque(done)) {
            if !done && ptx::atom_cas(w, 0, 1, Acquire, Device) == 0 {
                *out += 1;
                unlock(w);
                done = true;
            }
        }
    }

    fn spin_behind_call(w, out) {
        locked_add(w, out);
    }

    fn lane_zero(w, out) {
        if ptx::lane_id() == 0 {
            locked_add(w, out);
        }
    }

    fn rank_zero(w, out) {
        if ptx::thread_rank() == 0 {
            locked_add(w, out);
        }
    }

    fn lowest_active_lane(w, out) {
        if ptx::lane_id() == ptx::activemask().trailing_zeros() {
            locked_add(w, out);
        }
    }

    fn turns(w, out) {
        for turn in 0..ptx::opaque(32_u32) {
            if ptx::lane_id() == turn {
                locked_add(w, out);
            }
            ptx::sync_warp(!0);
        }
    }

    fn volatile_turns(w, out) {
        let me = ptx::thread_idx().x;
        while w.read_volatile() != me {}
        ptx::fence(SeqCst, Device);
        *out += 1;
        ptx::st(w, me + 1, Release, Device);
    }

    fn bounded(w, out) {
        if (0..ptx::opaque(100_u32)).any(|_| ptx::atom_cas(w, 0, 1, Acquire, Device) == 0) {
            *out += 1;
            unlock(w);
        }
    }

    fn core_fetch_update(w, _) {
        _ = AtomicU32::from_ptr(w).fetch_update(Relaxed, Relaxed, |n| n.checked_add(3));
    }

    fn library_mutex(w, _) {
        (*w.cast::<Mutex<u32>>()).with(|n| *n += 1);
    }

    fn library_mutexes(w, _) {
        (*w.cast::<Mutex<u64>>().add(ptx::lane_id() as usize % 5)).with(|n| *n += 1);
    }

    fn library_mutex_nested(w, out) {
        let mutex = &*w.cast::<Mutex<u32>>();
        mutex.with(|n| *n += mutex.with(|again| *again + *out));
    }

    fn library_mutex_over_barrier(w, _) {
        (*w.cast::<Mutex<u32>>()).with(|n| {
            *n += 1;
            ptx::sync_threads();
        });
    }

    fn barrier_in_section(w, out) {
        lock(w);
        *out += 1;
        ptx::sync_threads();
        unlock(w);
    }

    fn relock_in_helper(w, out) {
        if leads_block() {
            lock(w);
            locked_add(w, out);
            unlock(w);
        }
    }

    fn let_else_leaks(w, out) {
        if leads_block() {
            lock(w);
            let Some(left) = (*out).checked_sub(1) else { return };
            *out = left;
            unlock(w);
        }
    }

    fn plain_read(w, out) {
        while w.read() == 0 {}
        *out = 1;
    }

    fn ignores_the_error(w, _) {
        let word = AtomicU32::from_ptr(w);
        let old = word.load(Relaxed);
        while word.compare_exchange(old, old + 1, Relaxed, Relaxed).is_err() {}
    }

    fn atomic_on_the_stack(w, out) {
        let mut copy = *w;
        ptx::atom_cas(&raw mut copy, 0, 1, Relaxed, Device);
        *out = copy;
    }

    fn core_swap(w, out) {
        if leads_block() {
            let word = AtomicU32::from_ptr(w);
            while word.swap(1, Acquire) != 0 {}
            *out += 1;
            word.swap(0, Release);
        }
    }

    fn fenced_for_a_block(w, out) {
        if leads_block() {
            while ptx::atom_cas(w, 0, 1, Relaxed, Device) != 0 {}
            ptx::fence(Acquire, Block);
            *out += 1;
            ptx::fence(Release, Block);
            ptx::atom_exch(w, 0, Relaxed, Device);
        }
    }

    fn compares_floats(w, _) {
        let mut old = f32::from_bits(w.read_volatile());
        loop {
            let seen = ptx::atom_cas(w, old.to_bits(), (old + 1.0).to_bits(), Relaxed, Device);
            if f32::from_bits(seen) == old {
                break;
            }
            old = f32::from_bits(seen);
        }
    }

    fn opposite_orders(w, out) {
        if leads_block() {
            for (first, second) in [(w, w.add(1)), (w.add(1), w)] {
                lock(first);
                locked_add(second, out);
                unlock(first);
            }
        }
    }

    fn reversed_bad(w, out) {
        reverse(w, out, false);
    }

    fn reversed_good(w, out) {
        reverse(w, out, true);
    }
}
