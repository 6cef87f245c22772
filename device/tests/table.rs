//! The table and the append buffer on the CPU test bed, and against `std`'s collections.

#![cfg(not(loom))]

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt::Debug, rc::Rc};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use warplock_device::atomic::{ArgMin, Atomic, Max, Merge, Min, Ordering::Relaxed, Sum};
use warplock_device::collections::table::{Cache, Key};
use warplock_device::collections::{AppendBuffer, Full, Set, Table};
use warplock_device::{group::ThreadBlock, ptx};

/// Words that equal a slot's index, or that other tables reserve.
fn word() -> impl Strategy<Value = u64> {
    prop_oneof![4 => 0..24_u64, 1 => Just(u64::MAX), 1 => any::<u64>()]
}

fn is_a_set<K: Key + Ord + Debug>(capacity: u32, keys: &[K]) {
    let (set, mut taken, mut refused) =
        (Set::with_capacity(capacity), BTreeSet::new(), BTreeSet::new());
    for &key in keys {
        assert_eq!(set.contains_key(&key), taken.contains(&key));
        match set.insert(key) {
            Ok(is_new) => assert_eq!((is_new, refused.contains(&key)), (taken.insert(key), false)),
            Err(Full(back)) => {
                assert!(back == key && !taken.contains(&key) && taken.len() >= capacity as usize);
                refused.insert(key);
            }
        }
    }
    let mut held: Vec<_> = set.resized(0).into_iter().map(|(key, ())| key).collect();
    held.sort_unstable();
    assert_eq!(held, Vec::from_iter(taken));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(12),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn keys_of_every_size_make_a_set(capacity in 0..12_u32, words in vec([word(), word()], 0..120)) {
        let narrowed = |narrow: fn([u64; 2]) -> [u32; 3]| Vec::from_iter(words.iter().copied().map(narrow));
        is_a_set(capacity, &words);
        is_a_set(capacity, &narrowed(|[a, b]| [a as u32, 0, b as u32]));
        is_a_set(capacity, &Vec::from_iter(words.iter().map(|&[a, _]| a)));
        is_a_set(capacity, &Vec::from_iter(words.iter().map(|&[a, _]| a as u32)));
        is_a_set(capacity, &Vec::from_iter(words.iter().map(|&[a, b]| [a as u8, b as u8, 0])));
        is_a_set(capacity, &Vec::from_iter(words.iter().map(|&[a, _]| a % 2 == 0)));
    }

    #[test]
    fn the_host_fills_a_table_past_its_capacity(entries in vec((word(), any::<u16>()), 0..200)) {
        let mut table = Table::with_capacity(0);
        table.extend(entries.clone());
        let model = BTreeMap::from_iter(entries);
        prop_assert!(model.iter().all(|(key, value)| table.get(key) == Some(value)));
        prop_assert_eq!(table.iter().count(), model.len());
    }

    #[test]
    fn extremes_are_those_of_the_numbers(numbers in vec(any::<i16>(), 0..6)) {
        let (least, greatest): (Min<i16>, Max<f32>) = bytemuck::Zeroable::zeroed();
        greatest.merge(Max::new(f32::NAN));
        for &number in &numbers {
            least.merge(Min::new(number).merged(Min::new(i16::MAX)));
            greatest.merge(Max::new(number.into()));
        }
        prop_assert_eq!(least.get(), numbers.iter().copied().min().unwrap_or(i16::MAX));
        let greatest = Some(greatest.get()).filter(|greatest| !greatest.is_nan());
        prop_assert_eq!(greatest, numbers.iter().copied().max().map(f32::from));
    }

    #[test]
    fn an_append_buffer_is_a_vector_with_a_bound(capacity in 0..8_u32, values in vec(any::<u8>(), 0..12)) {
        let buffer = AppendBuffer::with_capacity(capacity);
        for (index, &value) in values.iter().enumerate() {
            let expected = if index < capacity as usize { Ok(index) } else { Err(Full(value)) };
            prop_assert_eq!(buffer.push(value), expected);
        }
        let kept = values.len().min(capacity as usize);
        prop_assert_eq!(buffer.len(), kept);
        prop_assert_eq!(Vec::from_iter(buffer), &values[..kept]);
    }
}

#[derive(bytemuck::Zeroable)]
#[repr(C)]
struct Totals([Sum<u32>; 3], Atomic<ArgMin<u32>>);

impl Merge for Totals {
    fn merge(&self, part: Self) {
        self.0.merge(part.0);
        self.1.merge(part.1);
    }
}

fn part(row: usize) -> Totals {
    let row = row as u32;
    Totals([1, row, row * row].map(Sum::new), Atomic::new(ArgMin::new(row % 7, row)))
}

#[warplock_device::kernel]
fn merge_cached(
    keys: &[u8],
    table: &Table<u8, Totals>,
    #[shared(of = table)] cache: Cache<u8, Totals, 2>,
) {
    for row in ptx::grid_stride(keys.len()) {
        assert!(cache.merge(keys[row], part(row)).is_ok());
    }
}

