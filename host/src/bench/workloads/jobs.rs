//! `job/NAME`: a kernel of `examples/jobs`, which is safe Rust, beside the same in CUDA C++.
//!
//! The GPU tests hold those kernels to the CPU's results. Here each trial must agree with the first.

use std::{cell::OnceCell, iter, rc::Rc, time::Duration};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use warplock_device::collections::{AppendBuffer, WorkQueue};
use warplock_gpu::{Buffer, Launch};

use super::rows::hash;
use crate::bench::workload::{Code, Entry, Kept, Rig, Sample, Workload, code};

const PEERS: Code = code!("jobs.cu");

const BLOCK: u32 = 256;

/// The side of a matrix, and the elements of most inputs.
const SIDE: u32 = 4096;
const ELEMENTS: u32 = SIDE * SIDE;

/// The nodes of a graph, the points of a cloud and the cells of a ring.
const ITEMS: u32 = 1 << 20;

/// How long a launch took, and some of its results.
type Outcome = Result<(Duration, Vec<f64>)>;

pub(super) fn workloads() -> Vec<Workload> {
    let (tiles, blocks) = (code!("tiles.rs"), code!("blocks.rs"));
    let floats = |rig: &Rig| upload(rig, ELEMENTS, |index| (hash(index) >> 29) as f32);
    let words = |rig: &Rig| upload(rig, ELEMENTS, |index| hash(hash(index)));
    let by_rows = |rig: &Rig, input: &Buffer<f32>| {
        fill_matrix(rig, SIDE, rig.launch(SIDE, BLOCK), |launch| launch.slice(input))
    };
    let transpose = |rig: &Rig, input: &Buffer<f32>| {
        fill_matrix(rig, SIDE, rig.launch([SIDE / 32; 2], [32, 8]), |launch| launch.slice(input))
    };
    let sgemm = |rig: &Rig, input: &Buffer<f32>| {
        let launch = rig.launch([SIDE / 128; 2], [16, 16]);
        fill_matrix(rig, SIDE / 2, launch, |launch| launch.slice(input).slice(input))
    };
    vec![
        job(tiles, "transpose", ELEMENTS, floats, transpose),
        job(tiles, "sgemm", ELEMENTS / 4, floats, sgemm),
        job(blocks, "histogram", ELEMENTS, words, histogram),
        job(blocks, "keep_even", ELEMENTS, words, keep_even),
        job(blocks, "softmax", ELEMENTS, floats, by_rows),
        job(blocks, "layer_norm", ELEMENTS, floats, by_rows),
        job(code!("graphs.rs"), "shortest_paths", ITEMS, edges, shortest_paths),
        job(code!("tables.rs"), "grid_count", ITEMS, cloud, grid_count),
        job(code!("rewrite.rs"), "splice", ITEMS, doomed, splice),
    ]
}

/// `make` gives the input, and `run` launches either side's `kernel` on it.
fn job<Input: 'static>(
    ours: Code,
    kernel: &'static str,
    operations: u32,
    make: fn(&Rig) -> Result<Input>,
    run: fn(&Rig, &Input) -> Outcome,
) -> Workload {
    let (input, first) = (Rc::new(Kept::new(make)), Rc::new(OnceCell::new()));
    let entry = |code| {
        let (input, first) = (Rc::clone(&input), Rc::clone(&first));
        Entry::new(code, kernel, move |rig| {
            let (elapsed, results) = run(rig, &*input.get(rig)?)?;
            let first: &Vec<f64> = first.get_or_init(|| results.clone());
            let agree = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-5 * a.abs().max(1e-2);
            ensure!(first.iter().zip(&results).all(agree), "the two sides' results differ");
            Ok(Sample::new(elapsed, operations.into()))
        })
    };
    let name = format!("job/{}", kernel.replace('_', "-"));
    Workload::new(name, entry(ours)).peer("CUDA C++", entry(PEERS))
}

fn upload<T: Send>(rig: &Rig, len: u32, element: fn(u32) -> T) -> Result<Buffer<T>> {
    Ok(rig.gpu.upload((0..len).into_par_iter().map(element).collect::<Vec<_>>())?)
}

/// About a thousand of the results, evenly spread.
fn some<T: Copy + Into<f64>>(results: &Buffer<T>) -> Result<Vec<f64>> {
    Ok(results.to_vec()?.into_iter().step_by((results.len() / 1000) | 1).map(Into::into).collect())
}

/// Runs a kernel that takes a square matrix to fill, and then `inputs`.
fn fill_matrix<'a>(
    rig: &Rig,
    side: u32,
    launch: Launch<'a>,
    inputs: impl FnOnce(Launch<'a>) -> Launch<'a>,
) -> Outcome {
    let out = rig.gpu.zeroed::<f32>((side * side) as usize)?;
    // SAFETY: the matrix is its address, height and width, and the callers give the other parameters.
    let elapsed = unsafe { inputs(launch.value([out.address(), side.into(), side.into()])).run() }?;
    Ok((elapsed, some(&out)?))
}

fn histogram(rig: &Rig, words: &Buffer<u32>) -> Outcome {
    let bins = rig.gpu.zeroed::<u32>(256)?;
    let launch = rig.launch(8 * rig.gpu.multiprocessors(), BLOCK).buffer(&bins);
    // SAFETY: these are its parameters, and it takes the words in fours.
    let elapsed = unsafe { launch.value([words.address(), words.len() as u64 / 4]).run() }?;
    Ok((elapsed, some(&bins)?))
}

