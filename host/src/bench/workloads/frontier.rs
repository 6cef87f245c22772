//! `append/SHARE` keeps some of 2^24 values, and `bfs/GRAPH` searches a million nodes, a launch for each level.

use std::{collections::VecDeque, mem, rc::Rc, time::Duration};

use anyhow::ensure;
use rayon::prelude::*;
use warplock_device::collections::AppendBuffer;

use super::rows::{self, ROWS, TENTH, hash};
use crate::bench::workload::{Code, Entry, Kept, Sample, Workload, code};

const OURS: Code = code!("frontier.rs");
const PEERS: Code = code!("frontier.cu");
const PEER: &str = "atomicAdd frontier";

const BLOCK: u32 = 256;
/// The values of a block that makes one atomic for them all.
const TILE: u32 = 2048;
/// CUB's block, and the values of each of its threads.
const CUB_BLOCK: u32 = 384;
const CUB_VALUES: u32 = 17;
const NODES: u32 = 1 << 20;

/// The nodes that a node's edges lead to.
type Edges = [u32; 8];

pub(super) fn workloads() -> Vec<Workload> {
    vec![
        append("all", u32::MAX, ROWS),
        append("some", u32::MAX / 10, ROWS),
        append("all", u32::MAX, TENTH),
        // Nothing was tuned on this.
        append("half", u32::MAX / 2, ROWS / 8 * 3),
        search(),
    ]
}

fn append(share: &str, greatest: u32, count: u32) -> Workload {
    let data = Rc::new(Kept::new(move |rig| {
        let values: Vec<_> = (0..count).into_par_iter().map(hash).collect();
        let expected = digest(values.par_iter().filter(|&&value| value <= greatest));
        Ok((rig.gpu.upload(values)?, expected))
    }));
    let sample = move |elapsed, kept: &[u32], expected| {
        ensure!(digest(kept.par_iter()) == expected, "a value was lost or repeated");
        Ok(Sample::new(elapsed, count.into()))
    };
    let ours = |kernel, values_per_block: u32, values_per_element: u32| {
        let data = Rc::clone(&data);
        Entry::new(OURS, kernel, move |rig| {
            let (values, expected) = &*data.get(rig)?;
            let kept = rig.gpu.upload_collection(AppendBuffer::<u32>::with_capacity(count))?;
            // As for the peers, whose output is zeroed: the launch queues behind that, which hides its delay.
            let _filled = rig.gpu.zeroed::<u32>(count as usize)?;
            let values = [values.address(), (count / values_per_element).into()];
            let launch = rig.launch(count / values_per_block, BLOCK).value(values).value(greatest);
            // SAFETY: these are both kernels' parameters.
            let elapsed = unsafe { launch.buffer(&kept).run() }?;
            sample(elapsed, kept.download()?.as_mut_slice(), *expected)
        })
    };
    let peer = |kernel, values_per_block: u32| {
        let data = Rc::clone(&data);
        Entry::new(PEERS, kernel, move |rig| {
            let (values, expected) = &*data.get(rig)?;
            let (kept, length) =
                (rig.gpu.zeroed::<u32>(count as usize)?, rig.gpu.zeroed::<u32>(1)?);
            let launch = rig.launch(count / values_per_block, BLOCK).buffer(values).value(greatest);
            // SAFETY: these are both kernels' parameters, and there is a place for each value.
            let elapsed = unsafe { launch.buffer(&kept).buffer(&length).run() }?;
            sample(elapsed, &kept.into_vec()?[..length.into_vec()?[0] as usize], *expected)
        })
    };
    let theirs = Rc::clone(&data);
    let cub = Entry::new(code!("select.cu"), "keep", move |rig| {
        let (values, expected) = &*theirs.get(rig)?;
        let tiles = count.div_ceil(CUB_BLOCK * CUB_VALUES);
        let states = rig.gpu.zeroed::<u64>(tiles as usize + 32)?;
        let init = rig.module.kernel("init")?;
        // SAFETY: these are its parameters, with the words that it asks for.
        unsafe { init.launch(tiles.div_ceil(BLOCK), BLOCK).buffer(&states).value(tiles).run() }?;
        let (kept, length) = (rig.gpu.zeroed::<u32>(count as usize)?, rig.gpu.zeroed::<u32>(1)?);
        let launch = rig.launch(tiles, CUB_BLOCK).buffer(values).value(greatest).buffer(&kept);
        // SAFETY: these are its parameters, and there is a place for each value.
        let elapsed = unsafe { launch.buffer(&length).value(count).buffer(&states).run() }?;
        sample(elapsed, &kept.into_vec()?[..length.into_vec()?[0] as usize], *expected)
    });
    Workload::new(rows::name("append", share, count), ours("append", TILE, TILE))
        .peer(PEER, peer("append", BLOCK))
        .peer("an atomic for 2,048 values", peer("append_by_tile", TILE))
        .peer("cub::DeviceSelect", cub)
        .peer("ours, by push", ours("append_by_warp", BLOCK, 1))
}

