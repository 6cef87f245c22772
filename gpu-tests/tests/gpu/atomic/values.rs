//! Pointers, indexed values and the user's own types, and orderings under contention.

use itertools::Itertools;
use warplock_device::atomic::{ArgMax, ArgMin, Tagged};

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
