//! `warplock-gpu` while a kernel runs: other threads, other streams, and the host itself.

use std::{
    thread,
    time::{Duration, Instant},
};

use warplock_device::{
    atomic::{Atomic, Ordering::Relaxed, System},
    collections::AppendBuffer,
};
use warplock_gpu::{Buffer, Error, Gpu, Kernel, Launch, OnGpu};

use crate::harness::{Rig, on_each_target, on_native_target};

/// Far less than a wait for any slow kernel here, and far more than the work that must not wait.
const PROMPT: Duration = Duration::from_millis(500);
const SLOW_MS: u32 = 1500;

/// A launch that ends after this long.
fn lasting<'a>(rig: &'a Rig, words: &'a Buffer<u32>, milliseconds: u32) -> Launch<'a> {
    rig.launch("wait", 1, 1).buffer(words).value(u32::MAX).value(milliseconds)
}

#[test]
#[ignore = "needs a GPU"]
fn the_host_talks_to_a_spawned_kernel_through_mapped_memory() {
    on_native_target("launch", |rig| {
        let words = rig.gpu.mapped([0, 0].map(Atomic::<u32, System>::scoped)).unwrap();
        let launch = rig.launch("double", 1, 1).buffer(&words).value(100_u32).value(5000_u32);
        // SAFETY: these are its parameters.
        let running = unsafe { launch.spawn() }.unwrap();
        for number in 1..100 {
            words[0].store(number, Relaxed);
            while words[1].load(Relaxed) != 2 * number {
                assert!(!running.is_finished().unwrap(), "no answer to {number}");
            }
        }
        words[0].store(100, Relaxed);
        running.join().unwrap();
        assert_eq!(words[1].load(Relaxed), 200);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_is_not_held_up_by_the_one_that_another_thread_launches_after_it() {
    on_each_target("launch", |rig| {
        let words = rig.gpu.zeroed::<u32>(2).unwrap();
        // SAFETY: `wait` has its two words.
        let spawn = |milliseconds| unsafe { lasting(rig, &words, milliseconds).spawn() }.unwrap();
        let (since, first) = (Instant::now(), spawn(100));
        let second = thread::scope(|scope| scope.spawn(|| spawn(SLOW_MS)).join().unwrap());
        assert!(first.join().unwrap() < PROMPT && since.elapsed() < PROMPT);
        assert!(second.join().unwrap() > PROMPT);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn code_and_mapped_memory_are_dropped_at_once_while_a_kernel_runs() {
    on_each_target("launch", |rig| {
        let module = rig.gpu.load(b".version 7.0\n.target sm_52\n.visible .entry k() { ret; }");
        let (kernel, mapped) = (module.unwrap().kernel("k").unwrap(), rig.gpu.mapped([0]).unwrap());
        let words = rig.gpu.zeroed::<u32>(2).unwrap();
        let since = Instant::now();
        // SAFETY: `wait` has its two words.
        let ending = unsafe { lasting(rig, &words, SLOW_MS).deadline(PROMPT / 10).run() };
        drop((kernel, mapped));
        assert!(matches!(ending, Err(Error::Deadline { .. })) && since.elapsed() < PROMPT);
        while matches!(words.to_vec(), Err(Error::Busy)) {
            thread::sleep(Duration::from_millis(10));
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn copies_on_another_stream_keep_their_place_among_writes_and_launches() {
    on_each_target("launch", |rig| {
        let other = Gpu::from_context(rig.gpu.stream().context()).unwrap();
        let ptx = rig.ptx.text().as_bytes();
        let (slow, idle) =
            (other.load(ptx).unwrap().kernel("wait").unwrap(), other.zeroed::<u32>(2).unwrap());
        let mut copy = other.stream().alloc_zeros::<u32>(2).unwrap();
        // What a copy comes to hold, if it is queued behind a slow kernel and `change` follows it.
        let mut copied_before = |change: &dyn Fn(&mut Buffer<u32>)| {
            let mut words = rig.gpu.upload([7_u32, 7]).unwrap();
            let launch = slow.launch(1, 1).buffer(&idle).value(u32::MAX).value(200_u32);
            // SAFETY: `wait` has its two words.
            let running = unsafe { launch.spawn() }.unwrap();
            other.stream().memcpy_dtod(&words, &mut copy).unwrap();
            change(&mut words);
            running.join().unwrap();
            other.stream().clone_dtoh(&copy).unwrap()
        };
        assert_eq!(copied_before(&|words| words.write(&[1, 1]).unwrap()), [7, 7]);
        // SAFETY: as above.
        let launch = |words: &mut _| _ = unsafe { lasting(rig, words, 0).run() }.unwrap();
        assert_eq!(copied_before(&launch), [7, 7]);

        let words = rig.gpu.upload([7_u32, 7]).unwrap();
        // SAFETY: as above.
        let running = unsafe { lasting(rig, &words, 200).spawn() }.unwrap();
        assert_eq!(other.stream().clone_dtoh(&words).unwrap(), [7, 3]);
        running.join().unwrap();
    });
}

/// A kernel of the rig's file, on another `Gpu` of the same context.
fn on_another_gpu(rig: &Rig, name: &str) -> Kernel {
    let other = Gpu::from_context(rig.gpu.stream().context()).unwrap();
    other.load(rig.ptx.text().as_bytes()).unwrap().kernel(name).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn what_is_read_back_is_what_the_kernel_of_another_gpu_left() {
    on_each_target("launch", |rig| {
        let (wait, push) = (on_another_gpu(rig, "wait"), on_another_gpu(rig, "push_after"));
        for read in [|words: Buffer<u32>| words.to_vec(), Buffer::into_vec] {
            let words = rig.gpu.zeroed::<u32>(2).unwrap();
            let launch = wait.launch(1, 1).buffer(&words).value(u32::MAX).value(200_u32);
            // SAFETY: `wait` has its two words.
            drop(unsafe { launch.spawn() }.unwrap());
            assert_eq!(read(words).unwrap(), [0, 3]);
        }

        let mut pushed = rig.gpu.upload_collection(AppendBuffer::<u32>::with_capacity(8)).unwrap();
        let start = |pushed: &OnGpu<_>| {
            // SAFETY: these are its parameters.
            drop(unsafe { push.launch(1, 3).buffer(pushed).value(200_u32).spawn() }.unwrap());
        };
        start(&pushed);
        assert_eq!(pushed.values().unwrap().len(), 3);
        start(&pushed);
        pushed.clear().unwrap();
        start(&pushed);
        assert_eq!(pushed.collect::<Vec<_>>().unwrap(), [7; 3]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn mapped_memory_of_another_gpu_holds_up_neither_a_launch_nor_a_drop() {
    on_native_target("launch", |rig| {
        let double = on_another_gpu(rig, "double");
        let words = rig.gpu.mapped([0, 0].map(Atomic::<u32, System>::scoped)).unwrap();
        let since = Instant::now();
        let launch = double.launch(1, 1).buffer(&words).value(1_u32).value(SLOW_MS);
        // SAFETY: these are its parameters.
        let ending = unsafe { launch.deadline(PROMPT / 10).run() };
        drop(words);
        assert!(matches!(ending, Err(Error::Deadline { .. })) && since.elapsed() < PROMPT);
        rig.gpu.stream().context().synchronize().unwrap();
    });
}
