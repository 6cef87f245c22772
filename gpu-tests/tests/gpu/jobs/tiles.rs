use itertools::iproduct;
use warplock_device::ptx::cpu;

use super::{random_floats, with_module};

#[path = "../../../../examples/jobs/tiles.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;

fn transposed(input: &[f32], width: usize) -> Vec<f32> {
    let places = iproduct!(0..width, 0..input.len() / width);
    places.map(|(column, row)| input[row * width + column]).collect()
}

fn product(a: &[f32], b: &[f32], n: usize) -> Vec<f32> {
    let element = |(row, column)| (0..n).map(|k| a[row * n + k] * b[k * n + column]).sum();
    iproduct!(0..n, 0..n).map(element).collect()
}

#[test]
fn the_test_bed_transposes_and_multiplies() {
    let (input, mut out) = (random_floats(20 * 37), vec![0.0; 20 * 37]);
    cpu::launch((1, 2, 1), (32, 8, 1), kernels::transpose((&mut out, 20), &input));
    assert_eq!(out, transposed(&input, 37));

    let (a, mut out) = (random_floats(64 * 64), vec![0.0; 64 * 64]);
    let b = transposed(&a, 64);
    cpu::launch(1, (16, 16, 1), kernels::sgemm((&mut out, 64), &a, &b));
    assert_eq!(out, product(&a, &b, 64));
}

#[test]
#[ignore = "needs a GPU"]
fn a_matrix_of_any_size_is_transposed() {
    let (height, width) = (1000, 777);
    let input = random_floats(height * width);
    with_module("tiles", |gpu, module| {
        let (on_gpu, mut out) = (gpu.upload(input.clone())?, gpu.zeroed(input.len())?);
        let grid = [height, width].map(|side| side.div_ceil(32) as u32);
        module.launch(grid, kernels::transpose((&mut out, height), &on_gpu))?.run()?;
        assert!(out.to_vec()? == transposed(&input, width));
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn two_matrices_are_multiplied() {
    let n = 3 * kernels::SIDE;
    let a = random_floats(n * n);
    let b = transposed(&a, n / 2);
    let expected = product(&a, &b, n);
    with_module("tiles", |gpu, module| {
        let (a, b, mut out) = (gpu.upload(a.clone())?, gpu.upload(b.clone())?, gpu.zeroed(n * n)?);
        module.launch([3, 3], kernels::sgemm((&mut out, n), &a, &b))?.run()?;
        assert!(out.to_vec()? == expected);
        Ok(())
    });
}
