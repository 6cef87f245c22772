//! The collections on the CPU test bed, from whole warps at once.

#![cfg(not(loom))]

use std::sync::{Arc, Mutex};

use warplock_device::{
    collections::{Full, HashMap, List, Pool, Queue, Stack, list::Storage},
    ptx::{self, cpu::launch},
};

/// A whole warp and part of another.
const THREADS: u32 = 40;
const ROUNDS: u32 = 6;

/// Every thread pushes in each round and pops in two of three, on the collection that `thread` picks.
/// Returns what each thread popped, and what was refused.
fn churn(
    push: impl Fn(u32) -> Result<(), Full<u32>> + Sync,
    pop: impl Fn() -> Option<u32> + Sync,
) -> (Vec<Vec<u32>>, Vec<u32>) {
    let (popped, refused) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    launch(1, THREADS, || {
        let mut own = Vec::new();
        for round in 0..ROUNDS {
            if let Err(Full(value)) = push(ptx::thread_rank() * ROUNDS + round) {
                refused.lock().unwrap().push(value);
            }
            if round % 3 != 0 {
                own.extend(pop());
            }
        }
        popped.lock().unwrap().push(own);
    });
    (popped.into_inner().unwrap(), refused.into_inner().unwrap())
}

fn check_nothing_lost((popped, refused): &(Vec<Vec<u32>>, Vec<u32>), left: &[u32]) {
    let mut all = [&popped.concat(), refused, left].concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..THREADS * ROUNDS));
}

fn check_order(popped: &[Vec<u32>], left: &[u32]) {
    for (own, producer) in popped.iter().flat_map(|own| (0..THREADS).map(move |each| (own, each))) {
        let values = own.iter().chain(left).filter(|&value| value / ROUNDS == producer);
        assert!(values.is_sorted(), "{own:?} and then {left:?}");
    }
}

/// The sizes have one, two, three and four levels of words, and the last of each is not full.
#[test]
fn a_pool_gives_out_again_exactly_the_nodes_that_were_freed() {
    for capacity in [5, 70, 1100, 33_000] {
        let pool = Pool::with_capacity(capacity);
        let mut held = Vec::from_iter((0..capacity).map(|number| pool.alloc(number).unwrap()));
        for period in [capacity, 1025, 3] {
            let freed =
                Vec::from_iter(held.extract_if(.., |it| **it % period == period - 1).map(|it| *it));
            held.extend(freed.into_iter().map(|number| pool.alloc(number).unwrap()));
            assert!(pool.alloc(0).is_err());
        }
        held.sort_by_key(|it| **it);
        assert!(held.iter().map(|it| **it).eq(0..capacity));
    }
}

#[test]
fn a_list_keeps_every_value_in_order() {
    fn check(list: List<u32, impl Storage<u32>>, fills: bool) {
        let outcome = churn(|value| list.push_back(value), || list.pop_front());
        let (seen, len) = (Vec::from_iter(&list), list.len());
        let left = Vec::from_iter(list);
        assert_eq!((seen, len, outcome.1.is_empty()), (left.clone(), left.len(), !fills));
        check_nothing_lost(&outcome, &left);
        check_order(&outcome.0, &left);
    }
    check(List::with_capacity(THREADS * ROUNDS), false);
    check(List::with_capacity(70), true);
    check(List::on_heap(), false);
}

#[test]
fn two_stacks_that_a_warp_uses_at_once_keep_every_value() {
    let stacks = [Stack::with_capacity(100), Stack::with_capacity(9)];
    let own = || &stacks[usize::from(ptx::lane_id().is_multiple_of(3))];
    let outcome = churn(|value| own().push(value), || own().pop());
    assert!(!outcome.1.is_empty());
    check_nothing_lost(&outcome, &Vec::from_iter(stacks.into_iter().flatten()));
}

#[test]
fn two_queues_that_a_warp_uses_at_once_keep_every_value_in_order() {
    let queues = [Queue::with_capacity(100), Queue::with_capacity(5)];
    let own = || &queues[usize::from(ptx::lane_id().is_multiple_of(3))];
    let outcome = churn(|value| own().try_push(value), || own().try_pop());
    let left = Vec::from_iter(queues.into_iter().flatten());
    assert!(!outcome.1.is_empty());
    check_nothing_lost(&outcome, &left);
    check_order(&outcome.0, &left);
}

#[test]
fn a_warp_takes_exactly_the_room_that_a_queue_has() {
    let queue = Queue::with_capacity(20);
    let (popped, refused) = churn(|value| queue.try_push(value), || None);
    let left = Vec::from_iter(queue);
    assert_eq!(left.len(), 20);
    check_nothing_lost(&(popped, refused), &left);
}

#[test]
fn lanes_wait_for_each_other_on_a_queue() {
    let (queue, popped) = (Queue::with_capacity(3), Mutex::new(Vec::new()));
    launch(1, 2 * THREADS, || {
        let (pair, consumes) = (ptx::thread_rank() / 2, ptx::thread_rank() % 2 == 1);
        if consumes {
            let own = Vec::from_iter((0..ROUNDS).map(|_| queue.pop()));
            popped.lock().unwrap().push(own);
        } else {
            (0..ROUNDS).for_each(|round| queue.push(pair * ROUNDS + round));
        }
    });
    let popped = popped.into_inner().unwrap();
    check_order(&popped, &[]);
    check_nothing_lost(&(popped, Vec::new()), &[]);
}

