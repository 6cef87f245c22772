//! `JOB/KEYS`: 2^24 rows are summed up by their keys, or look their keys up.

use std::rc::Rc;

use anyhow::ensure;
use rayon::prelude::*;
use warplock_device::{
    atomic::Sum,
    collections::{HashMap, Table},
};
use warplock_gpu::{Buffer, Launch, OnGpu};

use super::rows::{self, Keys, ROWS, TENTH};
use crate::bench::workload::{Code, Entry, Kept, Rig, Sample, Workload, code};

const OURS: Code = code!("table.rs");
const PEERS: Code = code!("table.cu");
const PEER: &str = "open addressing";

/// The block of a launch with a thread for each row or slot.
const BLOCK: u32 = 256;

/// The block of a kernel with a cache.
const CACHED_BLOCK: u32 = 1024;

type Tallies = Table<u32, [Sum<u64>; 2]>;

pub(super) fn workloads() -> Vec<Workload> {
    let sizes = Keys::ALL.map(|keys| (keys, ROWS)).into_iter().chain([(Keys::Zipf, TENTH)]);
    (sizes.clone().map(|(keys, count)| tally(keys, count)))
        .chain(sizes.map(|(keys, count)| look_up(keys, count)))
        .chain([tally(Keys::Steep, ROWS / 8 * 3)])
        .chain([word_count(Keys::Zipf)])
        .chain([Keys::Few, Keys::Zipf].map(map_get))
        .collect()
}

/// The rows on the GPU, and what the CPU expects of them.
struct Data<Expected> {
    rows: Buffer<[u32; 2]>,
    expected: Expected,
}

fn tally(keys: Keys, count: u32) -> Workload {
    let data = Rc::new(Kept::new(move |rig| {
        let rows = keys.rows(count);
        let expected = rows::digest(&rows::totals(keys, &rows), false);
        Ok(Data { rows: rig.gpu.upload(rows)?, expected })
    }));
    let table = Rc::new(Kept::new(move |rig| our_table(rig, keys)));
    let ours = |kernel, cached_shape: Option<(u32, u32)>| {
        let (data, table) = (Rc::clone(&data), Rc::clone(&table));
        Entry::new(OURS, kernel, move |rig| {
            let (data, mut table) = (data.get(rig)?, table.get(rig)?);
            table.clear()?;
            let launch = cached_shape.map_or_else(
                || each_row(rig, count),
                |(per_sm, block)| rig.launch(per_sm * rig.gpu.multiprocessors(), block),
            );
            // SAFETY: both kernels take the rows and the table.
            let elapsed = unsafe { launch.slice(&data.rows).buffer(&*table).run() }?;
            check_ours(rig, "tally_digest", &table, data.expected)?;
            Ok(Sample::new(elapsed, count.into()))
        })
    };
    // With a table far larger than L2, a full GPU evicts a slot between its key and its additions. So both sides
    // run fewer threads, the peer by asking for shared memory that it does not use.
    let (shape, ballast) =
        if keys == Keys::Large { ((1, 704), 48_000) } else { ((2, CACHED_BLOCK), 0) };
    let (cached, by_warp) = (ours("tally", Some(shape)), ours("tally_by_warp", None));
    let rows = Rc::clone(&data);
    let in_shared = Entry::new(PEERS, "tally_in_shared", move |rig| {
        let (data, slots) = (rows.get(rig)?, peer_slots::<4>(rig, keys)?);
        let launch = rig.launch(2 * rig.gpu.multiprocessors(), CACHED_BLOCK).buffer(&data.rows);
        // SAFETY: these are its parameters.
        let elapsed = unsafe { launch.buffer(&slots).value(mask(&slots)).value(count).run() }?;
        check_peer(rig, "tally_digest", &slots, data.expected)?;
        Ok(Sample::new(elapsed, count.into()))
    });
    let peer = Entry::new(PEERS, "tally", move |rig| {
        let (data, slots) = (data.get(rig)?, peer_slots::<4>(rig, keys)?);
        let launch = each_row(rig, count).shared_memory(ballast).buffer(&data.rows).buffer(&slots);
        // SAFETY: these are its parameters, and there is a thread for each row.
        let elapsed = unsafe { launch.value(mask(&slots)).run() }?;
        check_peer(rig, "tally_digest", &slots, data.expected)?;
        Ok(Sample::new(elapsed, count.into()))
    });
    let workload = Workload::new(rows::name("tally", keys.name(), count), cached);
    workload
        .peer(PEER, peer)
        .peer("shared memory first", in_shared)
        .peer("ours, with no Cache", by_warp)
}

