//! The kernels of `docs/cooperation.md`.

use super::random;
use crate::harness::on_each_target;

#[test]
#[ignore = "needs a GPU"]
fn the_reduction_adds_every_number() {
    let numbers = Vec::from_iter(random(1_000_003).iter().map(|number| (number % 8) as f32));
    on_each_target("reduce", |rig| {
        let uploaded = rig.gpu.upload(numbers.clone()).unwrap();
        for block in [1024, 100, 1] {
            let total = rig.gpu.zeroed::<f32>(1).unwrap();
            // SAFETY: these are the kernel's parameters.
            unsafe { rig.launch("reduce", 264, block).buffer(&total).slice(&uploaded).run() }
                .unwrap();
            assert_eq!(total.into_vec().unwrap(), [numbers.iter().sum::<f32>()]);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_scan_gives_every_prefix_with_more_blocks_than_fit() {
    let numbers = random(5_000_011);
    let prefixes = numbers.iter().scan(0_u32, |sum, &number| {
        *sum = sum.wrapping_add(number);
        Some(*sum)
    });
    on_each_target("scan", |rig| {
        let (gpu, tiles) = (&rig.gpu, numbers.len().div_ceil(256));
        let (sums, uploaded) =
            (gpu.zeroed::<u32>(numbers.len()).unwrap(), gpu.upload(numbers.clone()).unwrap());
        let (states, next) = (gpu.zeroed::<u64>(tiles).unwrap(), gpu.zeroed::<u32>(1).unwrap());
        let launch = rig.launch("scan", tiles as u32, 256).slice(&sums).slice(&uploaded);
        // SAFETY: these are the kernel's parameters.
        unsafe { launch.slice(&states).buffer(&next).run() }.unwrap();
        assert!(sums.into_vec().unwrap().into_iter().eq(prefixes.clone()));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_pipeline_adds_every_number_however_few() {
    on_each_target("pipe", |rig| {
        for len in [1, 1024, 9_000_003] {
            let numbers = random(len);
            let expected: u64 = numbers.iter().copied().map(u64::from).sum();
            let (total, numbers) =
                (rig.gpu.zeroed::<u64>(1).unwrap(), rig.gpu.upload(numbers).unwrap());
            // SAFETY: these are the kernel's parameters.
            unsafe { rig.launch("pipe", 264, 160).buffer(&total).slice(&numbers).run() }.unwrap();
            assert_eq!(total.into_vec().unwrap(), [expected]);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_cluster_counts_the_threads_of_its_four_blocks() {
    on_each_target("cluster", |rig| {
        let counts = rig.gpu.zeroed::<u32>(2).unwrap();
        // SAFETY: this is the kernel's parameter.
        unsafe { rig.launch("cluster", 1200, 100).buffer(&counts).run() }.unwrap();
        assert_eq!(counts.into_vec().unwrap(), [400, 400]);
    });
}
