use itertools::{Itertools, iproduct};
use warplock_device::collections::{AppendBuffer, Table};

use super::{random, with_module};

#[path = "../../../../examples/jobs/tables.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;

#[test]
#[ignore = "needs a GPU"]
fn a_join_finds_every_pair() {
    let (left, right) = (random(2000, 900), random(1500, 1200));
    let rows = iproduct!(0..left.len(), 0..right.len()).filter(|&(l, r)| left[l] == right[r]);
    let expected = rows.map(|(l, r)| [l as u32, r as u32]).collect_vec();
    with_module("tables", |gpu, module| {
        let heads = gpu.upload_collection(Table::with_capacity(900))?;
        let pairs = gpu.upload_collection(AppendBuffer::with_capacity(expected.len() as u32))?;
        let mut links = gpu.zeroed(left.len())?;
        let (left, right) = (gpu.upload(left.clone())?, gpu.upload(right.clone())?);
        module.launch(4, kernels::join_build(&heads, &mut links, &left))?.block(256).run()?;
        module.launch(4, kernels::join_probe(&pairs, &heads, &links, &right))?.block(256).run()?;
        assert!(pairs.download()?.into_iter().sorted().eq(expected.iter().copied()));
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn each_point_counts_its_neighbours() {
    let eighths = random(3 * 2000, 80);
    let points =
        eighths.as_chunks().0.iter().map(|at| kernels::Point(at.map(|it| it as f32 / 8.0)));
    let points = points.collect_vec();
    let near =
        |own: &kernels::Point| points.iter().filter(|&&other| own.is_near(other)).count() as u32;
    let expected = points.iter().map(near).collect_vec();
    with_module("tables", |gpu, module| {
        let mut heads = gpu.zeroed::<u32>(kernels::SIDE.pow(3))?;
        let (mut links, mut counts) = (gpu.zeroed(points.len())?, gpu.zeroed(points.len())?);
        let points = gpu.upload(points.clone())?;
        module.launch(4, kernels::grid_build(&mut heads, &mut links, &points))?.block(256).run()?;
        module
            .launch(4, kernels::grid_count(&mut counts, &heads, &links, &points))?
            .block(256)
            .run()?;
        assert_eq!(counts.to_vec()?, expected);
        Ok(())
    });
}
