//! `warplock-gpu`: arguments, shapes, deadlines and the rescue.

use std::{iter, thread, time::Duration};

use warplock_gpu::{Buffer, Error, Outcome, Stall};
use warplock_toolchain::Toolchain;

use crate::harness::{self, Rig, in_own_process, on_each_target};

#[test]
#[ignore = "needs a GPU"]
fn slices_values_and_buffers_reach_the_kernel() {
    on_each_target("launch", |rig| {
        let (values, out) =
            (rig.gpu.upload([1, 2, u32::MAX]).unwrap(), rig.gpu.zeroed::<u64>(4).unwrap());
        // SAFETY: these are the kernel's types, and `out` is the longer.
        unsafe { rig.launch("scale", 1, 32).slice(&values).value(3_u8).buffer(&out).run() }
            .unwrap();
        assert_eq!(out.to_vec().unwrap(), [3, 6, 3 * u64::from(u32::MAX), 0]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_that_does_not_suit_the_kernel_is_refused() {
    on_each_target("launch", |rig| {
        let words = rig.gpu.zeroed::<u32>(2).unwrap();
        let wait = |grid: u32, block: [u32; 2]| {
            rig.launch("wait", grid, block).buffer(&words).value(0_u32)
        };
        for (launch, expected) in [
            (wait(1, [1, 1]), "takes 3 argument(s), but 2 were given"),
            (
                wait(1, [1, 1]).value(0_u64),
                "argument 3 of `wait` has 8 bytes, but the kernel takes 4",
            ),
            (wait(0, [1, 1]).value(0_u32), "a grid of 0 cannot be launched"),
            (wait(1, [64, 64]).value(0_u32), "at most 1024 threads in a block, not 4096"),
        ] {
            // SAFETY: were it launched, `wait` would have its two words.
            let message = unsafe { launch.run() }.unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_cooperative_launch_names_the_largest_grid_that_is_resident() {
    on_each_target("launch", |rig| {
        let words = rig.gpu.zeroed::<u32>(2).unwrap();
        let run = |grid: u32| {
            // SAFETY: `wait` has its two words.
            unsafe {
                rig.launch("wait", grid, 256)
                    .buffer(&words)
                    .value(0_u32)
                    .value(1_u32)
                    .cooperative()
                    .run()
            }
        };
        let Err(Error::NotResident { largest, .. }) = run(1 << 20) else {
            panic!("a million blocks were launched");
        };
        run(largest).unwrap();
        assert!(
            run(largest + 1).unwrap_err().to_string().ends_with(&format!("has {largest} blocks"))
        );
    });
}

#[test]
#[ignore = "needs a GPU"]
fn buffers_of_no_size_work_and_those_of_too_great_a_size_are_refused() {
    let gpu = harness::gpu();
    let mut empty = gpu.upload(Vec::<u32>::new()).unwrap();
    assert!(empty.to_vec().unwrap().is_empty());
    assert!(matches!(empty.write(&[1]), Err(Error::OutOfBounds { .. })));
    assert!(matches!(gpu.zeroed::<u64>(usize::MAX), Err(Error::OutOfMemory { .. })));
}

#[test]
#[ignore = "needs a GPU"]
fn the_driver_assembles_ptx_and_refuses_what_is_not() {
    let gpu = harness::gpu();
    let (toolchain, target) = (Toolchain::new().unwrap(), harness::targets(&gpu)[1]);
    let ptx = toolchain.compile(&harness::source("launch"), target).unwrap();
    let module = gpu.load(ptx.text().as_bytes()).unwrap();
    assert_eq!(module.kernel("scale").unwrap().parameter_sizes(), [16, 1, 8]);
    assert!(matches!(module.kernel("absent"), Err(Error::NoKernel(_))));
    let cubin = toolchain.assemble(&ptx, target).unwrap().read().unwrap();
    assert!(matches!(gpu.load(&cubin[..cubin.len() / 2]), Err(Error::BadImage { .. })));
    assert!(matches!(gpu.load(b"not a cubin"), Err(Error::Load { .. })));
}

#[test]
#[ignore = "needs a GPU"]
fn the_heap_has_the_size_that_was_set() {
    in_own_process("launch", |rig| {
        rig.gpu.set_heap_size(64 << 20).unwrap();
        let granted = [32_usize << 20, 128 << 20].map(|bytes| {
            let address = rig.gpu.zeroed::<u64>(1).unwrap();
            // SAFETY: these are the kernel's types, and there is one thread.
            unsafe { rig.launch("allocate", 1, 1).value(bytes).buffer(&address).run() }.unwrap();
            address.to_vec().unwrap() != [0]
        });
        assert_eq!(granted, [true, false]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_trap_is_a_fault() {
    in_own_process("launch", |rig| {
        // SAFETY: the kernel touches nothing.
        let outcome = unsafe { rig.launch("fail", 1, 1).run() };
        assert!(matches!(outcome, Err(Error::Fault { .. })), "{outcome:?}");
        assert!(outcome.unwrap_err().to_string().contains("the feature `panic-report`"));
    });
}

/// Starts `wait` for the value 7, and returns once it has passed a short deadline.
fn stall<'a>(rig: &'a Rig, words: &'a Buffer<u32>, limit_ms: u32) -> Stall<'a> {
    let launch = rig.launch("wait", 1, 1).buffer(words).value(7_u32).value(limit_ms);
    // SAFETY: `wait` has its two words.
    match unsafe { launch.deadline(Duration::from_millis(50)).watch() }.unwrap() {
        Outcome::Stalled(stall) => stall,
        Outcome::Finished(elapsed) => panic!("`wait` ended after {elapsed:?}"),
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_rescue_reaches_a_running_kernel() {
    on_each_target("launch", |rig| {
        let words = rig.gpu.zeroed::<u32>(2).unwrap();
        let stall = stall(rig, &words, 3000);
        assert_eq!(stall.peek::<u32, _>(&words).unwrap(), [0, 1]);
        // SAFETY: the word is only waited on.
        let writes =
            unsafe { stall.rescue(&words, 0, (0..8).cycle(), Duration::from_secs(5)) }.unwrap();
        assert!(writes >= 8, "{writes}");
        assert_eq!(words.to_vec().unwrap()[1], 2, "the kernel ran out of time");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_gpu_is_busy_until_a_kernel_that_was_not_freed_ends() {
    on_each_target("launch", |rig| {
        let words = rig.gpu.zeroed::<u32>(2).unwrap();
        let stall = stall(rig, &words, 500);
        // SAFETY: the word is only waited on.
        let rescue = |offset| unsafe {
            stall.rescue(&words, offset, iter::repeat(1), Duration::from_millis(10))
        };
        assert!(matches!(rescue(5), Err(Error::OutOfBounds { .. })));
        assert!(matches!(rescue(0), Err(Error::Deadline { .. })));
        drop(stall);
        assert!(matches!(words.to_vec(), Err(Error::Busy)));
        while matches!(words.to_vec(), Err(Error::Busy)) {
            thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(words.to_vec().unwrap(), [1, 3]);
    });
}