#[test]
fn every_part_is_merged_once_with_or_without_a_cache() {
    let keys: Vec<u8> =
        (0..70_u8).map(|row| if row < 32 { row % 3 / 2 } else { row % 9 }).collect();
    let (by_warp, cached) = (Table::with_capacity(9), Table::with_capacity(9));
    ptx::cpu::launch(2, 19, || {
        for row in ptx::grid_stride(keys.len()) {
            assert!(by_warp.merge(keys[row], part(row)).is_ok());
        }
    });
    ptx::cpu::launch(2, 19, merge_cached(&keys, &cached));

    for (table, key) in
        [&by_warp, &cached].into_iter().flat_map(|table| (0..9).map(move |key| (table, key)))
    {
        let rows = (0..70_u32).filter(|&row| keys[row as usize] == key);
        let Totals(sums, best) = table.get(&key).unwrap();
        let expected = [0, 1, 2].map(|power| rows.clone().map(|row| row.pow(power)).sum::<u32>());
        assert_eq!(sums.each_ref().map(Sum::get), expected);
        assert_eq!(best.load(Relaxed).get(), rows.map(|row| (row % 7, row)).min());
    }
}

/// The keys share their first words, and some words equal the number of a line. A table for one key refuses most.
#[test]
fn a_cache_keeps_wide_keys_apart_and_takes_none_that_the_table_refuses() {
    #[warplock_device::kernel]
    fn count(
        keys: &[[u32; 3]],
        table: &Table<[u32; 3], Sum<u32>>,
        refused: &AppendBuffer<[u32; 3]>,
        #[shared(of = table)] cache: Cache<[u32; 3], Sum<u32>, 64>,
    ) {
        for row in ptx::grid_stride(keys.len()) {
            if let Err(Full((key, _))) = cache.merge(keys[row], Sum::new(1)) {
                refused.push(key).unwrap();
            }
        }
    }
    let keys =
        Vec::from_iter((0..96).map(|row| row % 16).map(|key| [key / 8, 70 + key / 4, key * 4]));
    for capacity in [16, 1] {
        let (table, refused) = (Table::with_capacity(capacity), AppendBuffer::with_capacity(96));
        ptx::cpu::launch(1, 32, count(&keys, &table, &refused));
        let refused = Vec::from_iter(refused);
        assert_eq!(refused.is_empty(), capacity == 16);
        for key in &keys[..16] {
            let times_refused = refused.iter().filter(|&other| other == key).count();
            let outcome = (table.get(key).map(Sum::get), times_refused);
            assert!(matches!(outcome, (Some(6), 0) | (None, 6)), "{key:?}: {outcome:?}");
        }
    }
}

#[test]
fn a_block_appends_or_hands_back_each_value() {
    #[warplock_device::kernel]
    fn keep(
        block: &mut ThreadBlock,
        first: u32,
        kept: &AppendBuffer<u16>,
        refused: &AppendBuffer<u16>,
    ) {
        if block.rank() < first {
            return;
        }
        let own = [0, 1].map(|at| 2 * ptx::grid_thread_rank() as u16 + at);
        if let Err(Full(left)) = kept.push_all(block, own.map(|it| (it % 3 != 0).then_some(it))) {
            left.into_iter().flatten().for_each(|value| assert!(refused.push(value).is_ok()));
        }
    }
    for (threads, first, room) in [(64, 0, 999), (64, 0, 50), (40, 0, 7), (70, 35, 60), (1, 0, 0)] {
        let launch = || ptx::cpu::Launch::new(2, threads);
        for launch in [launch(), launch().legacy()] {
            let (kept, refused) =
                (AppendBuffer::with_capacity(room), AppendBuffer::with_capacity(999));
            launch.run(keep(first, &kept, &refused));
            let stays = |value: &u32| value / 2 % threads >= first && !value.is_multiple_of(3);
            let expected = Vec::from_iter((0..4 * threads).filter(stays));
            assert_eq!(kept.len(), expected.len().min(room as usize));
            let mut all = Vec::from_iter(kept.into_iter().chain(refused).map(u32::from));
            all.sort_unstable();
            assert_eq!(all, expected);
        }
    }
}

#[test]
fn a_part_that_finds_no_room_comes_back_whole() {
    let (table, returned) = (Table::<u32, Sum<u32>>::with_capacity(1), Sum::new(0));
    ptx::cpu::launch(1, 32, || {
        if let Err(Full((key, part))) = table.merge(ptx::lane_id() / 2, Sum::new(ptx::lane_id())) {
            assert_eq!((key, part.get()), (ptx::lane_id() / 2, ptx::lane_id()));
            returned.merge(part);
        }
    });
    let held: u32 = table.iter().map(|(_, sum)| sum.get()).sum();
    assert!(returned.get() > 0);
    assert_eq!(held + returned.get(), (0..32).sum());
}

#[test]
fn a_grid_visits_each_entry_once() {
    let (table, keys) =
        (Table::from_iter((0..50_u64).map(|key| (key, ()))), AppendBuffer::with_capacity(99));
    ptx::cpu::launch(3, 5, || {
        table.grid_stride().for_each(|(key, ())| assert!(keys.push(key).is_ok()));
    });
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    assert_eq!(keys, Vec::from_iter(0..50));
}

#[test]
fn an_append_buffer_drops_each_value_once() {
    let value = Rc::new(());
    for is_iterated in [false, true] {
        let buffer = AppendBuffer::with_capacity(2);
        (0..3).for_each(|_| drop(buffer.push(Rc::clone(&value))));
        assert_eq!(Rc::strong_count(&value), 3);
        if is_iterated {
            drop(buffer.into_iter().next());
        } else {
            drop(buffer);
        }
        assert_eq!(Rc::strong_count(&value), 1);
    }
}
