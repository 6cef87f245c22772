//! Tables and append buffers under full contention, against what a CPU makes of the same rows.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    mem,
};

use itertools::{Itertools, iproduct};
use warplock_device::{
    atomic::{ArgMax, Max, Min},
    collections::{AppendBuffer, Collection, HashMap, Set, Table, table::Key},
};

use crate::harness::{Rig, on_each_target};

/// These are as in `kernels/table.rs`.
const SKIPPED: u32 = 0;
const TAKEN: u32 = 1;
const NEW: u32 = 2;
const FULL: u32 = 3;

#[derive(bytemuck::Zeroable)]
#[repr(C)]
struct Totals {
    sums: [u64; 3],
    least: Min<i32>,
    greatest: Max<f64>,
    best: ArgMax<u32>,
    product_less_one: u32,
}

const GRID: u32 = 528;
/// Two dimensions, and a last warp that is not full.
const BLOCK: [u32; 3] = [25, 5, 1];
const ROWS: usize = 200_000;

/// A row's key and number, and what the kernel made of it.
struct Row<K> {
    key: K,
    number: u32,
    gave: u32,
}

/// Runs a kernel on rows whose keys are drawn from `keys`.
fn run<C: Collection, K: Copy>(
    rig: &Rig,
    kernel: &str,
    collection: C,
    keys: &[K],
) -> (C, Vec<Row<K>>) {
    let mut random = fastrand::Rng::with_seed(12);
    let (keys, numbers): (Vec<_>, Vec<_>) =
        (0..ROWS).map(|_| (keys[random.usize(..keys.len())], random.u32(..))).unzip();
    let collection = rig.gpu.upload_collection(collection).unwrap();
    let (on_gpu, gave) =
        (rig.gpu.upload(keys.clone()).unwrap(), rig.gpu.upload(numbers.clone()).unwrap());
    let launch = rig.launch(kernel, GRID, BLOCK).buffer(&collection).slice(&on_gpu).slice(&gave);
    // SAFETY: each of these kernels takes its collection, the keys and the numbers.
    unsafe { launch.run() }.unwrap();
    let rows = itertools::izip!(keys, numbers, gave.into_vec().unwrap());
    let rows = rows.map(|(key, number, gave)| Row { key, number, gave }).collect_vec();
    assert!(
        rows.iter().all(|row| row.gave <= FULL && (row.gave == SKIPPED) == (row.number % 8 == 0))
    );
    (collection.download().unwrap(), rows)
}

/// Checks that just the keys that were taken are `held`, and that one was refused only for want of room.
fn check_keys<K: Copy + Ord + Debug>(
    rows: &[Row<K>],
    held: &[K],
    capacity: u32,
    may_be_full: bool,
) {
    let with = |gave: &[u32]| -> BTreeSet<_> {
        rows.iter().filter(|row| gave.contains(&row.gave)).map(|row| row.key).collect()
    };
    let (taken, refused) = (with(&[TAKEN, NEW]), with(&[FULL]));
    assert!(held.iter().sorted().eq(&taken), "{} keys are held, of {}", held.len(), taken.len());
    assert!(taken.is_disjoint(&refused));
    assert_eq!(!refused.is_empty(), may_be_full);
    assert!(refused.is_empty() || taken.len() >= capacity as usize);
}