#[test]
#[should_panic = "a queue with no capacity would wait for ever"]
fn blocking_on_a_queue_with_no_capacity_is_refused() {
    Queue::with_capacity(0).push(1);
}

#[test]
fn a_map_updates_wide_values_in_place() {
    let map = HashMap::<u32, Vec<u32>>::with_capacity(3 + THREADS);
    launch(1, THREADS, || {
        let thread = ptx::thread_rank();
        for key in [0, 1 + thread % 2] {
            map.upsert(key, Vec::new(), |threads| threads.push(thread)).unwrap();
        }
        assert_eq!(map.insert(100 + thread, vec![thread]), Ok(None));
        assert_eq!(map.remove(&(100 + thread)), Some(vec![thread]));
    });
    let mut entries = Vec::from_iter(map);
    entries.sort();
    entries.iter_mut().for_each(|(_, threads)| threads.sort_unstable());
    let every = |first, step| Vec::from_iter((first..THREADS).step_by(step));
    assert_eq!(entries, [(0, every(0, 1)), (1, every(0, 2)), (2, every(1, 2))]);
}

/// The counter owns the nodes past those that can be a thread's own.
#[test]
fn a_large_pool_gives_each_node_once() {
    const CAPACITY: u32 = (1 << 19) + 100;
    let pool = Pool::with_capacity(CAPACITY);
    let held = Vec::from_iter((0..).map_while(|value| pool.alloc(value).ok()));
    assert!(held.iter().map(|held| **held).eq(0..CAPACITY));
}

#[test]
fn a_pool_that_whole_warps_fill_refuses_and_is_then_reused() {
    let pool = Pool::with_capacity(128);
    for _ in 0..2 {
        launch(1, 128, || {
            let held = pool.alloc(ptx::thread_rank()).unwrap();
            // SAFETY: every thread is here.
            unsafe { ptx::sync_threads() };
            assert_eq!((*held, pool.alloc(0).unwrap_err()), (ptx::thread_rank(), Full(0)));
            // SAFETY: every thread is here.
            unsafe { ptx::sync_threads() };
        });
    }
    let all = Vec::from_iter((0..).map_while(|value| pool.alloc(value).ok()));
    assert!(all.iter().map(|held| **held).eq(0..128));
}

#[test]
fn an_iterator_skips_what_is_popped_even_if_its_node_is_used_again() {
    let list = List::with_capacity(4);
    (1..=4).for_each(|value| list.push_back(value).unwrap());
    let mut iter = list.iter();
    assert_eq!(iter.next(), Some(1));
    for value in [5, 6] {
        list.pop_front();
        list.push_back(value).unwrap();
    }
    assert_eq!(Vec::from_iter(iter), [3, 4]);
}

#[test]
fn a_drain_that_runs_out_of_room_leaves_the_rest() {
    let (list, out) = (List::on_heap(), List::with_capacity(2));
    (1..=3).for_each(|value| list.push_back(Box::new(value)).unwrap());
    assert_eq!(list.drain_into(&out), Err(Full(())));
    assert_eq!(Vec::from_iter(out), [1.into(), 2.into()]);
    assert_eq!(Vec::from_iter(list), [3.into()]);
}

#[test]
fn dropping_a_collection_drops_each_value_once() {
    let value = Arc::new(());
    let all = (
        List::with_capacity(2),
        List::on_heap(),
        Stack::with_capacity(2),
        Queue::with_capacity(2),
        HashMap::with_capacity(2),
    );
    for key in 0..3 {
        let _ = (all.0.push_back(value.clone()), all.1.push_back(value.clone()));
        let _ = (all.2.push(value.clone()), all.3.try_push(value.clone()));
        let _ = all.4.insert((key, value.clone()), value.clone());
    }
    assert_eq!(Arc::strong_count(&value), 1 + 2 + 3 + 2 + 2 + 2 * 2);
    drop(all);
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn values_may_be_empty_or_strictly_aligned() {
    #[repr(align(256))]
    struct Aligned(u8);

    let (pool, queue) = (Pool::with_capacity(2), Queue::with_capacity(1));
    let held = [1, 2].map(|byte| pool.alloc(Aligned(byte)).unwrap());
    assert_eq!(
        held.each_ref().map(|held| (held.0, (&raw const **held).addr() % 256)),
        [(1, 0), (2, 0)]
    );
    assert_eq!([queue.try_push(()), queue.try_push(())], [Ok(()), Err(Full(()))]);
}

#[test]
fn a_work_queue_has_room_for_its_unfinished_tasks_and_keeps_those_left_when_it_is_closed() {
    let work = warplock_device::collections::WorkQueue::with_capacity(3);
    work.work(|_| unreachable!());
    assert_eq!([1, 2, 3, 4].map(|task| work.push(task)), [Ok(()), Ok(()), Ok(()), Err(Full(4))]);
    let mut pushes = Vec::new();
    work.work(|task| {
        pushes.push(work.push(10 * task));
        if task == 2 {
            work.close();
        }
    });
    assert_eq!(pushes, [Err(Full(10)), Ok(())]);
    assert_eq!(Vec::from_iter(work), [3, 20]);
}
