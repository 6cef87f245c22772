//! The locks on the CPU test bed, where the lanes of a warp find each other as they do on a GPU.

#![cfg(not(loom))]

use std::{panic, time::Duration};

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    kernel,
    ptx::{self, cpu::launch},
    sync::{
        GridBarrier, Mutex, RwLock, SameMutex, Semaphore, TimedOut,
        raw::{
            GuardedMutex, RawSpin, RawTicket, RawTtas, SpinMutex, TicketMutex, TtasMutex, lock_api,
        },
    },
};

fn sorted(mut ranks: Vec<usize>) -> Vec<usize> {
    ranks.sort_unstable();
    ranks
}

#[test]
fn every_lane_has_one_turn_whoever_shares_its_lock() {
    // Whole warps, parts of warps, and lanes alone.
    for neighbours in [32, 5, 1] {
        let lists: [Mutex<Vec<usize>>; 3] = Default::default();
        launch(1, (10, 7, 1), || {
            let rank = ptx::grid_thread_rank();
            let list = &lists[rank / neighbours % 3];
            assert_eq!(list.with(|list| (list.push(rank), rank).1), rank);
        });
        for (index, list) in lists.into_iter().enumerate() {
            let expected: Vec<_> = (0..70).filter(|rank| rank / neighbours % 3 == index).collect();
            assert_eq!(sorted(list.into_inner()), expected);
        }
    }
}

#[test]
fn lanes_in_different_calls_of_one_function_go_their_own_ways() {
    let (a, b) = (Mutex::new(0), Mutex::new(0));
    launch(1, 32, || {
        if ptx::lane_id().is_multiple_of(2) {
            a.with(|a| *a += 1);
        } else {
            a.with_both(&b, |a, b| (*a, *b) = (*a + 1, *b + 1)).unwrap();
        }
    });
    assert_eq!((a.into_inner(), b.into_inner()), (32, 16));
}

#[test]
fn a_block_enters_in_order_of_rank_with_a_value_of_any_layout() {
    fn check<T: Send>(value: T, counter: impl Fn(&mut T) -> &mut u8 + Sync) {
        let mutex = Mutex::new(value);
        launch(2, 35, || {
            // SAFETY: every thread makes this call.
            let before = unsafe {
                mutex.with_block(|value| {
                    *counter(value) += 1;
                    *counter(value) - 1
                })
            };
            assert_eq!(u32::from(before) % 35, ptx::thread_rank());
        });
        assert_eq!(*counter(&mut mutex.into_inner()), 70);
    }
    check(0_u8, |byte| byte);
    check((0_u8, 0_u64), |padded| &mut padded.0);
    check([0_u8; 31], |largest_odd| &mut largest_odd[30]);
    check([0_u8; 33], |too_large| &mut too_large[32]);
    check(Box::new(0_u8), |boxed| boxed);
}

#[test]
fn a_panic_leaves_the_latest_value_in_the_mutex() {
    let mutex = Mutex::new(vec![0]);
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        // SAFETY: every thread makes this call.
        launch(1, 32, || unsafe {
            mutex.with_block(|list| {
                *list = vec![list[0] + 1];
                assert_ne!(ptx::lane_id(), 2);
            });
        });
    }));
    assert!(outcome.is_err());
    assert_eq!(mutex.into_inner(), [3]);
}

/// The next lane would be handed bytes that no lane sent, as its `Box`.
#[test]
fn a_panic_that_a_lane_catches_in_its_turn_ends_the_turns_of_the_rest() {
    let mutex = Mutex::new(Box::new(0_u64));
    let add = |count: &mut Box<u64>| {
        assert_ne!(ptx::lane_id(), 0);
        **count += 1;
    };
    // SAFETY: every thread makes this call.
    let turn = || unsafe { mutex.with_block(add) };
    launch(1, 32, || assert!(panic::catch_unwind(panic::AssertUnwindSafe(turn)).is_err()));
    assert_eq!(*mutex.into_inner(), 0);
}

/// A lane that has left its inner lock must not wait for one whose inner lock waits for its outer one.
#[test]
fn mutexes_nest_in_a_common_order() {
    let counters: [Mutex<u32>; 4] = Default::default();
    launch(2, 12, || {
        let outer = ptx::grid_thread_rank() % 3;
        counters[outer].with(|_| counters[outer + 1].with(|count| *count += 1));
    });
    assert_eq!(counters.map(Mutex::into_inner), [0, 8, 8, 8]);
}

#[test]
fn two_mutexes_are_taken_in_any_order() {
    let accounts: [Mutex<[u32; 2]>; 3] = Default::default();
    launch(2, 18, || {
        let (from, to) = (ptx::lane_id() as usize / 3 % 3, ptx::lane_id() as usize % 3);
        let outcome = accounts[from].with_both(&accounts[to], |[sent, _], [_, received]| {
            *sent += 1;
            *received += 10;
        });
        assert_eq!(outcome, if from == to { Err(SameMutex) } else { Ok(()) });
    });
    assert_eq!(accounts.map(Mutex::into_inner), [[8, 80]; 3]);
}

