//! The collections in every interleaving of single lanes.
//!
//! Each value is a cell that loom watches, written by the thread that puts it in and by the one that takes
//! it out. So a test fails if a collection hands one over without ordering the two.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p warplock-device --test loom_collections`

#![cfg(loom)]

use std::sync::Arc;

use loom::{cell::UnsafeCell, thread};
use warplock_device::{
    atomic::Sum,
    collections::{AppendBuffer, HashMap, List, Pool, Pooled, Queue, Set, Stack, Table, WorkQueue},
    ptx::cpu::{bounded_model, model},
};

struct Token(UnsafeCell<u32>);

impl Token {
    fn new(number: u32) -> Self {
        Self(UnsafeCell::new(number))
    }

    fn number(self) -> u32 {
        // SAFETY: loom checks every access.
        self.0.with_mut(|number| unsafe { *number })
    }
}

/// Runs two threads on one collection. The tokens that they return and those that `left` finds must be
/// `expected`, in any order.
fn race<C: Send + Sync + 'static>(
    new: fn() -> C,
    threads: [fn(&C) -> Vec<u32>; 2],
    left: fn(C) -> Vec<u32>,
    expected: &'static [u32],
) {
    model(one_race(new, threads, left, expected));
}

fn one_race<C: Send + Sync + 'static>(
    new: fn() -> C,
    [one, other]: [fn(&C) -> Vec<u32>; 2],
    left: fn(C) -> Vec<u32>,
    expected: &'static [u32],
) -> impl Fn() + Send + Sync {
    move || {
        let shared = Arc::new(new());
        let theirs = Arc::clone(&shared);
        let thread = thread::spawn(move || other(&theirs));
        let mut all = [one(&shared), thread.join().unwrap()].concat();
        all.extend(left(Arc::into_inner(shared).unwrap()));
        all.sort_unstable();
        assert_eq!(all, expected);
    }
}

fn numbers(tokens: impl IntoIterator<Item = Token>) -> Vec<u32> {
    tokens.into_iter().map(Token::number).collect()
}

/// A place is emptied and filled again, while the other thread pops.
#[test]
fn a_stack_reuses_a_place() {
    let new = || {
        let stack = Stack::with_capacity(3);
        (1..=2).for_each(|number| stack.push(Token::new(number)).unwrap());
        stack
    };
    let reuse = |stack: &Stack<Token>| {
        let top = stack.pop();
        (3..=4).for_each(|number| stack.push(Token::new(number)).unwrap());
        numbers(top)
    };
    bounded_model(3, one_race(new, [|stack| numbers(stack.pop()), reuse], numbers, &[1, 2, 3, 4]));
}

#[test]
fn a_stack_hands_a_value_over() {
    fn push_and_pop<const NUMBER: u32>(stack: &Stack<Token>) -> Vec<u32> {
        stack.push(Token::new(NUMBER)).unwrap();
        vec![stack.pop().unwrap().number()]
    }
    let threads = [push_and_pop::<1>, push_and_pop::<2>];
    bounded_model(3, one_race(|| Stack::with_capacity(2), threads, numbers, &[1, 2]));
}

#[test]
fn a_stack_of_one_place_is_found_full_and_empty() {
    fn push_and_pop<const NUMBER: u32>(stack: &Stack<Token>) -> Vec<u32> {
        let refused = stack.push(Token::new(NUMBER)).err().map(|full| full.0);
        numbers(refused.into_iter().chain(stack.pop()))
    }
    let threads = [push_and_pop::<1>, push_and_pop::<2>];
    bounded_model(3, one_race(|| Stack::with_capacity(1), threads, numbers, &[1, 2]));
}

#[test]
fn a_pool_gives_its_one_node_to_one_thread_at_a_time() {
    fn hold<const NUMBER: u32>(pool: &Pool<u32>) -> Vec<u32> {
        let held = pool.alloc(NUMBER);
        thread::yield_now();
        vec![held.map_or_else(|full| full.0, |held| *held)]
    }
    let left = |pool: Pool<u32>| vec![*pool.alloc(3).unwrap()];
    race(|| Pool::with_capacity(1), [hold::<1>, hold::<2>], left, &[1, 2, 3]);
}

