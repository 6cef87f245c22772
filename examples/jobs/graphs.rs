//! The components of a graph, and the shortest paths in one.

#![cfg_attr(target_arch = "nvptx64", no_std)]
#![forbid(unsafe_code)]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    kernel,
    memory::Output,
    ptx,
};

/// The root of a node's tree. It halves the path on its way.
fn find(parents: &[Atomic<u32>], mut node: u32) -> u32 {
    loop {
        let parent = parents[node as usize].load(Relaxed);
        if parent == node {
            return node;
        }
        let grandparent = parents[parent as usize].load(Relaxed);
        if grandparent != parent {
            parents[node as usize].store(grandparent, Relaxed);
        }
        node = grandparent;
    }
}

/// Each thread joins the trees of one edge, under the lower root. Each node starts as its own parent.
#[kernel]
pub fn unite(parents: &[Atomic<u32>], edges: &[[u32; 2]]) {
    let Some(&[mut a, mut b]) = edges.get(ptx::grid_thread_rank()) else { return };
    loop {
        (a, b) = (find(parents, a), find(parents, b));
        let (low, high) = (a.min(b), a.max(b));
        if a == b || parents[high as usize].compare_exchange(high, low, Relaxed, Relaxed).is_ok() {
            return;
        }
    }
}

/// Labels each node with the lowest of its component.
#[kernel]
pub fn label(mut labels: Output<u32>, parents: &[Atomic<u32>]) {
    for (node, label) in labels.iter_mut() {
        *label = find(parents, node as u32);
    }
}

/// Lowers the distances from the nodes in `work` on. A node has four edges, each a neighbour and a length, and is in
/// the queue at most once.
#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_70"))]
#[kernel]
pub fn shortest_paths(
    distances: &[Atomic<u32>],
    is_queued: &[Atomic<u32>],
    edges: &[[[u32; 2]; 4]],
    work: &warplock_device::collections::WorkQueue<u32>,
) {
    use warplock_device::atomic::Ordering::AcqRel;

    work.work(|node| {
        is_queued[node as usize].swap(0, AcqRel);
        let here = distances[node as usize].load(Relaxed);
        for [next, length] in edges[node as usize] {
            if here + length < distances[next as usize].fetch_min(here + length, Relaxed)
                && is_queued[next as usize].swap(1, AcqRel) == 0
            {
                work.push(next).unwrap();
            }
        }
    });
}
