//! A hash join, and a search for neighbours in a grid of cells. A link is an index plus one, and 0 ends a chain.

#![cfg_attr(target_arch = "nvptx64", no_std)]
#![forbid(unsafe_code)]

use warplock_device::{
    Portable,
    atomic::{Atomic, Ordering::Relaxed},
    collections::{AppendBuffer, Table},
    kernel,
    memory::Output,
    ptx,
};

/// Chains the rows that have each key.
#[kernel]
pub fn join_build(heads: &Table<u32, Atomic<u32>>, mut links: Output<u32>, keys: &[u32]) {
    for (row, link) in links.iter_mut() {
        *link = heads.get_or_insert(keys[row]).unwrap().swap(row as u32 + 1, Relaxed);
    }
}

/// Lists each pair of a chained row and a row of `keys` that have the same key.
#[kernel]
pub fn join_probe(
    pairs: &AppendBuffer<[u32; 2]>,
    heads: &Table<u32, Atomic<u32>>,
    links: &[u32],
    keys: &[u32],
) {
    for row in ptx::grid_stride(keys.len()) {
        let mut link = heads.get(&keys[row]).map_or(0, |head| head.load(Relaxed));
        while link != 0 {
            pairs.push([link - 1, row as u32]).unwrap();
            link = links[link as usize - 1];
        }
    }
}

/// The cells along each side of the cube that the points lie in. A cell has sides of 1.
pub const SIDE: usize = 64;

/// Three coordinates, aligned so that one instruction loads them.
#[derive(Clone, Copy, Debug, Portable)]
#[repr(C, align(16))]
pub struct Point(pub [f32; 3]);

impl Point {
    fn cell(self) -> [usize; 3] {
        self.0.map(|coordinate| (coordinate as usize).min(SIDE - 1))
    }

    /// Whether the two are less than 1 apart.
    pub fn is_near(self, other: Self) -> bool {
        let [x, y, z] = [0, 1, 2].map(|axis| other.0[axis] - self.0[axis]);
        x * x + y * y + z * z < 1.0
    }
}

/// Chains the points of each cell.
#[kernel]
pub fn grid_build(heads: &[Atomic<u32>], mut links: Output<u32>, points: &[Point]) {
    for (index, link) in links.iter_mut() {
        let [x, y, z] = points[index].cell();
        *link = heads[(z * SIDE + y) * SIDE + x].swap(index as u32 + 1, Relaxed);
    }
}

/// Counts the points that are near each, itself included.
#[kernel]
pub fn grid_count(mut counts: Output<u32>, heads: &[u32], links: &[u32], points: &[Point]) {
    for (index, count) in counts.iter_mut() {
        let (own, mut near) = (points[index], 0);
        let [xs, ys, zs] = own.cell().map(|cell| cell.saturating_sub(1)..SIDE.min(cell + 2));
        for z in zs {
            for y in ys.clone() {
                for x in xs.clone() {
                    let mut link = heads[(z * SIDE + y) * SIDE + x] as usize;
                    while link != 0 {
                        near += u32::from(own.is_near(points[link - 1]));
                        link = links[link - 1] as usize;
                    }
                }
            }
        }
        *count = near;
    }
}