fn keep_even(rig: &Rig, words: &Buffer<u32>) -> Outcome {
    let launch = rig.launch(ELEMENTS / 2048, BLOCK);
    let is_ours = rig.kernel.parameter_sizes().len() == 2;
    let ours =
        is_ours.then(|| rig.gpu.upload_collection(AppendBuffer::<u32>::with_capacity(ELEMENTS)));
    // Both launches queue behind the zeroing of these, which hides their delay.
    let (places, count) = (rig.gpu.zeroed::<u32>(words.len())?, rig.gpu.zeroed::<u32>(1)?);
    let (elapsed, kept) = if let Some(kept) = ours.transpose()? {
        // SAFETY: these are its parameters.
        (
            unsafe { launch.buffer(&kept).slice(words).run() }?,
            kept.download()?.as_mut_slice().to_vec(),
        )
    } else {
        // SAFETY: these are its parameters.
        let elapsed = unsafe { launch.slice(&places).buffer(&count).slice(words).run() }?;
        (elapsed, places.to_vec()?[..count.to_vec()?[0] as usize].to_vec())
    };
    // The order differs from run to run.
    let mixed = kept.par_iter().copied().reduce(|| 0, |a, b| a ^ b);
    Ok((elapsed, iter::once(kept.len() as f64).chain(mixed.to_le_bytes().map(f64::from)).collect()))
}

fn edges(rig: &Rig) -> Result<Buffer<[[u32; 2]; 4]>> {
    upload(rig, ITEMS, |node| {
        [1, 2, 3, 4]
            .map(|edge| hash(hash(4 * node + edge)))
            .map(|random| [random >> 12, 1 + random % 15])
    })
}

fn shortest_paths(rig: &Rig, edges: &Buffer<[[u32; 2]; 4]>) -> Outcome {
    let distances = upload(rig, ITEMS, |node| if node == 0 { 0 } else { u32::MAX })?;
    let is_queued = rig.gpu.zeroed::<u32>(edges.len())?;
    let launch = rig
        .launch(rig.gpu.multiprocessors(), BLOCK)
        .slice(&distances)
        .slice(&is_queued)
        .slice(edges);
    let is_ours = rig.kernel.parameter_sizes().len() == 4;
    let elapsed = if is_ours {
        let work = WorkQueue::with_capacity(2 * ITEMS);
        work.push(0_u32)?;
        // SAFETY: this is its last parameter.
        unsafe { launch.buffer(&rig.gpu.upload_collection(work)?).run() }?
    } else {
        let ring = upload(rig, 2 * ITEMS, |slot| u32::from(slot == 0))?;
        let counts = upload(rig, 96, |word| u32::from(word == 32 || word == 64))?;
        // SAFETY: these are its last parameters, with node 0 pushed.
        unsafe { launch.slice(&ring).buffer(&counts).run() }?
    };
    Ok((elapsed, some(&distances)?))
}

/// Points, and the chain of each cell's.
struct Cloud {
    points: Buffer<[f32; 4]>,
    heads: Buffer<u32>,
    links: Buffer<u32>,
}

/// Ours has the first trial, and so the kernel that chains the points.
fn cloud(rig: &Rig) -> Result<Cloud> {
    // In 64ths, so that a distance is exact however it is rounded.
    let point =
        |index: u32| [0, 1, 2, 3].map(|axis| (hash(hash(4 * index + axis)) >> 20) as f32 / 64.0);
    let (points, heads) = (upload(rig, ITEMS, point)?, rig.gpu.zeroed(64 * 64 * 64)?);
    let (links, build) = (rig.gpu.zeroed(points.len())?, rig.module.kernel("grid_build")?);
    // SAFETY: these are its parameters.
    unsafe { build.launch(ITEMS / BLOCK, BLOCK).slice(&heads).slice(&links).slice(&points).run() }?;
    Ok(Cloud { points, heads, links })
}

fn grid_count(rig: &Rig, Cloud { points, heads, links }: &Cloud) -> Outcome {
    let counts = rig.gpu.zeroed::<u32>(points.len())?;
    let launch =
        rig.launch(ITEMS / BLOCK, BLOCK).slice(&counts).slice(heads).slice(links).slice(points);
    // SAFETY: these are its parameters.
    let elapsed = unsafe { launch.run() }?;
    Ok((elapsed, some(&counts)?))
}

/// Seven cells of every eight, so that neighbouring threads contend.
fn doomed(rig: &Rig) -> Result<Buffer<u32>> {
    upload(rig, ITEMS / 8 * 7, |index| index + index / 7 + 1)
}

fn splice(rig: &Rig, doomed: &Buffer<u32>) -> Outcome {
    // A lock of two words, the neighbours, the weight and padding.
    let cells =
        upload(rig, ITEMS, |cell| [0, 0, (cell + ITEMS - 1) % ITEMS, (cell + 1) % ITEMS, 1, 0])?;
    // SAFETY: these are its parameters.
    let elapsed = unsafe { rig.launch(ITEMS / BLOCK, BLOCK).slice(&cells).slice(doomed).run() }?;
    let staying = cells.into_vec()?.into_iter().step_by(8 * 127);
    Ok((
        elapsed,
        staying
            .flat_map(|[_, _, before, after, weight, _]| [before, after, weight])
            .map(f64::from)
            .collect(),
    ))
}
