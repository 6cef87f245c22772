//! The kernels of `tests/gpu/table.rs`. Each thread takes its share of the rows, and notes what each gave.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{ArgMax, Atomic, Max, Merge, Min, Ordering::Relaxed, Sum},
    collections::{AppendBuffer, Full, HashMap, Set, Table, table::Cache, table::Key},
    group::ThreadBlock,
    kernel, ptx,
    sync::GridBarrier,
};

const SKIPPED: u32 = 0;
const TAKEN: u32 = 1;
const NEW: u32 = 2;
const FULL: u32 = 3;

/// Every kind of field, with a product that takes a CAS loop.
#[derive(Debug, bytemuck::Zeroable)]
#[repr(C)]
pub struct Totals {
    sums: [Sum<u64>; 3],
    least: Min<i32>,
    greatest: Max<f64>,
    best: Atomic<ArgMax<u32>>,
    product_less_one: Atomic<u32>,
}

impl Merge for Totals {
    #[inline(always)]
    fn merge(&self, part: Self) {
        self.sums.merge(part.sums);
        self.least.merge(part.least);
        self.greatest.merge(part.greatest);
        self.best.merge(part.best);
        let factor = part.product_less_one.into_inner().wrapping_add(1);
        let times = |old: u32| old.wrapping_add(1).wrapping_mul(factor).wrapping_sub(1);
        self.product_less_one.update(Relaxed, Relaxed, times);
    }
}

/// Replaces each of this thread's numbers by what `step` makes of it. One in eight is skipped, so lanes diverge.
#[inline(always)]
fn each_row(numbers: &[Atomic<u32>], step: impl Fn(usize, u32) -> u32) {
    for row in ptx::grid_stride(numbers.len()) {
        let number = numbers[row].load(Relaxed);
        numbers[row]
            .store(if number.is_multiple_of(8) { SKIPPED } else { step(row, number) }, Relaxed);
    }
}

#[inline(always)]
fn merge_rows(
    keys: &[u64],
    numbers: &[Atomic<u32>],
    merge: impl Fn(u64, Totals) -> Result<(), Full<(u64, Totals)>>,
) {
    each_row(numbers, |row, number| {
        let part = Totals {
            sums: [1, number.into(), u64::from(number).wrapping_neg()].map(Sum::new),
            least: Min::new(number.cast_signed()),
            greatest: Max::new(number.cast_signed().into()),
            best: Atomic::new(ArgMax::new(number, row as u32)),
            product_less_one: Atomic::new(number & !1),
        };
        match merge(keys[row], part) {
            Ok(()) => TAKEN,
            Err(Full((key, back))) if key == keys[row] && back.sums[1].get() == number.into() => {
                FULL
            }
            Err(_) => u32::MAX,
        }
    });
}

/// Merges each row into its key's totals.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn merge(
    table: &Table<u64, Totals>,
    keys: &[u64],
    numbers: &[Atomic<u32>],
) {
    merge_rows(keys, numbers, |key, part| table.merge(key, part));
}

/// The same, behind a cache that is too small for most tests' keys.
#[kernel]
pub fn merge_cached(
    table: &Table<u64, Totals>,
    keys: &[u64],
    numbers: &[Atomic<u32>],
    #[shared(of = table)] cache: Cache<u64, Totals, 50>,
) {
    merge_rows(keys, numbers, |key, part| cache.merge(key, part));
}

/// The same, behind a cache in which a whole warp often finds all its keys.
#[kernel]
pub fn merge_roomy(
    table: &Table<u64, Totals>,
    keys: &[u64],
    numbers: &[Atomic<u32>],
    #[shared(of = table)] cache: Cache<u64, Totals, 512>,
) {
    merge_rows(keys, numbers, |key, part| cache.merge(key, part));
}