/// The rows, and the count of each one's key.
fn counted(keys: Keys) -> Rc<Kept<Data<Vec<u32>>>> {
    Rc::new(Kept::new(move |rig| {
        let rows = keys.rows(ROWS);
        let totals = rows::totals(keys, &rows);
        let expected = rows.par_iter().map(|&[key, _]| totals[key as usize].count).collect();
        Ok(Data { rows: rig.gpu.upload(rows)?, expected })
    }))
}

fn look_up(keys: Keys, count: u32) -> Workload {
    let data = counted(keys);
    let ours = {
        let (data, rows) = (Rc::clone(&data), Rc::clone(&data));
        let table = Kept::new(move |rig| filled_table(rig, keys, &rows.get(rig)?.rows));
        Entry::new(OURS, "look_up", move |rig| {
            let (table, data) = (table.get(rig)?, data.get(rig)?);
            find_counts(rig, &data, count, |launch| launch.buffer(&data.rows).buffer(&*table))
        })
    };
    let name = rows::name("look-up", keys.name(), count);
    Workload::new(name, ours).peer(PEER, peer_look_up(keys, count, data))
}

fn peer_look_up(keys: Keys, count: u32, data: Rc<Kept<Data<Vec<u32>>>>) -> Entry {
    let rows = Rc::clone(&data);
    let slots = Kept::new(move |rig| {
        let (data, slots) = (rows.get(rig)?, peer_slots::<4>(rig, keys)?);
        let tally = rig.module.kernel("tally")?;
        let launch = tally.launch(ROWS / BLOCK, BLOCK).buffer(&data.rows).buffer(&slots);
        // SAFETY: these are its parameters, and there is a thread for each row.
        unsafe { launch.value(mask(&slots)).run() }?;
        Ok(slots)
    });
    Entry::new(PEERS, "look_up", move |rig| {
        let (slots, data) = (slots.get(rig)?, data.get(rig)?);
        find_counts(rig, &data, count, |launch| {
            launch.buffer(&data.rows).buffer(&*slots).value(mask(&slots))
        })
    })
}

fn map_get(keys: Keys) -> Workload {
    let data = counted(keys);
    let rows = Rc::clone(&data);
    let map = Kept::new(move |rig| {
        let table = filled_table(rig, keys, &rows.get(rig)?.rows)?;
        let map =
            rig.gpu.upload_collection(HashMap::<u32, [u64; 2]>::with_capacity(keys.count()))?;
        // SAFETY: these are its parameters.
        unsafe {
            rig.module.kernel("map_fill")?.launch(BLOCK, BLOCK).buffer(&table).buffer(&map).run()
        }?;
        Ok(map)
    });
    let peer = peer_look_up(keys, ROWS, Rc::clone(&data));
    let ours = Entry::new(OURS, "map_get", move |rig| {
        let (map, data) = (map.get(rig)?, data.get(rig)?);
        find_counts(rig, &data, ROWS, |launch| launch.buffer(&data.rows).buffer(&*map))
    });
    Workload::new(format!("map/get/{}", keys.name()), ours).peer(PEER, peer)
}

fn word_count(keys: Keys) -> Workload {
    let data = Rc::new(Kept::new(move |rig| {
        let rows = keys.rows(ROWS);
        // Neither half is zero, which the peer reserves.
        let word = |&[key, _]: &[u32; 2]| [rows::hash(key) | 1, !key, rows::hash(!key) | 1, key];
        let words = rig.gpu.upload(rows.par_iter().map(word).collect::<Vec<_>>())?;
        let numbers =
            rig.gpu.upload(rows.par_iter().map(|&[_, number]| number).collect::<Vec<_>>())?;
        Ok((words, numbers, rows::digest(&rows::totals(keys, &rows), true)))
    }));
    let theirs = Rc::clone(&data);
    let ours = Entry::new(OURS, "word_count", move |rig| {
        let (words, numbers, expected) = &*data.get(rig)?;
        let table =
            rig.gpu.upload_collection(Table::<[u32; 4], [u64; 3]>::with_capacity(keys.count()))?;
        // SAFETY: these are its parameters, and the table's key and value have the layouts of its own.
        let elapsed = unsafe {
            rig.launch(rig.gpu.multiprocessors(), CACHED_BLOCK)
                .slice(words)
                .slice(numbers)
                .buffer(&table)
                .run()
        }?;
        check_ours(rig, "word_digest", &table, *expected)?;
        Ok(Sample::new(elapsed, ROWS.into()))
    });
    let peer = Entry::new(PEERS, "word_count", move |rig| {
        let (words, numbers, expected) = &*theirs.get(rig)?;
        let slots = peer_slots::<8>(rig, keys)?;
        let launch =
            each_row(rig, ROWS).buffer(words).buffer(numbers).buffer(&slots).value(mask(&slots));
        // SAFETY: these are its parameters, and there is a thread for each row.
        let elapsed = unsafe { launch.run() }?;
        check_peer(rig, "word_digest", &slots, *expected)?;
        Ok(Sample::new(elapsed, ROWS.into()))
    });
    Workload::new(format!("word-count/{}", keys.name()), ours).peer(PEER, peer)
}

