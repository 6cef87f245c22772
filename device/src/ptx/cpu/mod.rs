//! The CPU test bed: a thread per lane, so that tests and examples reach GPU code without a GPU.
//!
//! It checks logic, and says nothing about what a GPU does. Lanes are scheduled independently, as from
//! `sm_70` on, unless the launch is [legacy](Launch::legacy). Every scope is as wide as
//! [`System`](super::System), an asynchronous copy is done at once, and floats never flush to zero.
//! A thread outside a launch is a grid of one thread.
//!
//! Under `--cfg loom`, atomics and fences are loom's, and `model` takes the place of `loom::model`.

use core::time::Duration;
use std::sync::LazyLock;
use std::time::Instant;

pub(super) mod barrier;
#[cfg(not(loom))]
mod cell;
#[cfg(loom)]
#[path = "loom.rs"]
mod cell;
mod launch;
#[cfg_attr(loom, expect(dead_code, reason = "loom schedules the accesses itself"))]
mod lockstep;
pub(super) mod mbarrier;
mod meeting;
pub(super) mod memory;
pub(super) mod space;
mod thread;
pub(super) mod warp;

#[cfg(loom)]
pub use cell::{bounded_model, model};
pub use launch::{Launch, Runnable, launch};
pub(super) use thread::{is_legacy, place};

/// How long a thread waits at one instruction before the launch is taken to be deadlocked.
const DEADLOCK: Duration = Duration::from_secs(60);

/// How often a thread that waits looks whether the launch has failed.
const NAP: Duration = Duration::from_millis(100);

pub(super) fn yield_now() {
    thread::stop_if_failed();
    cell::yield_now();
}

/// The time since the first call. The test bed's clocks tick once a nanosecond.
pub(super) fn nanoseconds() -> u128 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos()
}