#[test]
fn a_try_and_a_timeout_fail_only_while_the_lock_is_held() {
    let mutex = Mutex::<_, Block>::scoped(7);
    mutex.with(|_| {
        assert_eq!(mutex.try_with(|n| *n), None);
        let start = std::time::Instant::now();
        assert_eq!(mutex.with_timeout(Duration::from_millis(2), |n| *n), Err(TimedOut));
        assert!(start.elapsed() >= Duration::from_millis(2));
    });
    assert_eq!(mutex.try_with(|n| *n), Some(7));
    assert_eq!(mutex.with_timeout(Duration::ZERO, |n| *n), Ok(7));
    assert_eq!(mutex.with_timeout(Duration::MAX, |n| *n), Ok(7));
}

#[test]
fn a_mutex_of_block_scope_works_in_shared_memory() {
    #[kernel]
    fn count(total: &Mutex<u32>, #[shared] own: &Mutex<u32, Block>) {
        own.with(|count| {
            assert_eq!((own.try_with(|_| ()), format!("{own:?}").contains("true")), (None, true));
            *count += 1;
        });
        own.with_timeout(Duration::MAX, |count| {
            total.with(|total| *total += core::mem::take(count));
        })
        .unwrap();
    }
    let total = Mutex::new(0);
    launch(2, 35, count(&total));
    assert_eq!(total.into_inner(), 70);
}

#[test]
fn readers_are_inside_together() {
    let (lock, inside) = (RwLock::new(()), Atomic::<u32>::new(0));
    let meet = || {
        inside.fetch_add(1, Relaxed);
        while inside.load(Relaxed) < 2 {
            ptx::spin_hint();
        }
    };
    launch(2, 1, || {
        if ptx::block_rank() == 0 {
            lock.with_read(|()| meet());
        } else {
            let _guard = lock.read();
            meet();
        }
    });
    assert_eq!(lock.with_write(|()| inside.load(Relaxed)), 2);
}

#[test]
fn a_zeroed_semaphore_has_just_the_permits_that_are_added() {
    let semaphore: Semaphore = bytemuck::Zeroable::zeroed();
    assert_eq!(semaphore.try_with(|| ()), None);
    semaphore.release(2);
    assert_eq!(
        semaphore.with(|| (semaphore.try_acquire(), semaphore.try_acquire())),
        (true, false)
    );
    assert_eq!(format!("{semaphore:?}"), "Semaphore { permits: 1 }");
}

#[test]
fn a_barrier_serves_grids_of_different_sizes() {
    let barrier = GridBarrier::new();
    for blocks in [3, 1, 4] {
        let arrivals: [Atomic<u32>; 3] = Default::default();
        launch(blocks, 2, || {
            for arrived in &arrivals {
                arrived.fetch_add(1, Relaxed);
                // SAFETY: every thread makes this call three times.
                unsafe { barrier.wait() };
                assert_eq!(arrived.load(Relaxed), 2 * blocks);
            }
        });
    }
}

#[test]
fn a_raw_lock_is_taken_until_its_guard_is_dropped() {
    fn check<R: lock_api::RawMutex + bytemuck::Zeroable>() {
        let mutex: GuardedMutex<R, ()> = bytemuck::Zeroable::zeroed();
        let guard = mutex.lock();
        assert!(mutex.is_locked() && mutex.try_lock().is_none());
        drop(guard);
        assert!(!mutex.is_locked() && mutex.try_lock().is_some());
    }
    check::<RawSpin>();
    check::<RawTtas>();
    check::<RawTicket>();
}

#[test]
fn a_raw_mutex_is_made_as_a_mutex_is() {
    let (spin, ttas, ticket) = (SpinMutex::new(1), TtasMutex::new(2), TicketMutex::new(3));
    let mut in_block = TicketMutex::<_, Block>::scoped(4);
    *in_block.get_mut() += *spin.lock() + *ttas.lock() + *ticket.lock();
    assert_eq!(in_block.into_inner(), 10);
}

#[test]
fn several_mutexes_are_refused_if_two_are_one_and_a_failed_try_leaves_none_held() {
    let [a, b, c] = &[1, 2, 3].map(Mutex::new);
    let sum = |values: [&mut i32; 3]| values.into_iter().map(|value| *value).sum::<i32>();
    for twice in [[a, a, b], [c, b, c], [a, b, b]] {
        assert_eq!(Mutex::with_all(twice, sum), Err(SameMutex));
        assert_eq!(Mutex::try_with_all(twice, sum), Err(SameMutex));
    }
    for held in [a, b, c] {
        held.with(|_| assert_eq!(Mutex::try_with_all([b, c, a], sum), Ok(None)));
        assert_eq!(Mutex::try_with_all([c, a, b], |[c, a, b]| [*a, *b, *c]), Ok(Some([1, 2, 3])));
    }
}
