//! Rewrites a ring of cells in parallel, as the reducer of an interaction net does its graph.

#![cfg_attr(target_arch = "nvptx64", no_std)]
#![forbid(unsafe_code)]

use core::mem;

use warplock_device::{
    Portable, kernel, ptx,
    sync::{Backoff, Mutex},
};

/// A cell, with the indices of its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Portable)]
#[repr(C)]
pub struct Cell {
    /// The cell before it, and the one after.
    pub neighbours: [u32; 2],
    /// What it hands to the cell before it when it is cut out.
    pub weight: u32,
}

/// The cell at `index` between its neighbours, as they were a moment ago.
fn around(cells: &[Mutex<Cell>], index: u32) -> ([u32; 2], [&Mutex<Cell>; 3]) {
    let [before, after] = cells[index as usize].with(|cell| cell.neighbours);
    ([before, after], [before, index, after].map(|index| &cells[index as usize]))
}

/// Cuts the middle cell out, unless it has had other neighbours since they were `seen`.
fn cut([before, own, after]: [&mut Cell; 3], seen: [u32; 2]) -> bool {
    if own.neighbours != seen {
        return false;
    }
    [after.neighbours[0], before.neighbours[1]] = seen;
    before.weight += mem::take(&mut own.weight);
    true
}

/// Each thread cuts one cell out. At least two of the ring must stay.
#[kernel]
pub fn splice(cells: &[Mutex<Cell>], doomed: &[u32]) {
    let Some(&index) = doomed.get(ptx::grid_thread_rank()) else { return };
    loop {
        let (seen, three) = around(cells, index);
        if Mutex::with_all(three, |three| cut(three, seen)).unwrap() {
            return;
        }
    }
}

/// The same, by trying for the three locks and backing off.
#[kernel]
pub fn splice_by_trying(cells: &[Mutex<Cell>], doomed: &[u32]) {
    let Some(&index) = doomed.get(ptx::grid_thread_rank()) else { return };
    let mut backoff = Backoff::new();
    loop {
        let (seen, three) = around(cells, index);
        if Mutex::try_with_all(three, |three| cut(three, seen)).unwrap() == Some(true) {
            return;
        }
        backoff.snooze();
    }
}
