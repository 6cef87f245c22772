//! Our side of the workloads on tables. `table.cu` has the peers.

#![no_std]
#![feature(abi_ptx)]
#![expect(clippy::missing_panics_doc, reason = "a trap is how a kernel here fails its check")]

use warplock_device::{
    atomic::{ArgMax, Atomic, Block, Merge, Ordering::Relaxed, Sum},
    collections::{HashMap, Table, table::Cache},
    kernel, ptx,
};

/// A look-up takes arrays, which need no bounds check, as the peer has none.
const ROWS: usize = 1 << 24;

type Counts = [Atomic<u32, Block>; ROWS];

/// A key and a number.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub struct Row(u32, u32);

/// A word of text.
#[derive(Clone, Copy, Debug, bytemuck::NoUninit)]
#[repr(C, align(16))]
pub struct Word([u32; 4]);

/// A count and a sum.
type Totals = [Sum<u64>; 2];

/// A count, a sum, and the row with the greatest number.
#[derive(Debug, bytemuck::Zeroable)]
#[repr(C)]
pub struct Statistics(Totals, Atomic<ArgMax<u32>>);

impl Merge for Statistics {
    #[inline(always)]
    fn merge(&self, part: Self) {
        self.0.merge(part.0);
        self.1.merge(part.1);
    }

    #[inline(always)]
    fn merged(self, part: Self) -> Self {
        Self(self.0.merged(part.0), self.1.merged(part.1))
    }
}

fn totals_of(number: u32) -> Totals {
    [Sum::new(1), Sum::new(number.into())]
}

/// The index of a launch with a thread for each row.
fn own_row() -> usize {
    (ptx::block_idx().x * ptx::block_dim().x + ptx::thread_idx().x) as usize % ROWS
}

/// Counts the rows of each key, and sums their numbers.
#[kernel(max_threads = 1024, blocks_per_sm = 2)]
pub fn tally(
    rows: &[Row],
    table: &Table<u32, Totals>,
    #[shared(of = table)] cache: Cache<u32, Totals, 2048>,
) {
    for index in ptx::grid_stride(rows.len()) {
        let Row(key, number) = rows[index];
        assert!(cache.merge(key, totals_of(number)).is_ok());
    }
}

/// As `tally`, with a thread for each row and no cache.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn tally_by_warp(rows: &[Row], table: &Table<u32, Totals>) {
    let Row(key, number) = rows[own_row()];
    assert!(table.merge(key, totals_of(number)).is_ok());
}

/// Finds the count of each row's key.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn look_up(
    rows: &[Row; ROWS],
    table: &Table<u32, Totals>,
    counts: &Counts,
) {
    let count = table.get(&rows[own_row()].0).map_or(0, |[count, _]| count.get());
    counts[own_row()].store(count as u32, Relaxed);
}

/// As `tally` for wide keys, and finds each one's greatest number.
#[kernel]
pub fn word_count(
    words: &[Word],
    numbers: &[u32],
    table: &Table<Word, Statistics>,
    #[shared(of = table)] cache: Cache<Word, Statistics, 1024>,
) {
    for index in ptx::grid_stride(words.len()) {
        let number = numbers[index];
        let part = Statistics(totals_of(number), Atomic::new(ArgMax::new(number, index as u32)));
        assert!(cache.merge(words[index], part).is_ok());
    }
}

/// Adds one entry to the digest that the host compares with its own.
fn digest_entry(digest: &Table<u32, Totals>, key: u32, [count, sum]: &Totals, best_row: u32) {
    let weight = u64::from(key.wrapping_mul(0x9e37_79b1) | 1);
    let mixed = count.get() << 32 ^ sum.get() ^ u64::from(best_row) << 8;
    assert!(digest.merge(0, [Sum::new(1), Sum::new(weight.wrapping_mul(mixed))]).is_ok());
}

/// Sums up what `tally` made.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn tally_digest(table: &Table<u32, Totals>, digest: &Table<u32, Totals>) {
    for (key, totals) in table.grid_stride() {
        digest_entry(digest, key, totals, 0);
    }
}

/// Sums up what `word_count` made.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn word_digest(
    table: &Table<Word, Statistics>,
    digest: &Table<u32, Totals>,
) {
    for (Word([.., key]), Statistics(totals, best)) in table.grid_stride() {
        digest_entry(digest, key, totals, best.load(Relaxed).get().map_or(0, |(_, row)| row));
    }
}

/// As `look_up`, in the map with locks.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn map_get(
    rows: &[Row; ROWS],
    map: &HashMap<u32, [u64; 2]>,
    counts: &Counts,
) {
    let count = map.get(&rows[own_row()].0).map_or(0, |[count, _]| count);
    counts[own_row()].store(count as u32, Relaxed);
}

/// Copies what `tally` made to the map.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn map_fill(table: &Table<u32, Totals>, map: &HashMap<u32, [u64; 2]>) {
    for (key, totals) in table.grid_stride() {
        assert!(map.insert(key, totals.each_ref().map(Sum::get)).is_ok());
    }
}
