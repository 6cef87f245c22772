//! The collections from every lane at once. Each thread follows a script, and a model on the CPU then
//! checks that what the steps gave accounts for every value.

use std::collections::{HashMap as HostMap, HashSet};

use warplock_device::collections::{Collection, HashMap, List, Pool, Queue, Stack};
use warplock_gpu::Launch;

use crate::harness::{Rig, in_own_process, on_each_target, on_native_target};

/// These three are as in `kernels/collections.rs`.
type Value = [u32; 3];
const NOTHING: u32 = u32::MAX;
const FULL: u32 = u32::MAX - 1;

const GRID: u32 = 40;
/// Two dimensions, and a last warp that is not full.
const BLOCK: [u32; 3] = [25, 5, 1];
const THREADS: u32 = GRID * 25 * 5;

const PUSH: u32 = 0;
const POP: u32 = 1;

fn number(value: Value) -> u32 {
    assert_eq!(value, [value[0], !value[0], value[0].wrapping_mul(31)]);
    value[0]
}

/// The steps of all threads, and what each gave.
struct History {
    steps: Vec<u32>,
    gave: Vec<u32>,
}

impl History {
    /// Runs `count` steps, each chosen by `step` from a seeded generator and the thread's number.
    fn record(
        rig: &Rig,
        launch: Launch<'_>,
        count: u32,
        step: impl Fn(&mut fastrand::Rng, u32) -> u32,
    ) -> Self {
        let mut random = fastrand::Rng::with_seed(6);
        let steps: Vec<_> =
            (0..count).map(|position| step(&mut random, position / (count / THREADS))).collect();
        let script = rig.gpu.upload(steps.clone()).unwrap();
        // SAFETY: each test gives its kernel's collections, and every kernel then takes the script.
        unsafe { launch.slice(&script).run() }.unwrap();
        Self { steps, gave: script.into_vec().unwrap() }
    }

    /// The position of each step of this kind, and what it gave.
    fn of(&self, step: u32) -> impl Iterator<Item = (u32, u32)> {
        let all = (0..).zip(&self.gave).zip(&self.steps);
        all.filter(move |&(_, &kind)| kind == step).map(|((position, &gave), _)| (position, gave))
    }

    fn thread(&self, position: u32) -> u32 {
        position / (self.steps.len() as u32 / THREADS)
    }

    /// Checks that each value that went in came out once, or is `left`. Returns how many were refused.
    fn check_nothing_lost(&self, pushes: &[u32], pops: &[u32], left: &[u32]) -> usize {
        let (mut is_in, mut refused) = (vec![false; self.steps.len()], 0);
        for (position, gave) in pushes.iter().flat_map(|&step| self.of(step)) {
            assert!(matches!(gave, NOTHING | FULL), "push {position} gave {gave}");
            is_in[position as usize] = gave == NOTHING;
            refused += usize::from(gave == FULL);
        }
        let popped = pops.iter().flat_map(|&step| self.of(step)).map(|(_, gave)| gave);
        for value in popped.filter(|&gave| gave != NOTHING).chain(left.iter().copied()) {
            assert!(std::mem::take(&mut is_in[value as usize]), "{value} came out once too often");
        }
        assert_eq!(is_in.iter().position(|&is_in| is_in), None, "a value was lost");
        refused
    }

    /// Checks that each consumer, and then the host, got each producer's values in order.
    fn check_order(&self, pop: u32, left: &[u32]) {
        let (mut latest, mut consumer) = (vec![None; THREADS as usize], vec![0; THREADS as usize]);
        let mut last_popped = latest.clone();
        for (position, value) in self.of(pop).filter(|&(_, gave)| gave != NOTHING) {
            let (producer, thread) = (self.thread(value) as usize, self.thread(position));
            assert!(
                consumer[producer] != thread || latest[producer] < Some(value),
                "{value} is late"
            );
            (consumer[producer], latest[producer]) = (thread, Some(value));
            last_popped[producer] = last_popped[producer].max(Some(value));
        }
        for &value in left {
            let before = last_popped[self.thread(value) as usize].replace(value);
            assert!(before < Some(value), "{value} is left behind {before:?}");
        }
    }
}