fn each_row(rig: &Rig, count: u32) -> Launch<'_> {
    rig.launch(count / BLOCK, BLOCK)
}

fn our_table(rig: &Rig, keys: Keys) -> anyhow::Result<OnGpu<Tallies>> {
    Ok(rig.gpu.upload_collection(Table::with_capacity(keys.count()))?)
}

fn filled_table(rig: &Rig, keys: Keys, rows: &Buffer<[u32; 2]>) -> anyhow::Result<OnGpu<Tallies>> {
    let (table, tally) = (our_table(rig, keys)?, rig.module.kernel("tally_by_warp")?);
    // SAFETY: these are its parameters.
    unsafe { tally.launch(ROWS / BLOCK, BLOCK).slice(rows).buffer(&table).run() }?;
    Ok(table)
}

/// Two empty slots of `WORDS` for each key.
fn peer_slots<const WORDS: usize>(rig: &Rig, keys: Keys) -> anyhow::Result<Buffer<[u64; WORDS]>>
where
    [u64; WORDS]: bytemuck::Zeroable,
{
    Ok(rig.gpu.zeroed(2 * keys.count() as usize)?)
}

fn mask<T>(slots: &Buffer<T>) -> u32 {
    slots.len() as u32 - 1
}

/// Runs a look-up of the first `rows`, to which `arguments` gives all parameters but the counts.
fn find_counts<'a>(
    rig: &'a Rig,
    data: &Data<Vec<u32>>,
    rows: u32,
    arguments: impl FnOnce(Launch<'a>) -> Launch<'a>,
) -> anyhow::Result<Sample> {
    let counts = rig.gpu.zeroed::<u32>(ROWS as usize)?;
    // SAFETY: the caller knows the parameters, and there is a row and a count for each thread.
    let elapsed = unsafe { arguments(each_row(rig, rows)).buffer(&counts).run() }?;
    ensure!(
        counts.into_vec()?[..rows as usize] == data.expected[..rows as usize],
        "the counts differ from the CPU's"
    );
    Ok(Sample::new(elapsed, rows.into()))
}

fn check_ours<C>(
    rig: &Rig,
    kernel: &str,
    table: &OnGpu<C>,
    expected: [u64; 2],
) -> anyhow::Result<()> {
    let digest = rig.gpu.upload_collection(Tallies::with_capacity(1))?;
    // SAFETY: it takes the table and its digest.
    unsafe { rig.module.kernel(kernel)?.launch(1024, BLOCK).buffer(table).buffer(&digest).run() }?;
    check(digest.download()?.get(&0).map_or([0; 2], |sums| sums.each_ref().map(Sum::get)), expected)
}

fn check_peer<T>(
    rig: &Rig,
    kernel: &str,
    slots: &Buffer<T>,
    expected: [u64; 2],
) -> anyhow::Result<()> {
    let (digest, kernel) = (rig.gpu.zeroed::<[u64; 2]>(1)?, rig.module.kernel(kernel)?);
    // SAFETY: it takes the slots and their digest, and there is a thread for each slot.
    unsafe {
        kernel.launch(slots.len() as u32 / BLOCK, BLOCK).buffer(slots).buffer(&digest).run()
    }?;
    check(digest.into_vec()?[0], expected)
}

fn check([entries, checksum]: [u64; 2], expected: [u64; 2]) -> anyhow::Result<()> {
    ensure!(entries == expected[0], "the table has {entries} keys, and not {}", expected[0]);
    ensure!(checksum == expected[1], "the totals differ from the CPU's");
    Ok(())
}
