//! Each primitive of `sync`, from every lane at once. A kernel traps on what it can see to be wrong.

#![no_std]
#![feature(abi_ptx)]
#![expect(clippy::missing_panics_doc, reason = "a trap is how a kernel here fails its check")]

use core::time::Duration;

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    kernel, ptx,
    sync::{GridBarrier, Mutex, RwLock, SameMutex, Semaphore, TimedOut},
};

fn thread() -> u32 {
    ptx::grid_thread_rank() as u32
}

/// The two accounts of this thread: pairs come up in both orders, and neighbours share one.
fn pair(accounts: &[Mutex<[u32; 2]>]) -> (usize, usize) {
    let count = accounts.len() as u32;
    ((thread() / 2 % count) as usize, (thread() / 6 % count) as usize)
}

/// Counts a transfer as sent by one account and received by the other.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn transfer(accounts: &[Mutex<[u32; 2]>]) {
    let (from, to) = pair(accounts);
    let outcome = accounts[from].with_both(&accounts[to], |[sent, _], [_, received]| {
        *sent += 1;
        *received += 1;
    });
    assert!((outcome == Err(SameMutex)) == (from == to));
}

/// As `transfer`, by one `with` inside another. A lane's inner lock is another lane's outer one.
#[cfg(target_feature = "sm_70")]
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn nest_in_order(accounts: &[Mutex<[u32; 2]>]) {
    let (from, to) = pair(accounts);
    if from != to {
        accounts[from.min(to)].with(|low| {
            accounts[from.max(to)].with(|high| {
                let (from, to) = if from < to { (low, high) } else { (high, low) };
                from[0] += 1;
                to[1] += 1;
            });
        });
    }
}

/// The nesting that every target allows.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn nest_by_level(outer: &[Mutex<u32>; 4], inner: &[Mutex<u32>; 3]) {
    outer[(thread() / 20 % 4) as usize].with(|outer| {
        *outer += 1;
        inner[(thread() % 3) as usize].with(|inner| *inner += 1);
    });
}

/// Tries once and then briefly, and counts the successes.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn try_and_time_out(total: &Mutex<u32>, successes: &Atomic<u32>) {
    let add = |total: &mut u32| *total += 1;
    let tried = total.try_with(add).is_some();
    let timed = total.with_timeout(Duration::from_micros(50), add).is_ok();
    successes.fetch_add(u32::from(tried) + u32::from(timed), Relaxed);
}

/// Retries each call that can fail until it succeeds. The loops give up after a second, so that a stuck
/// warp shows as a wrong count.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn retry(
    totals: &[Mutex<u32>; 2],
    semaphore: &Semaphore,
    visits: &Atomic<u32>,
) {
    let start = ptx::global_timer();
    let has_time = || ptx::global_timer() - start < 1_000_000_000;
    let [total, other] = totals;
    while total.try_with(|total| *total += 1).is_none() && has_time() {}
    while total.with_timeout(Duration::from_micros(5), |total| *total += 1).is_err() && has_time() {
    }
    while total.with_both(other, |_, other| *other += 1).is_err() && has_time() {}
    while semaphore.try_with(|| visits.store(visits.load(Relaxed) + 1, Relaxed)).is_none()
        && has_time()
    {}
}

/// A timeout that no thread reaches.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn wait_long_enough(total: &Mutex<u32>) {
    assert!(total.with_timeout(Duration::from_secs(10), |total| *total += 1).is_ok());
}

/// Tries for a lock that this thread holds.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn time_out_while_held(total: &Mutex<u32>) {
    total.with(|count| {
        let start = ptx::global_timer();
        assert!(total.try_with(|_| ()).is_none());
        assert!(total.with_timeout(Duration::from_micros(100), |_| ()) == Err(TimedOut));
        assert!(ptx::global_timer() - start >= 100_000);
        *count += 1;
    });
}

/// Each block must get a run of consecutive numbers.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn whole_block(next: &Mutex<u32>, rounds: u32) {
    for _ in 0..rounds {
        // SAFETY: every thread is here, with the kernel's parameter.
        let slot = unsafe { next.with_block(|next| core::mem::replace(next, *next + 1)) };
        assert!(slot % ptx::block_dim().count() as u32 == ptx::thread_rank());
    }
}

/// Every lane's mutex has the same address.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn on_the_stack(total: &Atomic<u32>) {
    let own = Mutex::new((thread(), 0_u8));
    core::hint::black_box(&own).with(|(number, _)| *number += 1);
    assert!(own.into_inner().0 == thread() + 1);
    total.fetch_add(1, Relaxed);
}

