use std::{cmp::Reverse, collections::BinaryHeap};

use itertools::Itertools;
use warplock_device::{collections::WorkQueue, ptx::cpu};

use super::{Outcome, random, with_module};
use crate::harness::{DEADLINE, Rig, on_native_target};

#[path = "../../../../examples/jobs/graphs.rs"]
mod kernels;

#[test]
#[ignore = "needs a GPU"]
fn each_node_is_labelled_with_the_lowest_of_its_component() {
    const NODES: u32 = 20_000;
    let edges = random(24_000, NODES).as_chunks::<2>().0.to_vec();
    let mut expected = Vec::from_iter(0..NODES);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for [a, b] in edges.iter().map(|edge| edge.map(|node| node as usize)) {
            has_changed |= expected[a] != expected[b];
            [expected[a], expected[b]] = [expected[a].min(expected[b]); 2];
        }
    }
    with_module("graphs", |gpu, module| {
        let (mut parents, mut labels) =
            (gpu.upload(Vec::from_iter(0..NODES))?, gpu.zeroed(NODES as usize)?);
        let edges = gpu.upload(edges.clone())?;
        module.launch(47, kernels::unite(&mut parents, &edges))?.block(256).run()?;
        module.launch(47, kernels::label(&mut labels, &mut parents))?.block(256).run()?;
        assert!(labels.to_vec()? == expected);
        Ok(())
    });
}

/// A search from node 0 that is about to begin, and the distances that it must find.
struct Search {
    edges: Vec<[[u32; 2]; 4]>,
    distances: Vec<u32>,
    work: WorkQueue<u32>,
    expected: Vec<u32>,
}

fn search(nodes: u32) -> Search {
    let ends = random(4 * nodes as usize, nodes).into_iter();
    let edges = ends.zip(1..).map(|(next, index)| [next, 1 + index % 13]).collect_vec();
    let edges = edges.as_chunks().0.to_vec();
    let mut distances = vec![u32::MAX; nodes as usize];
    let (mut expected, mut nearest) = (distances.clone(), BinaryHeap::from([Reverse((0, 0))]));
    while let Some(Reverse((distance, node))) = nearest.pop() {
        if distance < expected[node as usize] {
            expected[node as usize] = distance;
            nearest.extend(
                edges[node as usize].map(|[next, length]| Reverse((distance + length, next))),
            );
        }
    }
    // A node may be in the queue again while its last task is still under way.
    let work = WorkQueue::with_capacity(2 * nodes);
    work.push(0).unwrap();
    distances[0] = 0;
    Search { edges, distances, work, expected }
}

#[test]
fn the_test_bed_finds_the_shortest_paths() {
    let Search { edges, mut distances, work, expected } = search(100);
    cpu::launch(2, 5, kernels::shortest_paths(&mut distances, &mut [0; 100], &edges, &work));
    assert_eq!(distances, expected);
}

#[test]
#[ignore = "needs a GPU"]
fn the_shortest_paths_are_found_by_few_workers_or_by_more_than_fit() {
    let job = |Rig { gpu, module, .. }: &Rig, nodes, grid: u32, block: u32| -> Outcome {
        let Search { edges, distances, work, expected } = search(nodes);
        let (mut distances, mut is_queued) =
            (gpu.upload(distances)?, gpu.zeroed::<u32>(edges.len())?);
        let (edges, work) = (gpu.upload(edges)?, gpu.upload_collection(work)?);
        let call = kernels::shortest_paths(&mut distances, &mut is_queued, &edges, &work);
        module.launch(grid, call)?.block(block).deadline(DEADLINE).run()?;
        assert!(distances.to_vec()? == expected);
        Ok(())
    };
    on_native_target("graphs", |rig| {
        job(rig, 1000, 1, 5).unwrap();
        job(rig, 100_000, 5000, 100).unwrap();
    });
}
