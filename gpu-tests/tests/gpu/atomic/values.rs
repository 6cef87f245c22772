//! Pointers, indexed values and the user's own types, and orderings under contention.

use itertools::Itertools;
use warplock_device::atomic::{ArgMax, ArgMin, Tagged};

use super::order::find_fault;
use crate::harness::on_each_target;

const FILE: &str = "atomic_values";
const THREADS: usize = 132 * 256;

#[test]
#[ignore = "needs a GPU"]
fn ties_go_to_the_lower_index_and_nans_to_nobody() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut values =
        (0..THREADS).map(|_| rng.choice([0.0, 1.5, f32::NAN, -f32::NAN]).unwrap()).collect_vec();
    for index in [30_000, 9_001, 9_002] {
        (values[index], values[index + 100]) = (-0.0, f32::INFINITY);
    }
    on_each_target(FILE, |rig| {
        let values = rig.gpu.upload(values.clone()).unwrap();
        let (least, greatest) =
            (rig.gpu.zeroed::<ArgMin<f32>>(1).unwrap(), rig.gpu.zeroed::<ArgMax<f32>>(1).unwrap());
        // SAFETY: these are the kernel's types, with a value for each thread.
        unsafe {
            rig.launch("extremes", 132, 256).slice(&values).buffer(&least).buffer(&greatest).run()
        }
        .unwrap();
        assert_eq!(least.to_vec().unwrap(), [ArgMin::new(-0.0, 9_001)]);
        assert_eq!(greatest.to_vec().unwrap()[0].get(), Some((f32::INFINITY, 9_101)));

        if !rig.target.is_legacy() && rig.gpu.architecture() >= 90 {
            let least = rig.gpu.zeroed::<ArgMin<f64>>(1).unwrap();
            // SAFETY: as above.
            unsafe { rig.launch("wide_least", 132, 256).slice(&values).buffer(&least).run() }
                .unwrap();
            assert_eq!(least.to_vec().unwrap(), [ArgMin::new(-0.0, 9_001)]);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_pointer_hands_out_each_slot_once() {
    on_each_target(FILE, |rig| {
        let slots = rig.gpu.zeroed::<u64>(THREADS).unwrap();
        let next = rig.gpu.upload([slots.address()]).unwrap();
        // SAFETY: there is a slot for each thread.
        unsafe { rig.launch("bump", 132, 256).buffer(&next).run() }.unwrap();
        assert_eq!(slots.to_vec().unwrap(), [1; THREADS]);
        assert_eq!(next.to_vec().unwrap(), [slots.address() + 8 * THREADS as u64]);
    });
}

/// The warps take every mix of one word or several, one amount or several, and all lanes, some or one.
#[test]
#[ignore = "needs a GPU"]
fn lanes_that_share_an_addition_each_get_their_own_old_value() {
    const WORDS: usize = 3;
    let mut rng = fastrand::Rng::with_seed(4);
    let step = |thread: usize| {
        let (warp, lane) = (thread / 32, thread % 32);
        let word = if warp % 2 == 0 { warp % WORDS } else { rng.usize(..WORDS) };
        let amount = if warp / 2 % 2 == 0 { u32::MAX / 5 } else { rng.u32(1..) };
        let adds = [true, rng.bool(), lane == 7][warp / 4 % 3];
        [word as u32, if adds { amount } else { 0 }]
    };
    let steps = (0..THREADS).map(step).collect_vec();
    on_each_target(FILE, |rig| {
        let gpu = &rig.gpu;
        let (narrow, wide) = (gpu.zeroed::<u32>(WORDS).unwrap(), gpu.zeroed::<u64>(WORDS).unwrap());
        let (uploaded, olds) =
            (gpu.upload(steps.clone()).unwrap(), gpu.zeroed::<[u64; 2]>(THREADS).unwrap());
        let launch = rig.launch("add_at", 132, 256).slice(&uploaded).slice(&narrow).slice(&wide);
        // SAFETY: these are the kernel's parameters.
        unsafe { launch.slice(&olds).run() }.unwrap();
        let (narrow, wide) = (narrow.to_vec().unwrap(), wide.to_vec().unwrap());
        let olds = olds.to_vec().unwrap();
        for word in 0..WORDS {
            let sizes = [(u32::MAX.into(), narrow[word].into()), (u64::MAX, wide[word])];
            for (size, (mask, last)) in sizes.into_iter().enumerate() {
                let edge = |(&[at, amount], old): (&[u32; 2], &[u64; 2])| {
                    let new = (old[size] + u64::from(amount)) & mask;
                    (at as usize == word && amount != 0).then_some((old[size].into(), new.into()))
                };
                let edges = steps.iter().zip(&olds).filter_map(edge).collect_vec();
                assert_eq!(find_fault(0, &edges, last.into()), None);
            }
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_shared_cas_acquires_and_releases_for_every_lane() {
    on_each_target(FILE, |rig| {
        let (top, depths) =
            (rig.gpu.zeroed::<Tagged<u32>>(1).unwrap(), rig.gpu.zeroed::<u32>(THREADS).unwrap());
        // SAFETY: there is a slot for each thread.
        unsafe { rig.launch("push", 132, 256).buffer(&top).slice(&depths).run() }.unwrap();
        let (top, found) = (top.to_vec().unwrap()[0], depths.to_vec().unwrap());
        assert_eq!(top.tag() as usize, THREADS);
        assert_eq!(found[(top.ptr().addr() - depths.address() as usize) / 4] as usize, THREADS);
        assert!(found.into_iter().sorted().eq(1..=THREADS as u32));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_wait_ends_with_the_writers_data() {
    on_each_target(FILE, |rig| {
        let (turn, total) = (rig.gpu.zeroed::<u32>(1).unwrap(), rig.gpu.zeroed::<u32>(1).unwrap());
        // SAFETY: each buffer is a word, and the launch is refused unless all blocks run at once.
        unsafe { rig.launch("relay", 64, 1).buffer(&turn).buffer(&total).cooperative().run() }
            .unwrap();
        assert_eq!(total.to_vec().unwrap(), [(0..64).sum::<u32>()]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn too_narrow_a_scope_never_tears_a_value() {
    on_each_target(FILE, |rig| {
        let (shade, torn) = (rig.gpu.zeroed::<u64>(1).unwrap(), rig.gpu.zeroed::<u32>(1).unwrap());
        // SAFETY: zero is a `Shade`.
        unsafe { rig.launch("across_blocks", 132, 256).buffer(&shade).buffer(&torn).run() }
            .unwrap();
        assert_eq!(torn.to_vec().unwrap(), [0]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_local_variable_works_and_does_not_trap() {
    on_each_target(FILE, |rig| {
        let out = rig.gpu.zeroed::<u32>(2).unwrap();
        // SAFETY: one thread has the two words.
        unsafe { rig.launch("on_stack", 1, 1).value(2_usize).buffer(&out).run() }.unwrap();
        assert_eq!(out.to_vec().unwrap(), [21, u32::from_le_bytes([3, 3, 4, 3])]);
    });
}
