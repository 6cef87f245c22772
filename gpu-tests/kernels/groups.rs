//! Groups, and the rest of what `#[kernel]` gives on every target. The host's tests run this file on the test bed too.

#![cfg_attr(target_arch = "nvptx64", no_std)]

use warplock_device::{
    atomic::{Atomic, Block, Ordering::Relaxed},
    group::Group,
    group::ThreadBlock,
    kernel,
    memory::Output,
    ptx,
    sync::Mutex,
};

/// Composes two maps `x ↦ ax + b` on 16 bits, which is associative and does not commute.
pub fn compose(first: u32, second: u32) -> u32 {
    let (a, b, c, d) = (first >> 16 | 1, first & 0xffff, second >> 16 | 1, second & 0xffff);
    (a * c) << 16 | (b * c + d) & 0xffff
}

fn each_collective(group: &mut Group, value: u32) -> [u32; 16] {
    let (before, total) = group.exclusive_scan(value, 7 << 16, compose);
    let bytes = group.reduce([value as u8; 3], |[a, b, _], [c, _, d]| [a ^ c, b, d]);
    let of_group = [
        group.reduce(value, compose),
        group.inclusive_scan(value, compose),
        before,
        total,
        group.sum(value),
        (group.sum(u64::from(value) << 8) >> 32) as u32,
        group.sum(f32::from(value as u8)) as u32,
        u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]),
        group.broadcast(value, group.size() - 1),
        group.count(value.is_multiple_of(3)),
    ];
    let mut warp = group.warp();
    let (before, total) = warp.exclusive_scan(value, 7 << 16, compose);
    let of_warp = [
        warp.reduce(value, compose),
        before,
        total,
        warp.broadcast(value, (warp.rank() + 1) % warp.size()),
        warp.ballot(value.is_multiple_of(3)),
        u32::from(warp.any(value.is_multiple_of(32))) + 2 * u32::from(warp.all(value % 32 != 1)),
    ];
    core::array::from_fn(|index| if index < 10 { of_group[index] } else { of_warp[index - 10] })
}

/// A block of any shape. Each round uses the scratch memory again.
#[kernel]
pub fn whole(block: &mut ThreadBlock, mut records: Output<[u32; 16]>, values: &[u32]) {
    for round in (0..ptx::opaque(3)).rev() {
        let record = each_collective(block, values[ptx::grid_thread_rank()] ^ round);
        *records.first_mut().unwrap() = record;
    }
}

/// The groups are the first warp, the next two, and the rest.
#[kernel]
pub fn parts(block: &mut ThreadBlock<136>, mut records: Output<[u32; 16]>, values: &[u32]) {
    let value = values[ptx::grid_thread_rank()];
    let record = core::cell::Cell::new([block.sum(value); 16]);
    let work = |group: &mut Group| record.set(each_collective(group, value));
    block.split(32, work, |rest| rest.split(64, work, work));
    *records.first_mut().unwrap() = record.get();
}

/// Whether the thread with this value returns before the collectives of `survivors`.
pub fn returns_early(value: u32) -> bool {
    value >> 31 == 1
}

/// The collectives of the threads that pass a test, after all have left their values in the scratch memory.
#[kernel]
pub fn survivors(block: &mut ThreadBlock<128>, mut records: Output<[u32; 16]>, values: &[u32]) {
    let value = values[ptx::grid_thread_rank()];
    let mut dirt = 0;
    for _ in 0..ptx::opaque(2_u32) {
        dirt |= block.sum(value) | block.sum(value as f32).to_bits();
        dirt |= block.raking::<128>().inclusive_scan(value, compose);
    }
    records.first_mut().unwrap()[15] = dirt | 1;
    if returns_early(value) {
        return;
    }
    let (before, total) = block.exclusive_scan(value, 7 << 16, compose);
    let (before_in_warp, warp_total) = block.warp().exclusive_scan(value, 7 << 16, compose);
    let record = [
        block.reduce(value, compose),
        block.inclusive_scan(value, compose),
        before,
        total,
        block.sum(value),
        block.sum(f32::from(value as u8)) as u32,
        block.warp().reduce(value, compose),
        before_in_warp,
        warp_total,
        block.raking::<128>().inclusive_scan(value, compose),
        block.raking::<128>().exclusive_scan(value, 7 << 16, compose).0,
        block.raking::<128>().sum(value).unwrap_or(0),
    ];
    records.first_mut().unwrap()[..12].copy_from_slice(&record);
}