#[inline(always)]
fn insert_rows<K: Key>(set: &Set<K>, keys: &[K], numbers: &[Atomic<u32>]) {
    each_row(numbers, |row, _| match (set.insert(keys[row]), set.contains_key(&keys[row])) {
        (Ok(true), true) => NEW,
        (Ok(false), true) => TAKEN,
        (Err(_), false) => FULL,
        _ => u32::MAX,
    });
}

/// Inserts each row's key, and looks it up.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn insert_narrow(set: &Set<u32>, keys: &[u32], numbers: &[Atomic<u32>]) {
    insert_rows(set, keys, numbers);
}

/// The same, for keys of two words.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn insert_wide(
    set: &Set<[u64; 2]>,
    keys: &[[u64; 2]],
    numbers: &[Atomic<u32>],
) {
    insert_rows(set, keys, numbers);
}

/// Appends the sum of each entry's key and value.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn list_entries(table: &Table<u64, u64>, out: &AppendBuffer<u64>) {
    for (key, value) in table.grid_stride() {
        let _ = out.push(key + value);
    }
}

/// The second block inserts a key when the first has had time to see that it is absent. The first waits for it, for at
/// most a second, and says whether it came.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn wait_for_key(set: &Set<u32>, has_come: &Atomic<u32>) {
    let start = ptx::global_timer();
    let is_before = |nanoseconds| ptx::global_timer() < start + nanoseconds;
    if ptx::block_rank() == 1 {
        while is_before(1_000_000) {}
        let _ = set.insert(7);
    }
    while ptx::block_rank() == 0 && is_before(1_000_000_000) {
        if set.contains_key(&7) {
            return has_come.store(1, Relaxed);
        }
    }
}

/// Appends the children of each node of a binary tree, up to `nodes`.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn expand(frontier: &[u64], nodes: u64, next: &AppendBuffer<u64>) {
    for index in ptx::grid_stride(frontier.len()) {
        for child in [2 * frontier[index], 2 * frontier[index] + 1] {
            if child <= nodes {
                let _ = next.push(child);
            }
        }
    }
}

/// Each thread appends those of its three numbers that are odd, with their complements. It returns at once if its first
/// is zero.
#[kernel]
pub fn keep_odd(
    block: &mut ThreadBlock,
    numbers: &[[u32; 3]],
    kept: &AppendBuffer<[u32; 2]>,
    refused: &AppendBuffer<[u32; 2]>,
) {
    let Some(own) = numbers.get(ptx::grid_thread_rank()).filter(|own| own[0] != 0) else { return };
    let odd = own.map(|number| (number % 2 == 1).then_some([number, !number]));
    if let Err(Full(left)) = kept.push_all(block, odd) {
        assert!(left.iter().any(Option::is_some));
        left.into_iter().flatten().for_each(|value| assert!(refused.push(value).is_ok()));
    }
}

/// Appends each thread's rank, and after a barrier has each thread add up all of them.
///
/// # Safety
///
/// The grid is resident.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_phases(
    ranks: &AppendBuffer<u64>,
    barrier: &GridBarrier,
    total: &Sum<u64>,
) {
    let _ = ranks.push(ptx::grid_thread_rank() as u64);
    // SAFETY: every thread waits twice, and the barriers divide the pushes, the reads and the reset.
    unsafe {
        barrier.wait();
        total.merge(Sum::new(ranks.as_slice().iter().sum()));
        barrier.wait();
        ranks.reset();
    }
}

/// One row in sixteen changes or removes its key's pair, and the others read it.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn read_mostly(
    map: &HashMap<u64, [u64; 2]>,
    keys: &[u64],
    numbers: &[Atomic<u32>],
) {
    each_row(numbers, |row, number| {
        let (key, number) = (keys[row], u64::from(number));
        let seen = match number % 32 {
            1 => map.insert(key, [number, key ^ number]).unwrap_or(None),
            2 => map.remove(&key),
            _ => map.get(&key),
        };
        seen.map_or(NEW, |[first, second]| if first ^ second == key { TAKEN } else { u32::MAX })
    });
}
