//! Each primitive of `sync`, from every lane at once.

use std::{env, fs, path::Path, process::Command};

use bytemuck::Zeroable;
use warplock_device::sync::{GridBarrier, Mutex, RwLock, Semaphore, raw::SpinMutex};
use warplock_gpu::{Buffer, Error, Launch};
use warplock_toolchain::Toolchain;

use crate::harness::{self, Rig, on_each_target};

const GRID: u32 = 24;
/// Three dimensions, and a last warp that is not full.
const BLOCK: [u32; 3] = [7, 5, 3];
const THREADS: u32 = GRID * 7 * 5 * 3;

fn launch<'a>(rig: &'a Rig, kernel: &str) -> Launch<'a> {
    rig.launch(kernel, GRID, BLOCK)
}

fn zeroed<T: Zeroable>(rig: &Rig, len: usize) -> Buffer<T> {
    rig.gpu.zeroed(len).unwrap()
}

fn run(launch: Launch<'_>) {
    // SAFETY: each test gives its kernel's own types, and what the kernel's docs ask for.
    unsafe { launch.run() }.unwrap();
}

fn values<T>(mutexes: Buffer<Mutex<T>>) -> Vec<T> {
    mutexes.into_vec().unwrap().into_iter().map(Mutex::into_inner).collect()
}

/// Runs a kernel whose one parameter is a `Mutex<u32>`, and returns its value.
fn count(rig: &Rig, launch: Launch<'_>) -> u32 {
    let total = zeroed(rig, 1);
    run(launch.buffer(&total));
    values(total)[0]
}