macro_rules! rakes {
    ($($name:ident: $threads:literal),*) => {$(
        /// Each round uses the scratch memory again. The first three values have three sizes of gap in it. The block's
        /// own methods follow, which rake in some sizes.
        #[kernel]
        pub fn $name(
            block: &mut ThreadBlock<$threads>,
            mut records: Output<[u32; 16]>,
            values: &[u32],
        ) {
            for round in (0..ptx::opaque(3)).rev() {
                let (value, mut raking) = (values[ptx::grid_thread_rank()] ^ round, block.raking::<$threads>());
                let (before, total) = raking.exclusive_scan(value, 7 << 16, compose);
                let record = [
                    raking.inclusive_scan(value, compose),
                    (raking.inclusive_scan(u64::from(value), |a, b| a + b) >> 16) as u32,
                    raking.inclusive_scan([value; 3], |[a, b, _], [c, _, d]| [a ^ c, b, d])[0],
                    before,
                    total,
                    raking.reduce(value, compose).unwrap_or(0),
                    raking.sum(value).unwrap_or(0),
                    raking.sum(f32::from(value as u8)).unwrap_or(0.0) as u32,
                ];
                records.first_mut().unwrap()[..8].copy_from_slice(&record);
                let (before, total) = block.exclusive_scan(value, 7 << 16, compose);
                let record = [
                    block.reduce(value, compose),
                    block.inclusive_scan(value, compose),
                    before,
                    total,
                    block.sum(value),
                    (block.sum(u64::from(value) << 8) >> 32) as u32,
                    block.sum(f32::from(value as u8)) as u32,
                ];
                records.first_mut().unwrap()[8..15].copy_from_slice(&record);
            }
        }
    )*};
}

rakes!(rake_32: 32, rake_96: 96, rake_256: 256, rake_512: 512);

macro_rules! delegations {
    ($($name:ident: $Block:ty),*) => {$(
        /// In two rounds, each thread that has not returned composes its value onto a state, and records its turn
        /// and the new state. A small argument goes to one mutex, and a large one to a mutex that is large too.
        #[kernel]
        pub fn $name(
            block: &mut $Block,
            mut records: Output<[u32; 16]>,
            values: &[u32],
            small: &Mutex<[u32; 2]>,
            large: &Mutex<[u32; 9]>,
        ) {
            let value = values[ptx::grid_thread_rank()];
            if returns_early(value) {
                return;
            }
            for round in 0..ptx::opaque(2_u32) as usize {
                let [count, state] = small.delegate(block, value, |[count, state], value| {
                    (*count, *state) = (*count + 1, compose(*state, value));
                    [*count, *state]
                });
                let in_large = large.delegate(block, [0, value, 0], |[count, .., state], [_, value, _]| {
                    (*count, *state) = (*count + 1, compose(*state, value));
                    [*count, *state, 0]
                });
                let record = [count, state, in_large[0], in_large[1]];
                records.first_mut().unwrap()[4 * round..][..4].copy_from_slice(&record);
            }
        }
    )*};
}

delegations!(delegate_any: ThreadBlock, delegate_48: ThreadBlock<48>);

/// Each block reverses its share through dynamic shared memory.
#[kernel(max_threads = 64, blocks_per_sm = 2)]
pub fn reverse(
    block: &mut ThreadBlock,
    mut records: Output<[u32; 16]>,
    values: &[u32],
    #[shared] slots: &[Atomic<u32, Block>],
) {
    let rank = block.rank() as usize;
    let was = slots[rank].swap(values[ptx::grid_thread_rank()], Relaxed);
    block.sync();
    let mirrored = slots[block.size() as usize - 1 - rank].load(Relaxed);
    records.first_mut().unwrap()[..3].copy_from_slice(&[mirrored, was, slots.len() as u32]);
}

macro_rules! two_variables {
    () => {
        [ptx::shared!(u32), ptx::shared!(u32)]
    };
}

fn variable_of<T>() -> *mut u32 {
    ptx::shared!(T).cast()
}

/// Numbers the shared variables in turn, of which only the last two are the same. It takes one thread.
#[kernel]
pub fn variables(mut records: Output<[u32; 16]>, _values: &[u32]) {
    let [first, second] = two_variables!();
    let all = [first, second, variable_of::<f32>(), variable_of::<u32>(), variable_of::<u32>()];
    for (number, variable) in (1..).zip(all) {
        // SAFETY: it is a word, and there is one thread.
        unsafe { variable.write_volatile(number) };
    }
    // SAFETY: likewise, and it has been written.
    let read = all.map(|variable| unsafe { variable.read_volatile() });
    records.first_mut().unwrap()[..5].copy_from_slice(&read);
}