fn launch<'a>(rig: &'a Rig, kernel: &str) -> Launch<'a> {
    rig.launch(kernel, GRID, BLOCK)
}

fn numbers(values: impl IntoIterator<Item = Value>) -> Vec<u32> {
    values.into_iter().map(number).collect()
}

/// A few more pushes than pops, most on a large collection and the rest on one that is often full or empty.
fn on_two(random: &mut fastrand::Rng, _: u32) -> u32 {
    u32::from(random.u32(..100) >= 52) + if random.u32(..8) == 0 { 2 } else { 0 }
}

#[test]
#[ignore = "needs a GPU"]
fn a_stack_loses_and_repeats_nothing() {
    on_each_target("collections", |rig| {
        let [large, small] = [100_000, 70]
            .map(|capacity| rig.gpu.upload_collection(Stack::with_capacity(capacity)).unwrap());
        let launch = launch(rig, "stack").buffer(&large).buffer(&small);
        let history = History::record(rig, launch, 1_000_000, on_two);
        let [large, small] = [large, small].map(|stack| numbers(stack.download().unwrap()));
        assert_eq!(history.check_nothing_lost(&[PUSH], &[POP], &large), 0);
        assert!(history.check_nothing_lost(&[PUSH + 2], &[POP + 2], &small) > 0);

        // From the bottom up, what is left of a thread's values is in the order in which it pushed them.
        let bottom_up: Vec<_> = large.into_iter().rev().collect();
        history.check_order(NOTHING, &bottom_up);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_queue_loses_nothing_and_keeps_each_producers_order() {
    on_each_target("collections", |rig| {
        let [large, small] = [1_000_000, 7]
            .map(|capacity| rig.gpu.upload_collection(Queue::with_capacity(capacity)).unwrap());
        let launch = launch(rig, "queue").buffer(&large).buffer(&small);
        let history = History::record(rig, launch, 1_000_000, on_two);
        for (queue, offset) in [(large, 0), (small, 2)] {
            let left = numbers(queue.download().unwrap());
            let refused = history.check_nothing_lost(&[PUSH + offset], &[POP + offset], &left);
            assert_eq!(refused > 0, offset == 2);
            history.check_order(POP + offset, &left);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn lanes_of_one_warp_wait_for_each_other_on_a_queue() {
    on_native_target("collections", |rig| {
        for (capacity, count) in [(1, 10_000), (1000, 1_000_000)] {
            let queue = rig.gpu.upload_collection(Queue::<Value>::with_capacity(capacity)).unwrap();
            let launch = launch(rig, "blocking_queue").buffer(&queue).cooperative();
            // Odd threads consume, and one pair of threads in fifty keeps to the try forms.
            let step = |_: &mut _, thread| thread % 2 + if thread % 100 < 2 { 2 } else { 0 };
            let history = History::record(rig, launch, count, step);
            assert_eq!(numbers(queue.download().unwrap()), [0_u32; 0]);
            assert_eq!(history.check_nothing_lost(&[PUSH, PUSH + 2], &[POP, POP + 2], &[]), 0);
            history.check_order(POP, &[]);
            history.check_order(POP + 2, &[]);
        }
    });
}

/// There is room for less than a warp, so a lane that has succeeded must not keep its slot or node while the
/// rest of its warp retries.
#[test]
#[ignore = "needs a GPU"]
fn a_call_is_complete_before_its_retry_loop_ends() {
    fn check(rig: &Rig, kernel: &str, collection: impl Collection) {
        let collection = rig.gpu.upload_collection(collection).unwrap();
        let launch = launch(rig, kernel).buffer(&collection).cooperative();
        let by_block = |_: &mut _, thread| thread / (THREADS / GRID) % 2;
        let history = History::record(rig, launch, THREADS, by_block);
        assert_eq!(history.check_nothing_lost(&[PUSH], &[POP], &[]), 0);
    }
    on_each_target("collections", |rig| {
        check(rig, "retry_queue", Queue::<Value>::with_capacity(24));
        check(rig, "retry_stack", Stack::<Value>::with_capacity(24));
        check(rig, "retry_list", List::<Value>::with_capacity(24));
    });
}

/// Pushes and pops, and now and then `front`, `iter` and `len`.
fn list_step(random: &mut fastrand::Rng, _: u32) -> u32 {
    [PUSH, PUSH, PUSH, PUSH, POP, POP, POP, 2 + random.u32(..3)][random.usize(..8)]
}

/// Returns how many pushes were refused.
fn check_list(history: &History, left: &[u32], capacity: u32) -> usize {
    history.check_order(POP, left);
    for (_, seen) in history.of(2).chain(history.of(3)).filter(|&(_, gave)| gave != NOTHING) {
        assert_eq!((history.steps[seen as usize], history.gave[seen as usize]), (PUSH, NOTHING));
    }
    assert!(history.of(4).all(|(_, len)| len <= capacity));
    history.check_nothing_lost(&[PUSH], &[POP], left)
}

#[test]
#[ignore = "needs a GPU"]
fn a_list_loses_nothing_and_keeps_each_producers_order() {
    on_each_target("collections", |rig| {
        let list = rig.gpu.upload_collection(List::with_capacity(8000)).unwrap();
        let history = History::record(rig, launch(rig, "list").buffer(&list), 100_000, list_step);
        assert!(check_list(&history, &numbers(list.download().unwrap()), 8000) > 0);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_list_on_the_heap_is_copied_out_and_survives_a_full_heap() {
    in_own_process("collections", |rig| {
        rig.gpu.set_heap_size(8 << 20).unwrap();
        let mut list = rig.gpu.heap_list().unwrap();
        let mut run = |count, step: fn(&mut fastrand::Rng, u32) -> u32| {
            let history = History::record(rig, launch(rig, "heap_list").buffer(&list), count, step);
            // SAFETY: it is the kernel of the docs, for this type.
            let left = numbers(unsafe { list.drain(rig.kernel("copy_out")) }.unwrap());
            check_list(&history, &left, count)
        };
        assert_eq!(run(100_000, list_step), 0);
        // SAFETY: the kernel has no parameters.
        unsafe { rig.launch("crowd_heap", 1, 1).run() }.unwrap();
        // The second run has room only if draining freed the nodes of the first.
        for _ in 0..2 {
            let refused = run(4 * THREADS, |_, _| PUSH);
            assert!((1..4 * THREADS as usize).contains(&refused), "{refused} were refused");
        }
    });
}

/// Every write that succeeds hands the value before it to its writer. So each value that went in must come
/// out once, under its own key, or be left there.
fn check_map(history: &History, left: &HostMap<u32, Value>) {
    let key_of = |position: u32| history.steps[position as usize] / 4;
    let went_in = |position: u32| match history.steps[position as usize] % 4 {
        0 => history.gave[position as usize] != FULL,
        3 => history.gave[position as usize] != NOTHING,
        _ => false,
    };
    let mut is_in: Vec<_> = (0..history.steps.len() as u32).map(went_in).collect();
    let mut take_out = |key, value: u32| {
        assert!(key_of(value) == key && std::mem::take(&mut is_in[value as usize]), "{value}");
    };
    for (&step, &gave) in history.steps.iter().zip(&history.gave) {
        match (step % 4, gave) {
            (_, NOTHING | FULL) => {}
            (2, _) => assert!(went_in(gave) && key_of(gave) == step / 4),
            _ => take_out(step / 4, gave),
        }
    }
    for (&key, &value) in left {
        take_out(key, number(value));
    }
    assert_eq!(is_in.iter().position(|&is_in| is_in), None, "a value was lost");
}

#[test]
#[ignore = "needs a GPU"]
fn a_map_accounts_for_every_value_under_shared_keys() {
    on_each_target("collections", |rig| {
        for (capacity, count) in [(1 << 14, 1_000_000), (1000, 100_000)] {
            let map = rig.gpu.upload_collection(HashMap::with_capacity(capacity)).unwrap();
            // A fourteenth of the steps are on one key.
            let step = |random: &mut fastrand::Rng, _| {
                let level = random.u32(..14);
                random.u32(4 << level..8 << level)
            };
            let history = History::record(rig, launch(rig, "map").buffer(&map), count, step);
            assert_eq!(history.gave.contains(&FULL), capacity == 1000);
            check_map(&history, &map.collect().unwrap());
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_map_agrees_with_the_hosts_where_each_thread_has_its_own_keys() {
    on_each_target("collections", |rig| {
        let (map, mut model) = (HashMap::with_capacity(4 * THREADS), HostMap::new());
        for key in 0..40 {
            map.insert(key, [0, !0, 0]).unwrap();
            model.insert(key, 0);
        }
        let map = rig.gpu.upload_collection(map).unwrap();
        let step = |random: &mut fastrand::Rng, thread| 16 * thread + random.u32(..16);
        let history = History::record(rig, launch(rig, "map").buffer(&map), 200_000, step);
        for (position, (&step, &gave)) in (0..).zip(history.steps.iter().zip(&history.gave)) {
            let expected = match (step % 4, step / 4) {
                (0, key) => model.insert(key, position),
                (1, key) => model.remove(&key),
                (2, key) => model.get(&key).copied(),
                (_, key) => model.get_mut(&key).map(|held| std::mem::replace(held, position)),
            };
            assert_eq!(gave, expected.unwrap_or(NOTHING), "step {position}");
        }
        let left = map.download().unwrap().into_iter().map(|(key, value)| (key, number(value)));
        assert_eq!(left.collect::<HashSet<_>>(), model.into_iter().collect());
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_pool_with_room_for_every_thread_never_refuses_or_shares_a_node() {
    on_each_target("collections", |rig| {
        let pool = rig.gpu.upload_collection(Pool::<Value>::with_capacity(THREADS)).unwrap();
        let step = |random: &mut fastrand::Rng, _| u32::from(random.u32(..16) == 0);
        let history = History::record(rig, launch(rig, "pool").buffer(&pool), 1_000_000, step);
        for (position, &gave) in (0..).zip(&history.gave).skip(1) {
            let before = position - 1;
            let holds = history.thread(before) == history.thread(position)
                && history.steps[before as usize] == PUSH;
            assert_eq!(gave, if holds { before } else { NOTHING });
        }
    });
}

/// Most warps stay whole, and so take and free a word of the bitmap at once. Searches seal words while others free nodes.
#[test]
#[ignore = "needs a GPU"]
fn a_pool_that_is_often_full_shares_no_node_and_loses_none() {
    on_each_target("collections", |rig| {
        for capacity in [70, 1100, THREADS - 200] {
            let pool = rig.gpu.upload_collection(Pool::<Value>::with_capacity(capacity)).unwrap();
            let step = |random: &mut fastrand::Rng, _| u32::from(random.u32(..200) == 0);
            let launch = rig.launch("pool", 5, THREADS / 5).buffer(&pool);
            let history = History::record(rig, launch, 200_000, step);
            let held = (0..).zip(&history.gave).filter(|&(_, &gave)| gave != NOTHING);
            assert!(held.clone().all(|(position, &gave)| gave + 1 == position));
            assert!(held.count() >= capacity as usize);

            let pool = pool.download().unwrap();
            let all = Vec::from_iter(std::iter::from_fn(|| pool.alloc([0; 3]).ok()));
            assert_eq!(all.len(), capacity as usize);
        }
    });
}
