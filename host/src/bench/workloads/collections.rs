//! `COLLECTION/WORK/GRIDxBLOCK/ROUNDS`: all threads use one collection.

use std::iter;

use anyhow::ensure;
use warplock_device::collections::{Collection, HashMap, List, Pool, Queue, Stack};
use warplock_gpu::{Buffer, Launch};

use crate::bench::workload::{Code, Entry, Rig, Sample, Workload, code};

const OURS: Code = code!("collections.rs");
const PEERS: Code = code!("collections.cu");

/// The number of keys that the kernels count in a map.
const KEYS: u32 = 1 << 18;

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Append,
    Uniform,
    Skewed,
    Steep,
    Churn,
    TryQueue,
    TightQueue,
    BlockingQueue,
    PushPop,
    AllocFree,
    HoldThree,
}

impl Work {
    /// The workloads' family, the kernel on both sides, and what the peer is built on.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        let (semaphore, atomic_ref) = ("cuda::binary_semaphore", "cuda::atomic_ref");
        match self {
            Self::Append => ("list/append", "list_append", semaphore),
            Self::Uniform => ("map/uniform", "map_uniform", semaphore),
            Self::Skewed => ("map/skewed", "map_skewed", semaphore),
            Self::Steep => ("map/steep", "map_steep", semaphore),
            Self::Churn => ("map/insert-remove", "map_churn", semaphore),
            Self::TryQueue => ("queue/try", "queue_try", atomic_ref),
            Self::TightQueue => ("queue/try/tight", "queue_tight", atomic_ref),
            Self::BlockingQueue => ("queue/blocking", "queue_blocking", atomic_ref),
            Self::PushPop => ("stack/push-pop", "stack_push_pop", atomic_ref),
            Self::AllocFree => ("pool/alloc-free", "pool_alloc_free", atomic_ref),
            Self::HoldThree => ("pool/hold-three", "pool_hold_three", atomic_ref),
        }
    }

    /// The name and the kernel of the peer that an expert would write, which is quick enough to do all the rounds.
    fn expert(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::Append => ("a lock for each warp", "list_append_by_warp"),
            Self::Uniform => ("a lane for each key", "map_uniform_by_warp"),
            Self::Skewed => ("a lane for each key", "map_skewed_by_warp"),
            Self::Steep => ("a lane for each key", "map_steep_by_warp"),
            Self::Churn => ("nodes from a bitmap", "map_churn_by_warp"),
            Self::TryQueue => ("the Broker queue", "queue_broker"),
            Self::TightQueue => ("the Broker queue", "queue_tight_broker"),
            Self::BlockingQueue => return None,
            Self::PushPop => ("an array, a lock a warp", "stack_in_array"),
            Self::AllocFree => ("a bitmap, a word a warp", "pool_in_bitmap"),
            Self::HoldThree => ("a bitmap, a word a warp", "pool_hold_three_in_bitmap"),
        })
    }

    /// Whether every value that goes in comes out again.
    fn takes_out(self) -> bool {
        !matches!(self, Self::Append | Self::Uniform | Self::Skewed | Self::Steep)
    }
}

#[derive(Clone, Copy)]
struct Job {
    work: Work,
    grid: u32,
    block: u32,
    rounds: u32,
}

pub(super) fn workloads() -> Vec<Workload> {
    use Work::*;
    // The last column is the peer's rounds, which are fewer where a launch of it would take seconds.
    let jobs = [
        (Append, 1, 32, 256, 256),
        (Append, 132, 256, 1, 1),
        (Append, 132, 256, 10, 1),
        (Uniform, 132, 256, 32, 32),
        (Uniform, 132, 256, 320, 320),
        (Skewed, 132, 256, 40, 40),
        (Churn, 132, 256, 20, 2),
        (TryQueue, 1, 32, 256, 256),
        (TryQueue, 132, 256, 1, 1),
        (TryQueue, 132, 256, 10, 1),
        (TightQueue, 132, 256, 10, 1),
        (BlockingQueue, 132, 256, 64, 64),
        (BlockingQueue, 132, 256, 640, 640),
        (PushPop, 1, 32, 128, 128),
        (PushPop, 132, 256, 1, 1),
        (PushPop, 132, 256, 3, 1),
        (PushPop, 132, 256, 30, 1),
        (AllocFree, 132, 256, 20, 2),
        (AllocFree, 132, 256, 200, 2),
        (HoldThree, 132, 256, 100, 1),
        // Nothing was tuned on these.
        (Append, 401, 160, 2, 1),
        (Uniform, 401, 160, 12, 12),
        (Steep, 401, 64, 10, 2),
        (Churn, 401, 96, 100, 1),
        (TryQueue, 401, 96, 100, 1),
        (TightQueue, 401, 64, 6, 1),
        (PushPop, 401, 64, 100, 1),
        (AllocFree, 401, 512, 100, 1),
    ];
    let workload = |(work, grid, block, rounds, peer_rounds)| {
        let ours = Job { work, grid, block, rounds };
        let theirs = Job { rounds: peer_rounds, ..ours };
        let peer = |kernel, job: Job| Entry::new(PEERS, kernel, move |rig| job.peer_trial(rig));
        let (family, kernel, peer_name) = work.names();
        let name = format!("{family}/{grid}x{block}/{rounds}");
        let mut workload =
            Workload::new(name, Entry::new(OURS, kernel, move |rig| ours.trial(rig)))
                .peer(peer_name, peer(kernel, theirs));
        // The heap has no room for the larger grid.
        if work == AllocFree && grid == 132 {
            workload = workload.peer("malloc", peer("malloc_free", theirs));
        }
        if let Some((name, kernel)) = work.expert() {
            workload = workload.peer(name, peer(kernel, ours));
        }
        workload
    };
    jobs.map(workload).into()
}