/// Block scope must widen here.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn block_scope_in_global(total: &Mutex<u32, Block>) {
    total.with(|total| *total += 1);
}

/// Each thread counts once under each kind of lock, and the block adds the three counts to `total`.
#[kernel]
pub fn in_shared(
    total: &Atomic<u32>,
    #[shared] mutexes: &[Mutex<u32, Block>; 2],
    #[shared] rwlock: &RwLock<u32, Block>,
    #[shared] semaphore: &Semaphore<Block>,
    #[shared] visits: &Atomic<u32, Block>,
) {
    if ptx::thread_rank() == 0 {
        semaphore.release(1);
    }
    // SAFETY: every thread is here.
    unsafe { ptx::sync_threads() };
    mutexes[(ptx::thread_rank() / 48 % 2) as usize].with(|count| *count += 1);
    rwlock.with_write(|count| *count += 1);
    semaphore.with(|| visits.store(visits.load(Relaxed) + 1, Relaxed));
    // SAFETY: every thread is here.
    unsafe { ptx::sync_threads() };
    if ptx::thread_rank() == 0 {
        let counted =
            mutexes.iter().map(|mutex| mutex.try_with(|count| *count).unwrap()).sum::<u32>();
        total.fetch_add(counted + rwlock.with_read(|count| *count) + visits.load(Relaxed), Relaxed);
    }
}

/// One thread in `period` writes. The words are far apart, so that a stale one would show.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn read_and_write(lock: &RwLock<[u32; 64]>, period: u32) {
    assert!(lock.with_read(|words| words[0] == words[63]));
    if thread().is_multiple_of(period) {
        lock.with_write(|words| {
            words[0] += 1;
            words[63] += 1;
        });
    }
    assert!(lock.with_read(|words| words[0] == words[63]));
}

/// Finds the most threads that were inside at once.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn hold_permits(
    semaphore: &Semaphore,
    inside: &Atomic<u32>,
    most: &Atomic<u32>,
) {
    let visit = || {
        let now = inside.fetch_add(1, Relaxed) + 1;
        // SAFETY: the word is in global memory, and only accessed atomically.
        unsafe { ptx::red_max(most.as_ptr(), now, Relaxed, ptx::Device) };
        inside.fetch_add(u32::MAX, Relaxed);
    };
    semaphore.with(visit);
    semaphore.try_with(visit);
    #[cfg(target_feature = "sm_70")]
    {
        semaphore.acquire();
        visit();
        semaphore.release(1);
    }
}

/// In each round, every thread adds one to the word of a thread of another block.
///
/// # Safety
///
/// The launch is cooperative, and there is a word for each thread.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pass_words(barrier: &GridBarrier, words: *mut u32, rounds: u32) {
    let block = ptx::block_dim().count() as u32;
    let threads = block * ptx::grid_dim().count() as u32;
    for round in 0..rounds {
        // SAFETY: in one round each word has one thread, and every thread waits.
        unsafe {
            *words.add(((thread() + round % 3 * (block + 1)) % threads) as usize) += 1;
            barrier.wait();
        }
    }
}

/// Each thread counts once under each kind of guard, and the totals are read under guards too.
#[cfg(target_feature = "sm_70")]
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn guards(total: &Atomic<u32>) {
    use warplock_device::sync::raw::{SpinMutex, TicketMutex, TtasMutex};

    static SPIN: SpinMutex<u32> = SpinMutex::new(0);
    static TTAS: TtasMutex<u32> = TtasMutex::new(0);
    static TICKET: TicketMutex<u32> = TicketMutex::new(0);
    static RWLOCK: RwLock<u32> = RwLock::new(0);

    *SPIN.lock() += 1;
    *TTAS.lock() += 1;
    *TICKET.lock() += 1;
    *RWLOCK.write() += 1;
    let mut sum = *SPIN.lock();
    sum += *TTAS.lock();
    sum += *TICKET.lock();
    sum += *RWLOCK.read();
    // SAFETY: the word is in global memory, and only accessed atomically.
    unsafe { ptx::red_max(total.as_ptr(), sum, Relaxed, ptx::Device) };
}

#[cfg(target_feature = "sm_70")]
/// Each thread counts once in shared memory, and the block adds its count to `total`.
#[kernel]
pub fn zeroed_guards(
    total: &warplock_device::sync::raw::SpinMutex<u32>,
    #[shared] count: &warplock_device::sync::raw::TicketMutex<u32, Block>,
) {
    *count.lock() += 1;
    // SAFETY: every thread is here.
    unsafe { ptx::sync_threads() };
    if ptx::thread_rank() == 0 {
        *total.lock() += *count.lock();
    }
}