#[test]
#[ignore = "needs a GPU"]
fn merges_come_to_the_totals_of_the_rows_that_were_taken() {
    // One key, a few, many, and far more than there is room for. Zero and all ones are among them.
    let loads = [(1, 1), (5, 5), (40, 40), (300, 300), (50_000, 50_000), (50_000, 1000), (100, 0)];
    on_each_target("table", |rig| {
        for (kernel, (count, capacity)) in
            iproduct!(["merge", "merge_cached", "merge_roomy"], loads)
        {
            println!("{kernel}: {count} keys in room for {capacity}");
            let keys = (0..count)
                .map(|key: u64| if key.is_multiple_of(2) { key } else { !key + 1 })
                .collect_vec();
            let (table, rows) =
                run(rig, kernel, Table::<u64, Totals>::with_capacity(capacity), &keys);
            check_keys(
                &rows,
                &table.iter().map(|(key, _)| key).collect_vec(),
                capacity,
                count > capacity.into(),
            );

            let taken = (0..).zip(&rows).filter(|(_, row)| row.gave == TAKEN);
            for (key, rows) in
                taken.map(|(index, row)| (row.key, (row.number, index))).into_group_map()
            {
                let (totals, numbers) =
                    (table.get(&key).unwrap(), rows.iter().map(|&(number, _)| number));
                let sum: u64 = numbers.clone().map(u64::from).sum();
                let signed = numbers.clone().map(u32::cast_signed);
                let best =
                    rows.iter().copied().max_by_key(|&(number, index): &(_, u32)| (number, !index));
                let product =
                    numbers.fold(1_u32, |product, number| product.wrapping_mul(number | 1));
                assert_eq!(totals.sums, [rows.len() as u64, sum, sum.wrapping_neg()]);
                assert_eq!(Some(totals.least.get()), signed.clone().min());
                assert_eq!(Some(totals.greatest.get()), signed.max().map(f64::from));
                assert_eq!((totals.best.get(), totals.product_less_one), (best, product - 1));
            }
        }
    });
}

fn check_set<K: Key + Ord + Debug>(
    rig: &Rig,
    kernel: &str,
    keys: &[K],
    capacity: u32,
    may_be_full: bool,
) {
    let (set, rows) = run(rig, kernel, Set::<K>::with_capacity(capacity), keys);
    let held = set.into_iter().map(|(key, ())| key).sorted().collect_vec();
    let told_new = rows.iter().filter(|row| row.gave == NEW).map(|row| row.key).sorted();
    assert!(told_new.eq(held.iter().copied()), "each key is new to exactly one row");
    check_keys(&rows, &held, capacity, may_be_full);
}