impl Job {
    /// How many rounds all threads do.
    fn count(self) -> u32 {
        self.grid * self.block * self.rounds
    }

    fn capacity(self) -> u32 {
        match self.work {
            Work::Append => self.count(),
            Work::Uniform | Work::Skewed | Work::Steep => KEYS,
            Work::HoldThree => 4 * self.grid * self.block,
            Work::TightQueue => 1024,
            _ => self.grid * self.block,
        }
    }

    fn trial(self, rig: &Rig) -> anyhow::Result<Sample> {
        let capacity = self.capacity();
        Ok(match self.work {
            Work::Append => {
                let (sample, list) = self.run_on(rig, List::with_capacity(capacity))?;
                self.check_list(list.into_iter())?;
                sample
            }
            Work::Uniform | Work::Skewed | Work::Steep | Work::Churn => {
                let map = HashMap::<u32, [u64; 2]>::with_capacity(capacity);
                let (sample, map) = self.run_on(rig, map)?;
                self.check_counts(map.into_iter().map(|(_, value)| value))?;
                sample
            }
            Work::TryQueue | Work::TightQueue | Work::BlockingQueue => {
                self.run_on(rig, Queue::<u32>::with_capacity(capacity))?.0
            }
            Work::PushPop => self.run_on(rig, Stack::<u32>::with_capacity(capacity))?.0,
            Work::AllocFree | Work::HoldThree => {
                self.run_on(rig, Pool::<u32>::with_capacity(capacity))?.0
            }
        })
    }

    fn run_on<C: Collection>(self, rig: &Rig, collection: C) -> anyhow::Result<(Sample, C)> {
        let collection = rig.gpu.upload_collection(collection)?;
        let sample = self.run(rig, rig.launch(self.grid, self.block).buffer(&collection))?;
        Ok((sample, collection.download()?))
    }

    /// The sizes are those of `Header`, the buckets and the larger `Node` in `collections.cu`.
    fn peer_trial(self, rig: &Rig) -> anyhow::Result<Sample> {
        let (gpu, capacity) = (&rig.gpu, self.capacity());
        let header = gpu.zeroed::<u32>(192)?;
        let buckets = gpu.zeroed::<u64>(capacity as usize)?;
        let fair_buckets = gpu.zeroed::<[u64; 2]>(capacity as usize)?;
        let taken = gpu.zeroed::<u32>(capacity as usize / 32)?;
        let nodes = gpu.zeroed::<[u64; 4]>(capacity as usize)?;
        let init = rig.module.kernel("init")?;
        // SAFETY: these are its parameters, and there is a block for each bucket.
        unsafe { init.launch(capacity, 1).buffer(&header).buffer(&buckets).run() }?;

        let handle = [
            header.address(),
            buckets.address(),
            fair_buckets.address(),
            taken.address(),
            nodes.address(),
            capacity.into(),
        ];
        let sample = self.run(rig, rig.launch(self.grid, self.block).value(handle))?;
        match self.work {
            Work::Append => self.check_list(peer_list(header.to_vec()?[0], &nodes)?)?,
            Work::Uniform | Work::Skewed | Work::Steep => {
                self.check_counts(nodes.into_vec()?.iter().map(|node| [node[2], node[3]]))?;
            }
            _ => {}
        }
        Ok(sample)
    }

    /// Runs a launch that has been given its collection.
    fn run(self, rig: &Rig, launch: Launch<'_>) -> anyhow::Result<Sample> {
        let total = rig.gpu.zeroed::<u64>(1)?;
        // SAFETY: every kernel takes its collection, its rounds and the total.
        let elapsed = unsafe { launch.value(self.rounds).buffer(&total).run() }?;
        let count = u64::from(self.count());
        let operations = match self.work {
            Work::HoldThree => 6 * count,
            // In a tight queue's round, a thread only pushes or only pops.
            work if work.takes_out() && work != Work::TightQueue => 2 * count,
            _ => count,
        };
        let expected = if self.work.takes_out() { count * (count - 1) / 2 } else { 0 };
        let total = total.to_vec()?[0];
        ensure!(total == expected, "the total is {total}, and not {expected}");
        Ok(Sample::new(elapsed, operations))
    }

    fn check_list(self, values: impl Iterator<Item = u32>) -> anyhow::Result<()> {
        let mut times = vec![0_u32; self.count() as usize];
        for value in values.take(times.len() + 1) {
            ensure!(value < self.count(), "the list holds {value}, which no thread appended");
            times[value as usize] += 1;
        }
        ensure!(times.iter().all(|&times| times == 1), "the list lost or repeated a value");
        Ok(())
    }

    /// Each update adds one to the first word, and then that to the second.
    fn check_counts(self, values: impl Iterator<Item = [u64; 2]>) -> anyhow::Result<()> {
        let mut counted = 0;
        for [first, second] in values {
            ensure!(2 * second == first * (first + 1), "an update of the map was torn");
            counted += first;
        }
        let expected = if self.work.takes_out() { 0 } else { self.count().into() };
        ensure!(counted == expected, "the map counted {counted} of {expected}");
        Ok(())
    }
}

/// The values of the peer's list, whose nodes are a link and a value.
fn peer_list(mut link: u32, nodes: &Buffer<[u64; 4]>) -> anyhow::Result<impl Iterator<Item = u32>> {
    let nodes = nodes.read_as::<[u32; 2]>()?;
    Ok(iter::from_fn(move || {
        let [next, value] = *nodes.get(link.checked_sub(1)? as usize)?;
        link = next;
        Some(value)
    }))
}