fn check_transfers(rig: &Rig, kernel: &str) {
    for count in [2, 17, 200] {
        let accounts = zeroed(rig, count);
        run(launch(rig, kernel).slice(&accounts));
        let mut expected = vec![[0_u32; 2]; count];
        for (from, to) in
            (0..THREADS as usize).map(|thread| (thread / 2 % count, thread / 6 % count))
        {
            expected[from][0] += u32::from(from != to);
            expected[to][1] += u32::from(from != to);
        }
        assert_eq!(values::<[u32; 2]>(accounts), expected);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn two_mutexes_are_taken_in_any_order() {
    on_each_target("sync", |rig| check_transfers(rig, "transfer"));
}

#[test]
#[ignore = "needs a GPU"]
fn mutexes_nest_as_the_docs_allow() {
    on_each_target("sync", |rig| {
        let (outer, inner) = (zeroed(rig, 4), zeroed(rig, 3));
        run(launch(rig, "nest_by_level").buffer(&outer).buffer(&inner));
        assert_eq!(values::<u32>(outer).iter().sum::<u32>(), THREADS);
        assert_eq!(values::<u32>(inner), [THREADS / 3; 3]);
        if !rig.target.is_legacy() {
            check_transfers(rig, "nest_in_order");
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_try_or_a_timeout_runs_its_closure_just_when_it_says_so() {
    on_each_target("sync", |rig| {
        let (total, successes) = (zeroed(rig, 1), zeroed::<u32>(rig, 1));
        run(launch(rig, "try_and_time_out").buffer(&total).buffer(&successes));
        let successes = successes.to_vec().unwrap();
        assert!((1..2 * THREADS).contains(&successes[0]), "{successes:?}");
        assert_eq!(values::<u32>(total), successes);

        assert_eq!(count(rig, launch(rig, "wait_long_enough")), THREADS);
        assert_eq!(count(rig, rig.launch("time_out_while_held", 2, 40)), 80);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_loop_that_retries_ends() {
    on_each_target("sync", |rig| {
        let (totals, visits) = (zeroed(rig, 2), zeroed::<u32>(rig, 1));
        let semaphore = rig.gpu.upload([Semaphore::new(1)]).unwrap();
        run(rig.launch("retry", 2, 40).buffer(&totals).buffer(&semaphore).buffer(&visits));
        assert_eq!(values::<u32>(totals), [160, 80]);
        assert_eq!(visits.to_vec().unwrap(), [80]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_block_enters_together_in_order_of_rank() {
    on_each_target("sync", |rig| {
        for block in [[1, 1, 1], BLOCK, [16, 16, 1], [1024, 1, 1]] {
            let next = zeroed(rig, 1);
            run(rig.launch("whole_block", 132, block).buffer(&next).value(3_u32));
            assert_eq!(values::<u32>(next), [3 * 132 * block.iter().product::<u32>()]);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn locks_work_in_every_memory() {
    on_each_target("sync", |rig| {
        for (kernel, each) in [("on_the_stack", 1), ("in_shared", 3)] {
            let total = zeroed::<u32>(rig, 1);
            run(launch(rig, kernel).buffer(&total));
            assert_eq!(total.to_vec().unwrap(), [each * THREADS], "{kernel}");
        }
        assert_eq!(count(rig, launch(rig, "block_scope_in_global")), THREADS);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn readers_never_see_half_a_write() {
    on_each_target("sync", |rig| {
        for period in [1, 7, 40] {
            let lock = zeroed::<RwLock<[u32; 64]>>(rig, 1);
            run(launch(rig, "read_and_write").buffer(&lock).value(period));
            assert_eq!(lock.into_vec().unwrap().remove(0).into_inner()[63], THREADS / period);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_semaphore_lets_in_as_many_as_it_has_permits() {
    on_each_target("sync", |rig| {
        for permits in [1, 5] {
            let semaphore = rig.gpu.upload([Semaphore::new(permits)]).unwrap();
            let (inside, most) = (zeroed::<u32>(rig, 1), zeroed::<u32>(rig, 1));
            run(launch(rig, "hold_permits").buffer(&semaphore).buffer(&inside).buffer(&most));
            assert_eq!(most.to_vec().unwrap(), [permits]);
            let semaphore = semaphore.into_vec().unwrap().remove(0);
            assert_eq!(format!("{semaphore:?}"), format!("{:?}", Semaphore::new(permits)));
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn one_barrier_serves_every_grid_that_can_be_resident() {
    on_each_target("sync", |rig| {
        let largest = rig.kernel("pass_words").largest_resident_grid(BLOCK, 0).unwrap();
        let barrier = zeroed::<GridBarrier>(rig, 1);
        let pass_words = |grid: [u32; 3]| {
            let words = zeroed::<u32>(rig, (grid.iter().chain(&BLOCK).product::<u32>()) as usize);
            let launch = rig
                .launch("pass_words", grid, BLOCK)
                .buffer(&barrier)
                .buffer(&words)
                .value(101_u32);
            // SAFETY: the launch is cooperative, with a word for each thread.
            unsafe { launch.run() }.map(|_| words.to_vec().unwrap())
        };
        for grid in [[1, 1, 1], [5, 3, 2], [largest, 1, 1]] {
            assert!(pass_words(grid).unwrap().iter().all(|&word| word == 101), "{grid:?}");
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_grid_too_large_for_its_barrier_is_refused_unasked() {
    on_each_target("sync", |rig| {
        let ptx = Toolchain::new().unwrap().compile(&harness::source("sync"), rig.target).unwrap();
        let text = rig.gpu.load(ptx.text().as_bytes()).unwrap();
        let names = ["pass_words", "on_the_stack"];
        let from_cubin = names.map(|name| rig.kernel(name).clone());
        for [waits, other] in [from_cubin, names.map(|name| text.kernel(name).unwrap())] {
            let word = zeroed::<u32>(rig, 1);
            let largest = waits.largest_resident_grid(32, 0).unwrap();
            // With no rounds the kernel touches nothing, and ends even if it is launched.
            let too_large =
                || waits.launch(largest + 1, 32).buffer(&word).buffer(&word).value(0_u32);
            // SAFETY: see above.
            let refusal = unsafe { too_large().run() }.unwrap_err();
            assert!(
                matches!(refusal, Error::NotResident { largest: named, .. } if named == largest)
            );
            run(too_large().non_cooperative());

            run(other.launch(largest + 1, 32).buffer(&word));
            assert_eq!(word.to_vec().unwrap(), [32 * (largest + 1)]);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn guards_count_exactly() {
    on_each_target("sync", |rig| {
        if !rig.target.is_legacy() {
            let total = zeroed::<u32>(rig, 1);
            run(launch(rig, "guards").buffer(&total));
            assert_eq!(total.to_vec().unwrap(), [4 * THREADS]);

            let total = zeroed::<SpinMutex<u32>>(rig, 1);
            run(launch(rig, "zeroed_guards").buffer(&total));
            assert_eq!(total.into_vec().unwrap().remove(0).into_inner(), THREADS);
        }
    });
}

#[test]
#[ignore = "needs a GPU, and a CUDA toolkit in CUDA_HOME"]
fn a_barrier_in_a_compressed_fatbin_is_noticed() {
    on_each_target("sync", |rig| {
        let folder = tempfile::tempdir().unwrap();
        let cubin = Toolchain::new().unwrap().assemble(&rig.ptx, rig.target).unwrap();
        fs::write(folder.path().join("sync.cubin"), cubin.read().unwrap()).unwrap();
        let image = format!("--image3=kind=elf,sm={},file=sync.cubin", rig.gpu.architecture());
        let packed = Command::new(Path::new(&env::var("CUDA_HOME").unwrap()).join("bin/fatbinary"))
            .args(["--64", "--compress-all", "--create=sync.fatbin", &image])
            .current_dir(&folder)
            .status();
        assert!(packed.unwrap().success());
        let fatbin = fs::read(folder.path().join("sync.fatbin")).unwrap();
        assert!(fatbin.len() < cubin.read().unwrap().len() / 2, "it is not compressed");

        let waits = rig.gpu.load(&fatbin).unwrap().kernel("pass_words").unwrap();
        let word = zeroed::<u32>(rig, 1);
        // SAFETY: with no rounds the kernel touches nothing, and ends even if it is launched.
        let ending =
            unsafe { waits.launch(1 << 20, 32).buffer(&word).buffer(&word).value(0).run() };
        assert!(matches!(ending, Err(Error::NotResident { .. })), "{ending:?}");
    });
}
