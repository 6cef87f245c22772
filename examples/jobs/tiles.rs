//! Matrices, through tiles in shared memory.

#![cfg_attr(target_arch = "nvptx64", no_std)]
#![forbid(unsafe_code)]

use core::array;

#[cfg(target_arch = "nvptx64")]
use warplock_device::math::Float;
use warplock_device::{
    group::ThreadBlock,
    kernel,
    memory::{OutputTiles, Tile},
    ptx,
};

/// Each block turns a square of 32 × 32 over. The tile's extra column puts the elements of a column in different banks.
#[kernel]
pub fn transpose(
    block: &mut ThreadBlock<32, 8>,
    mut out: OutputTiles<f32, 4, 1>,
    input: &[f32],
    #[shared] mut tile: Tile<[[f32; 33]; 32]>,
) {
    let (x, y) = (ptx::thread_idx().x as usize, 4 * ptx::thread_idx().y as usize);
    let (top, left) = out.corner();
    let first = (left - x + y) * out.height() + (top - y + x);
    let own: [f32; 4] =
        array::from_fn(|row| input.get(first + row * out.height()).copied().unwrap_or(0.0));
    let tile = tile.fill(block, |tile| (0..4).for_each(|row| tile[y + row][x].set(own[row])));
    for row in 0..4 {
        if let Some(out) = out.get_mut(row, 0) {
            *out = tile[x][y + row];
        }
    }
}

/// The side of a block's square of the product.
pub const SIDE: usize = 64;
/// How many columns of `a`, and rows of `b`, a block holds at once.
const DEPTH: usize = 16;

/// A block's columns of `a`, each stored as a padded row, and its rows of `b`.
type Panels = ([[f32; SIDE + 4]; DEPTH], [[f32; SIDE]; DEPTH]);

/// The product of two square matrices, whose side is a multiple of [`SIDE`] up to 65,536. Each thread makes 4 × 4 elements.
#[kernel]
pub fn sgemm(
    block: &mut ThreadBlock<16, 16>,
    mut product: OutputTiles<f32, 4, 4>,
    a: &[f32],
    b: &[f32],
    #[shared] mut panels: Tile<Panels>,
) {
    let (x, y) = (ptx::thread_idx().x as usize, ptx::thread_idx().y as usize);
    let (down, along) = (block.rank() as usize / SIDE, block.rank() as usize % SIDE);
    let (n, (top, left)) = (product.width(), product.corner());
    let (top, left) = (top - 4 * y, left - 4 * x);
    // A thread loads four elements of each matrix in a step. Their indices take half the instructions in 32 bits.
    let load =
        |matrix: &[f32], index: usize| matrix.get(index as u32 as usize).copied().unwrap_or(0.0);
    let (first_of_a, first_of_b) = ((top + y) * n + x, down * n + left + along);

    let mut sums = [[0.0_f32; 4]; 4];
    for start in (0..n / DEPTH).map(|step| step * DEPTH) {
        let of_a: [f32; 4] = array::from_fn(|part| load(a, first_of_a + start + 16 * part * n));
        let of_b: [f32; 4] = array::from_fn(|part| load(b, first_of_b + (start + 4 * part) * n));
        let (a, b) = panels.fill(block, |panels| {
            let (a, b) = panels.parts();
            for part in 0..4 {
                a[x][y + 16 * part].set(of_a[part]);
                b[down + 4 * part][along].set(of_b[part]);
            }
        });
        // Two loops, since LLVM unrolls only a short one.
        for half in 0..2 {
            for k in (0..DEPTH / 2).map(|k| half * DEPTH / 2 + k) {
                let (a, b) = (a[k].as_chunks::<4>().0[y], b[k].as_chunks::<4>().0[x]);
                sums = array::from_fn(|row| {
                    array::from_fn(|column| a[row].mul_add(b[column], sums[row][column]))
                });
            }
        }
    }
    for (row, sums) in sums.iter().enumerate() {
        for (column, &sum) in sums.iter().enumerate() {
            if let Some(element) = product.get_mut(row, column) {
                *element = sum;
            }
        }
    }
}
