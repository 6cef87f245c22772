//! The ways to write a lock, right and wrong.

use std::ops::RangeInclusive;

use bytemuck::Pod;
use itertools::Itertools;
use warplock_device::sync::Mutex;

use crate::run::{
    experiment::{Experiment, Topic},
    job::{Argument, Job, Report},
    observation::{Behaviour, Observation},
};

pub(super) const WARP: u32 = 32;

/// What frees a spin lock.
pub(super) const UNLOCKED: RangeInclusive<u32> = 0..=0;

pub(super) fn topics() -> Vec<Topic> {
    vec![
        Topic::new(
            "spin",
            "The textbook compare-and-swap lock, taken by one warp.",
            [one_warp("spin")],
        ),
        Topic::new(
            "four_threads",
            "Threads 10, 33, 57 and 80 take that lock; 33 and 57 share a warp.",
            [four_threads("four_threads")],
        ),
        Topic::new(
            "in_loop",
            "The critical section inside the loop, which rustc moves out.",
            [one_warp("in_loop")],
        ),
        Topic::new(
            "in_loop_opaque",
            "The same, in a form that rustc leaves alone.",
            [one_warp("in_loop_opaque")],
        ),
        Topic::new("no_fence", "A lock without fences.", [unordered("no_fence")]),
        Topic::new(
            "core_atomic",
            "A lock on `core::sync::atomic`, whose orderings rustc drops.",
            [unordered("core_atomic")],
        ),
        Topic::new(
            "plain_load",
            "A wait on a plain load, which is read only once.",
            [plain_load()],
        ),
        Topic::new("ticket", "A ticket lock, taken by one warp.", [ticket()]),
        Topic::new("mutex", "The library's `Mutex::with`.", [mutex(1, WARP), mutex(132, 256)]),
    ]
}

pub(super) fn word() -> Argument {
    Argument::zeroed::<u32>(1)
}

fn one_warp(kernel: &str) -> Experiment {
    Experiment::counting(Job::new(kernel, 1, WARP, [word(), word()]), 1, WARP)
        .rescued_by(0, UNLOCKED)
}

pub(super) fn four_threads(kernel: &str) -> Experiment {
    let job = Job::new(kernel, 1, 1024, [word(), Argument::zeroed::<u32>(1024)]);
    Experiment::new(job, |report| got_through(&report.buffer(1))).rescued_by(0, UNLOCKED)
}

/// Each of the four threads should have set its own word.
pub(super) fn got_through(words: &[u32]) -> Observation {
    let through: Vec<_> = words.iter().positions(|&word| word != 0).collect();
    Observation::result(
        through == [10, 33, 57, 80],
        format!("threads that got through: {through:?}"),
    )
}

fn unordered(kernel: &str) -> Experiment {
    let blocks = 1056;
    let job = Job::new(kernel, blocks, WARP, [word(), word()]);
    Experiment::counting(job, 1, blocks).expecting(Behaviour::LostUpdates).rescued_by(0, UNLOCKED)
}

fn plain_load() -> Experiment {
    Experiment::counting(Job::new("plain_load", 1, WARP, [word(), word()]), 1, 1).beyond_rescue()
}

fn ticket() -> Experiment {
    Experiment::counting(Job::new("ticket", 1, WARP, [word(), word(), word()]), 2, WARP)
        .rescued_by(1, 0..=WARP - 1)
}

fn mutex(grid: u32, block: u32) -> Experiment {
    counting_under_mutex("count", grid, block).named(format!("{grid}x{block}"))
}

/// A kernel in which every thread adds one to a `Mutex<u32>`.
pub(super) fn counting_under_mutex(kernel: &str, grid: u32, block: u32) -> Experiment {
    Experiment::new(
        Job::new(kernel, grid, block, [Argument::zeroed::<Mutex<u32>>(1)]),
        move |report| Observation::count(guarded::<u32>(report, 0).into(), (grid * block).into()),
    )
}

/// What the mutex in the buffer with this index holds.
pub(super) fn guarded<T: Pod>(report: &Report, argument: usize) -> T {
    let bytes = report.buffer::<u8>(argument);
    assert_eq!(bytes.len(), size_of::<Mutex<T>>());
    // SAFETY: there are as many bytes as it has, and any are valid for its lock's integers and for `T`.
    unsafe { bytes.as_ptr().cast::<Mutex<T>>().read_unaligned() }.into_inner()
}
