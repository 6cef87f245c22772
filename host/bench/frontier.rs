//! Our side of the workloads on frontiers. `frontier.cu` has the peers.

#![no_std]
#![feature(abi_ptx)]
#![expect(clippy::missing_panics_doc, reason = "a trap is how a kernel here fails its check")]

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed},
    collections::AppendBuffer,
    ptx,
};

/// The graph is in arrays, which need no bounds check, as the peer has none.
const NODES: usize = 1 << 20;

/// The edges that leave a node.
#[derive(Debug)]
#[repr(C, align(16))]
pub struct Edges([u32; 8]);

fn own_index() -> usize {
    (ptx::block_idx().x * ptx::block_dim().x + ptx::thread_idx().x) as usize
}

/// Keeps the values up to `greatest`.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn append(values: &[u32], greatest: u32, kept: &AppendBuffer<u32>) {
    let value = values[own_index()];
    if value <= greatest {
        assert!(kept.push(value).is_ok());
    }
}

/// One level of a breadth-first search. A depth of zero is a node that has not been reached.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn expand(
    frontier: &[u32],
    edges: &[Edges; NODES],
    depths: &[Atomic<u32>; NODES],
    depth: u32,
    next: &AppendBuffer<u32>,
) {
    let Some(&node) = frontier.get(own_index()) else { return };
    for neighbour in edges[node as usize % NODES].0 {
        let own = &depths[neighbour as usize % NODES];
        if own.load(Relaxed) == 0 && own.compare_exchange(0, depth, Relaxed, Relaxed).is_ok() {
            assert!(next.push(neighbour).is_ok());
        }
    }
}