/// The count and the sum.
fn digest<'a>(values: impl ParallelIterator<Item = &'a u32>) -> (u32, u64) {
    values.map(|&value| (1, u64::from(value))).reduce(|| (0, 0), |(a, b), (c, d)| (a + c, b + d))
}

/// The time is that of all levels, for each node.
fn search() -> Workload {
    let data = Rc::new(Kept::new(|rig| {
        let edges = |node| std::array::from_fn(|edge| hash(8 * node + edge as u32 + 1) % NODES);
        let graph: Vec<Edges> = (0..NODES).into_par_iter().map(edges).collect();
        let expected = depths_on_cpu(&graph);
        Ok((rig.gpu.upload(graph)?, expected))
    }));
    let sample = |elapsed, depths: Vec<u32>, expected: &[u32]| {
        ensure!(depths == expected, "the depths differ from the CPU's");
        Ok(Sample::new(elapsed, NODES.into()))
    };
    let theirs = Rc::clone(&data);
    let ours = Entry::new(OURS, "expand", move |rig| {
        let (graph, expected) = &*data.get(rig)?;
        let depths = rig.gpu.upload(first_depths())?;
        let [first, second] = [(); 2].map(|()| AppendBuffer::with_capacity(NODES));
        first.push(0_u32)?;
        let (mut frontier, mut next) =
            (rig.gpu.upload_collection(first)?, rig.gpu.upload_collection(second)?);
        let mut elapsed = Duration::ZERO;
        for depth in 2_u32.. {
            let nodes = frontier.values()?;
            if nodes.is_empty() {
                break;
            }
            let launch = rig.launch((nodes.len() as u32).div_ceil(BLOCK), BLOCK).slice(&nodes);
            // SAFETY: these are its parameters.
            elapsed +=
                unsafe { launch.buffer(graph).buffer(&depths).value(depth).buffer(&next).run() }?;
            frontier.clear()?;
            mem::swap(&mut frontier, &mut next);
        }
        sample(elapsed, depths.into_vec()?, expected)
    });
    let peer = |kernel| {
        let theirs = Rc::clone(&theirs);
        Entry::new(PEERS, kernel, move |rig| {
            let (graph, expected) = &*theirs.get(rig)?;
            let (depths, mut length) = (rig.gpu.upload(first_depths())?, rig.gpu.upload([1_u32])?);
            let places = || rig.gpu.zeroed::<u32>(NODES as usize);
            let (mut frontier, mut next) = (places()?, places()?);
            let mut elapsed = Duration::ZERO;
            for depth in 2_u32.. {
                let nodes = length.to_vec()?[0];
                if nodes == 0 {
                    break;
                }
                length.zero()?;
                let launch =
                    rig.launch(nodes.div_ceil(BLOCK), BLOCK).buffer(&frontier).value(nodes);
                let launch = launch.buffer(graph).buffer(&depths).value(depth);
                // SAFETY: these are its parameters, and each node is appended once.
                elapsed += unsafe { launch.buffer(&next).buffer(&length).run() }?;
                mem::swap(&mut frontier, &mut next);
            }
            sample(elapsed, depths.into_vec()?, expected)
        })
    };
    Workload::new("bfs/random", ours)
        .peer(PEER, peer("expand"))
        .peer("an atomic for a block", peer("expand_by_tile"))
}

/// Node 0 has depth 1, and the others have not been reached.
fn first_depths() -> Vec<u32> {
    let mut depths = vec![0; NODES as usize];
    depths[0] = 1;
    depths
}

fn depths_on_cpu(graph: &[Edges]) -> Vec<u32> {
    let (mut depths, mut frontier) = (first_depths(), VecDeque::from([0]));
    while let Some(node) = frontier.pop_front() {
        for &neighbour in &graph[node] {
            if depths[neighbour as usize] == 0 {
                depths[neighbour as usize] = depths[node] + 1;
                frontier.push_back(neighbour as usize);
            }
        }
    }
    depths
}