/// The free nodes are in words of the bitmap that only a search finds. One thread may seal a word while the other frees
/// a node in it.
#[test]
fn a_pool_finds_each_node_that_is_freed() {
    fn churn<const NUMBER: u32>(pool: &Pool<Token>) -> Vec<u32> {
        let hold = |_| Pooled::into_inner(pool.alloc(Token::new(NUMBER)).ok().unwrap());
        numbers((0..NUMBER).map(hold))
    }
    let new = || {
        let pool = Pool::with_capacity(66);
        let mut held = Vec::from_iter((0..66).map(|_| pool.alloc(Token::new(0)).ok().unwrap()));
        held.sort_by_key(|held| &raw const **held);
        drop([held.swap_remove(65), held.swap_remove(32)]);
        held.into_iter().for_each(std::mem::forget);
        pool
    };
    bounded_model(2, one_race(new, [churn::<1>, churn::<2>], |_| Vec::new(), &[1, 2, 2]));
}

type Holder = fn(&Pool<u32>, Pooled<'_, u32>);

/// Runs two threads on a full pool, each with one of its nodes. Both are in one word, and are no thread's first choice.
fn race_on_full_pool(is_sealed: bool, threads: [Holder; 2]) {
    bounded_model(3, move || {
        let pool = &*Box::leak(Box::new(Pool::with_capacity(40)));
        let mut held = Vec::from_iter((0..40).map(|number| pool.alloc(number).unwrap()));
        assert!(!is_sealed || pool.alloc(0).is_err());
        held.sort_by_key(|held| &raw const **held);
        let (one, other) = (held.swap_remove(21), held.swap_remove(20));
        std::mem::forget(held);
        let thread = thread::spawn(move || threads[1](pool, other));
        threads[0](pool, one);
        thread.join().unwrap();
        assert!(pool.alloc(0).is_ok(), "a free node is hidden under a seal");
    });
}

/// The second to free must not return while the first is still breaking the seal.
#[test]
fn a_pool_has_room_for_a_thread_that_has_freed_a_node() {
    let renew: Holder = |pool, held| {
        drop(held);
        assert!(pool.alloc(0).is_ok());
    };
    race_on_full_pool(true, [renew, renew]);
}

#[test]
fn a_seal_does_not_hide_a_node_that_is_freed_meanwhile() {
    let search: Holder = |pool, held| {
        drop(pool.alloc(0));
        std::mem::forget(held);
    };
    race_on_full_pool(false, [search, |_, held| drop(held)]);
}

#[test]
fn a_queue_of_one_slot_is_found_full_and_empty() {
    fn push_and_pop<const NUMBER: u32>(queue: &Queue<Token>) -> Vec<u32> {
        let refused = queue.try_push(Token::new(NUMBER)).err().map(|full| full.0);
        numbers(refused.into_iter().chain(queue.try_pop()))
    }
    let threads = [push_and_pop::<1>, push_and_pop::<2>];
    bounded_model(3, one_race(|| Queue::with_capacity(1), threads, numbers, &[1, 2]));
}

#[test]
fn a_try_finds_the_value_that_its_thread_has_pushed() {
    fn push_and_pop<const NUMBER: u32>(queue: &Queue<Token>) -> Vec<u32> {
        queue.try_push(Token::new(NUMBER)).unwrap();
        vec![queue.try_pop().unwrap().number()]
    }
    let threads = [push_and_pop::<1>, push_and_pop::<2>];
    bounded_model(3, one_race(|| Queue::with_capacity(2), threads, numbers, &[1, 2]));
}

/// The pop that blocks may take the value for which the try has come, which must then not wait for another.
#[test]
fn a_try_ends_beside_a_pop_that_blocks() {
    let new = || {
        let queue = Queue::with_capacity(1);
        queue.push(Token::new(1));
        queue
    };
    let try_and_refill = |queue: &Queue<Token>| {
        queue.try_pop().into_iter().for_each(|token| queue.push(token));
        Vec::new()
    };
    bounded_model(
        3,
        one_race(new, [try_and_refill, |queue| numbers([queue.pop()])], numbers, &[1]),
    );
}

#[test]
fn a_queue_of_one_slot_blocks_at_both_ends_and_keeps_order() {
    let produce = |queue: &Queue<Token>| {
        (1..=2).for_each(|number| queue.push(Token::new(number)));
        Vec::new()
    };
    let consume = |queue: &Queue<Token>| vec![10 * queue.pop().number() + queue.pop().number()];
    race(|| Queue::with_capacity(1), [produce, consume], numbers, &[12]);
}

#[test]
fn two_workers_do_each_task_once_and_both_end() {
    let new = || {
        let work = WorkQueue::with_capacity(2);
        assert!(work.push(Token::new(1)).is_ok());
        work
    };
    let worker = |work: &WorkQueue<Token>| {
        let mut done = Vec::new();
        work.work(|token| {
            done.push(token.number());
            assert!(done.last() != Some(&1) || work.push(Token::new(2)).is_ok());
        });
        done
    };
    bounded_model(3, one_race(new, [worker, worker], numbers, &[1, 2]));
}

#[test]
fn a_list_hands_a_value_over() {
    let push = |list: &List<Token>| numbers(list.push_back(Token::new(1)).err().map(|full| full.0));
    race(|| List::with_capacity(1), [push, |list| numbers(list.pop_front())], numbers, &[1]);
}

#[test]
fn a_list_is_pushed_to_while_its_only_value_is_popped() {
    let new = || {
        let list = List::with_capacity(2);
        list.push_back(Token::new(1)).unwrap();
        list
    };
    let push = |list: &List<Token>| list.push_back(Token::new(2)).map(|()| Vec::new()).unwrap();
    race(new, [push, |list| vec![list.pop_front().unwrap().number()]], numbers, &[1, 2]);
}

#[test]
fn a_map_gives_each_old_value_to_one_thread() {
    type Map = HashMap<u8, Token>;
    let replace = |map: &Map| numbers(map.insert(0, Token::new(1)).unwrap());
    let replace_and_remove = |map: &Map| {
        numbers(map.insert(0, Token::new(2)).unwrap().into_iter().chain(map.remove(&0)))
    };
    let left = |map: Map| numbers(map.into_iter().map(|(_, token)| token));
    race(|| Map::with_capacity(2), [replace, replace_and_remove], left, &[1, 2]);
}

/// The keys share their first word, and there are so few slots that they meet in one.
#[test]
fn a_wide_key_is_new_to_one_thread_and_is_never_mixed_with_another() {
    fn add(set: &Set<[u64; 2]>, seconds: [u32; 2]) -> Vec<u32> {
        let is_new = |&second: &u32| {
            let key = [9, second.into()];
            let is_new = set.insert(key).unwrap();
            assert!(set.contains_key(&key));
            is_new
        };
        seconds.into_iter().filter(is_new).collect()
    }
    let threads: [fn(&_) -> _; 2] = [|set| add(set, [10, 11]), |set| add(set, [11, 10])];
    let left = |set: Set<[u64; 2]>| {
        set.into_iter().map(|([first, second], ())| (first + second) as u32).collect()
    };
    race(|| Set::with_capacity(0), threads, left, &[10, 11, 19, 20]);
}

#[test]
fn merges_into_a_new_key_are_both_kept() {
    fn add(table: &Table<u32, Sum<u32>>, amount: u32) -> Vec<u32> {
        table.merge(7, Sum::new(amount)).unwrap();
        Vec::new()
    }
    let left = |table: Table<u32, Sum<u32>>| table.iter().map(|(_, sum)| sum.get()).collect();
    race(|| Table::with_capacity(1), [|table| add(table, 1), |table| add(table, 2)], left, &[3]);
}

#[test]
fn an_append_buffer_takes_or_refuses_each_value() {
    fn push(buffer: &AppendBuffer<Token>, first: u32) -> Vec<u32> {
        numbers(
            [first, first + 1]
                .into_iter()
                .filter_map(|number| Some(buffer.push(Token::new(number)).err()?.0)),
        )
    }
    race(
        || AppendBuffer::with_capacity(3),
        [|it| push(it, 1), |it| push(it, 3)],
        numbers,
        &[1, 2, 3, 4],
    );
}