#[test]
#[ignore = "needs a GPU"]
fn a_set_tells_one_thread_that_a_key_is_new() {
    // Many keys share each half, so that threads race for the second word of a slot.
    let halves = [0, 1, 2, 3, u64::MAX];
    let wide = iproduct!(halves, 0..4000).flat_map(|(one, other)| [[one, other], [other, one]]);
    let (wide, narrow) = (wide.unique().collect_vec(), (0..30_000).chain([u32::MAX]).collect_vec());
    on_each_target("table", |rig| {
        for (capacity, may_be_full) in [(40_000, false), (700, true), (1, true)] {
            check_set(rig, "insert_narrow", &narrow, capacity, may_be_full);
            check_set(rig, "insert_wide", &wide, capacity, may_be_full);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn keys_that_collide_all_find_room() {
    // A set lists its keys in the order of their slots, so these have neighbouring homes in a set of any size.
    let sample = Set::from_iter((0..1_000_000_u32).map(|key| (key, ())));
    let colliding = sample.iter().skip(500_000).take(150).map(|(key, ())| key).collect_vec();
    on_each_target("table", |rig| check_set(rig, "insert_narrow", &colliding, 150, false));
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_visits_what_the_host_put_in_a_table_that_it_then_enlarged() {
    on_each_target("table", |rig| {
        let table = Table::from_iter((0..10_000_u64).map(|key| (key, 2 * key))).resized(50_000);
        let mut table = rig.gpu.upload_collection(table).unwrap();
        let list = |table: &_, room| {
            let out = rig.gpu.upload_collection(AppendBuffer::<u64>::with_capacity(room)).unwrap();
            // SAFETY: these are its parameters.
            unsafe { rig.launch("list_entries", 7, BLOCK).buffer(table).buffer(&out).run() }
                .unwrap();
            let len = out.values().unwrap().len();
            (len, out.collect::<BTreeSet<_>>().unwrap())
        };
        assert_eq!(list(&table, 20_000), (10_000, (0..10_000).map(|key| 3 * key).collect()));
        let (len, some) = list(&table, 999);
        assert_eq!((len, some.len()), (999, 999));
        table.clear().unwrap();
        assert_eq!(list(&table, 5), (0, BTreeSet::new()));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn each_launch_reads_the_frontier_of_the_one_before() {
    const NODES: u64 = 1_000_000;
    on_each_target("table", |rig| {
        let [first, second] = [(); 2].map(|()| AppendBuffer::with_capacity(1 << 19));
        first.push(1_u64).unwrap();
        let [mut frontier, mut next] =
            [first, second].map(|it| rig.gpu.upload_collection(it).unwrap());
        for _ in 0..NODES.ilog2() {
            let nodes = frontier.values().unwrap();
            // SAFETY: these are its parameters.
            unsafe {
                rig.launch("expand", GRID, BLOCK).slice(&nodes).value(NODES).buffer(&next).run()
            }
            .unwrap();
            frontier.clear().unwrap();
            mem::swap(&mut frontier, &mut next);
        }
        assert!(frontier.download().unwrap().into_iter().sorted().eq(1 << NODES.ilog2()..=NODES));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_block_appends_or_hands_back_each_value() {
    // No thread returns, a few do, and the first warps of many blocks.
    let returns: [fn(u32) -> bool; _] = [|_| false, |row| row % 7 == 0, |row| row % 256 < 70];
    let blocks = [BLOCK, [1, 1, 1], [256, 1, 1], [1024, 1, 1]];
    on_each_target("table", |rig| {
        for (returns, block, room) in iproduct!(returns, blocks, [0, 12_345, 100_000]) {
            let mut random = fastrand::Rng::with_seed(5);
            let mut row =
                |row| [0, 1, 2].map(|at| if at == 0 && returns(row) { 0 } else { random.u32(1..) });
            let numbers = (0..20_000).map(&mut row).collect_vec();
            let [kept, refused] = [room, 100_000].map(|room| {
                rig.gpu.upload_collection(AppendBuffer::<[u32; 2]>::with_capacity(room)).unwrap()
            });
            let on_gpu = rig.gpu.upload(numbers.clone()).unwrap();
            let launch = rig.launch("keep_odd", 20_000_u32.div_ceil(block.iter().product()), block);
            // SAFETY: these are its parameters.
            unsafe { launch.slice(&on_gpu).buffer(&kept).buffer(&refused).run() }.unwrap();

            let staying = numbers.iter().filter(|own| own[0] != 0).flatten();
            let odd = staying.filter(|&number| number % 2 == 1).map(|&number| [number, !number]);
            let [kept, refused] = [kept, refused].map(|it| it.collect::<Vec<_>>().unwrap());
            assert_eq!(kept.len(), odd.clone().count().min(room as usize), "{block:?}");
            assert!(kept.into_iter().chain(refused).sorted().eq(odd.sorted()), "{block:?}, {room}");
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_barrier_divides_the_phases_of_one_kernel() {
    on_each_target("table", |rig| {
        let threads = u64::from(rig.gpu.multiprocessors()) * 64;
        let ranks = rig.gpu.upload_collection(AppendBuffer::<u64>::with_capacity(1 << 16)).unwrap();
        let barrier = rig.gpu.zeroed::<warplock_device::sync::GridBarrier>(1).unwrap();
        let total = rig.gpu.zeroed::<u64>(1).unwrap();
        let launch = rig.launch("two_phases", rig.gpu.multiprocessors(), 64).cooperative();
        // SAFETY: these are its parameters, and the grid is resident.
        unsafe { launch.buffer(&ranks).buffer(&barrier).buffer(&total).run() }.unwrap();
        assert_eq!(total.to_vec().unwrap(), [threads * (threads * (threads - 1) / 2)]);
        assert!(ranks.values().unwrap().is_empty());
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_maps_readers_never_see_half_a_write() {
    on_each_target("table", |rig| {
        let keys = (0..64_u64).collect_vec();
        let (map, rows) =
            run(rig, "read_mostly", HashMap::<u64, [u64; 2]>::with_capacity(4096), &keys);
        let seen = rows.iter().counts_by(|row| row.gave);
        assert!(seen[&TAKEN] > ROWS / 8 && seen[&NEW] > ROWS / 8, "{seen:?}");
        assert!(
            BTreeMap::from_iter(map).iter().all(|(key, [first, second])| first ^ second == *key)
        );
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_look_up_that_is_repeated_sees_the_key_of_another_block() {
    on_each_target("table", |rig| {
        let set = rig.gpu.upload_collection(Set::<u32>::with_capacity(1)).unwrap();
        let has_come = rig.gpu.zeroed::<u32>(1).unwrap();
        // SAFETY: these are its parameters.
        unsafe { rig.launch("wait_for_key", 2, 1).buffer(&set).buffer(&has_come).run() }.unwrap();
        assert_eq!(has_come.to_vec().unwrap(), [1]);
    });
}
