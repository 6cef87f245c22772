use itertools::Itertools;
use warplock_device::{atomic::Atomic, collections::AppendBuffer};

use super::{random, random_floats, with_module};

#[path = "../../../../examples/jobs/blocks.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;

#[test]
#[ignore = "needs a GPU"]
fn each_byte_is_counted() {
    let words = random(400_000, u32::MAX);
    let counts = words.iter().flat_map(|word| word.to_le_bytes()).counts();
    with_module("blocks", |gpu, module| {
        let data =
            gpu.upload(words.as_chunks().0.iter().copied().map(kernels::Bytes).collect_vec())?;
        let bins = gpu.zeroed::<Atomic<u32>>(256)?;
        module.launch(132, kernels::histogram(&bins, &data))?.run()?;
        assert_eq!(bins.to_vec()?, (0..=255).map(|byte| counts[&byte] as u32).collect_vec());
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_even_numbers_are_kept() {
    let numbers = random(300_001, 1 << 20);
    let expected = numbers.iter().copied().filter(|number| number % 2 == 0).sorted().collect_vec();
    with_module("blocks", |gpu, module| {
        let on_gpu = gpu.upload(numbers.clone())?;
        let kept = gpu.upload_collection(AppendBuffer::with_capacity(expected.len() as u32))?;
        let grid = numbers.len().div_ceil(kernels::NUMBERS_PER_BLOCK) as u32;
        module.launch(grid, kernels::keep_even(&kept, &on_gpu))?.run()?;
        assert!(kept.download()?.into_iter().sorted().eq(expected.iter().copied()));
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn rows_are_normalised() {
    const WIDTH: usize = 1000;
    let input = random_floats(300 * WIDTH);
    let is_near =
        |got: f32, exact: f64| (f64::from(got) - exact).abs() <= 1e-4 * exact.abs() + 1e-9;
    with_module("blocks", |gpu, module| {
        let on_gpu = gpu.upload(input.clone())?;
        let (mut shares, mut scores) = (gpu.zeroed(input.len())?, gpu.zeroed(input.len())?);
        module.launch(100, kernels::softmax((&mut shares, WIDTH), &on_gpu))?.run()?;
        module.launch(100, kernels::layer_norm((&mut scores, WIDTH), &on_gpu))?.run()?;
        let mut results = shares.to_vec()?.into_iter().zip(scores.to_vec()?);
        for row in input.chunks(WIDTH) {
            let row = row.iter().copied().map(f64::from);
            let (sum, mean) =
                (row.clone().map(f64::exp).sum::<f64>(), row.clone().sum::<f64>() / WIDTH as f64);
            let variance = row.clone().map(|x| (x - mean).powi(2)).sum::<f64>() / WIDTH as f64;
            for (x, (share, score)) in row.zip(&mut results) {
                assert!(is_near(share, x.exp() / sum), "{share}");
                assert!(is_near(score, (x - mean) / variance.sqrt()), "{score}");
            }
        }
        Ok(())
    });
}
