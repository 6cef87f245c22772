//! Our side of the workloads on frontiers. `frontier.cu` has the peers.

#![no_std]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    collections::AppendBuffer,
    group::ThreadBlock,
    kernel, ptx,
};

/// The graph is in arrays, which need no bounds check, as the peer has none.
const NODES: usize = 1 << 20;

/// The edges that leave a node.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub struct Edges([u32; 8]);

/// Four values, which one instruction loads.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub struct Quad([u32; 4]);

fn own_index() -> usize {
    (ptx::block_idx().x * ptx::block_dim().x + ptx::thread_idx().x) as usize
}

/// Keeps the values up to `greatest`. A block takes 2,048.
#[kernel(blocks_per_sm = 8)]
pub fn append(
    block: &mut ThreadBlock<256>,
    tiles: &[[[Quad; 256]; 2]],
    greatest: u32,
    kept: &AppendBuffer<u32>,
) {
    let (tile, rank) = (&tiles[ptx::block_rank()], block.rank() as usize);
    let values: [u32; 8] = bytemuck::cast([tile[0][rank].0, tile[1][rank].0]);
    assert!(kept.push_all(block, values.map(|value| (value <= greatest).then_some(value))).is_ok());
}

/// The same, with a thread and a `push` for each value.
#[kernel]
pub fn append_by_warp(values: &[u32], greatest: u32, kept: &AppendBuffer<u32>) {
    let value = values[own_index()];
    if value <= greatest {
        assert!(kept.push(value).is_ok());
    }
}

/// One level of a breadth-first search. A depth of zero is a node that has not been reached.
#[kernel]
pub fn expand(
    block: &mut ThreadBlock<256>,
    frontier: &[u32],
    edges: &[Edges; NODES],
    depths: &[Atomic<u32>; NODES],
    depth: u32,
    next: &AppendBuffer<u32>,
) {
    let depth_of = |node: u32| &depths[node as usize % NODES];
    let claim =
        |to| depth_of(to).compare_exchange(0, depth, Relaxed, Relaxed).unwrap_or_else(|old| old);
    // A thread with no node stays, since a collective is slower if some have returned.
    let before = frontier.get(own_index()).map_or([(0, depth); 8], |&node| {
        // All the loads come first and then all the claims, so that each overlap.
        let seen = edges[node as usize % NODES].0.map(|to| (to, depth_of(to).load(Relaxed)));
        seen.map(|(to, seen)| (to, if seen == 0 { claim(to) } else { seen }))
    });
    let reached = before.map(|(to, before)| (before == 0).then_some(to));
    assert!(next.push_all(block, reached).is_ok());
}
