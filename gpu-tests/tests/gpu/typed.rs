//! Typed launches, on a GPU and on the test bed.

#![forbid(unsafe_code)]

use warplock_device::{
    atomic::{Atomic, Sum},
    collections::Table,
    kernel,
    ptx::cpu,
    sync::Mutex,
};
use warplock_gpu::{Launch, Result, Typed};

use crate::harness::{DEADLINE, on_each_target, on_native_target};

#[path = "../../kernels/typed.rs"]
#[expect(unreachable_pub, reason = "on the GPU it is a crate")]
mod kernels;

use kernels::{Step, count_cached, count_distributed, number_rows, total_f32, total_u64, walk};

const STEP: Step = Step { times: 3, length: 1 << 40 };

fn run(launch: Result<Launch<'_, Typed>>, block: u32) {
    launch.unwrap().block(block).deadline(DEADLINE).run().unwrap();
}

#[test]
fn the_test_bed_takes_the_calls_that_a_gpu_does() {
    let totals = [5, 0].map(Mutex::new);
    cpu::launch(2, 3, walk(&totals, STEP));
    assert_eq!(totals.map(Mutex::into_inner), [(18 << 40) + 5, 18 << 40]);

    let total = Atomic::new(0);
    cpu::launch(2, (3, 3, 2), total_u64(&total, &Vec::from_iter(1..=20)));
    assert_eq!(total.into_inner(), 210);

    let mut rows = [9; 15];
    cpu::launch(2, 2, number_rows((&mut rows, 5)));
    assert_eq!(rows[..], [[0; 5], [1; 5], [2; 5]].concat());
}

#[test]
#[should_panic = "the kernel takes a block of 4,4,2, and not of 32,1,1"]
fn the_test_bed_refuses_another_block() {
    cpu::launch(1, 32, total_f32(&Atomic::new(0.0), &[1.0]));
}

#[test]
fn on_the_test_bed_threads_that_return_hold_no_collective_up_at_the_kernels_end() {
    let (counts, most) = (Table::with_capacity(1), Atomic::new(0));
    cpu::launch(2, 40, count_cached(&counts, 35));
    cpu::launch(2, 40, count_distributed(&most, 35));
    assert_eq!((counts.get(&7).map(Sum::get), most.into_inner()), (Some(50), 50));
}

#[test]
#[ignore = "needs a GPU"]
fn threads_that_return_hold_no_collective_up_at_the_kernels_end() {
    on_each_target("typed", |rig| {
        let counts = rig.gpu.upload_collection(Table::with_capacity(1)).unwrap();
        run(rig.module.launch(600, count_cached(&counts, 35)), 100);
        assert_eq!(counts.download().unwrap().get(&7).map(Sum::get), Some(600 * 65 * 65));
    });
    on_native_target("typed", |rig| {
        let most = rig.gpu.zeroed::<Atomic<u32>>(1).unwrap();
        run(rig.module.launch(600, count_distributed(&most, 35)), 100);
        assert_eq!(most.to_vec().unwrap(), [2 * 65 * 65]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn values_buffers_and_the_kernels_own_block_reach_it() {
    on_each_target("typed", |rig| {
        let mut totals = rig.gpu.zeroed::<Mutex<u64>>(2).unwrap();
        totals.write(&[5]).unwrap();
        run(rig.module.launch(2, walk(&totals, STEP)), 3);
        assert_eq!(totals.to_vec().unwrap(), [(18 << 40) + 5, 18 << 40]);

        let total = rig.gpu.zeroed::<Atomic<f32>>(1).unwrap();
        let numbers = rig.gpu.upload([0.5; 100]).unwrap();
        rig.module.launch(4, total_f32(&total, &numbers)).unwrap().run().unwrap();
        assert_eq!(total.to_vec().unwrap(), [50.0]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_that_is_refused_says_which_demand_it_missed() {
    /// The module's kernel of this name has other parameters.
    mod stale {
        #[super::kernel]
        pub(super) fn walk(_totals: &u64, _step: [u64; 2]) {}
    }

    on_each_target("typed", |rig| {
        let (gpu, module) = (&rig.gpu, &rig.module);
        let refusal = |launch: Result<Launch<'_, Typed>>, block: Option<u32>| {
            let sized = launch.map(|launch| block.into_iter().fold(launch, Launch::block));
            sized.and_then(Launch::<Typed>::run).unwrap_err().to_string()
        };
        let [two, three] = [2, 3].map(|len| gpu.zeroed::<Mutex<u64>>(len).unwrap());
        let (total, numbers) =
            (gpu.zeroed::<Atomic<u64>>(1).unwrap(), gpu.upload([1_u64]).unwrap());
        let mut rows = gpu.zeroed::<usize>(10).unwrap();
        for (message, expected) in [
            (refusal(module.launch(1, walk(&two, STEP)), None), "give one with `.block(threads)`"),
            (
                refusal(module.launch(1, walk(&three, STEP)), Some(1)),
                "has 3 element(s), but the kernel takes 2",
            ),
            (
                refusal(module.launch(1, total_u64(&total, &numbers)), Some(18)),
                "takes a block of 3,3,2, not 18",
            ),
            (
                refusal(module.launch(1, number_rows((&mut rows, 3))), Some(1)),
                "not whole rows of 3",
            ),
            (
                refusal(module.launch(1, number_rows((&mut rows, 5))), Some(65)),
                "at most 64 threads",
            ),
            (refusal(module.launch(1, stale::walk(&numbers, [0; 2])), Some(1)), "build both again"),
        ] {
            assert!(message.contains(expected), "{message}");
        }
    });
}
