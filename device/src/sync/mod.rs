//! Locks, a semaphore and barriers that cannot deadlock a warp.
//!
//! | To | Use |
//! |---|---|
//! | change data that is too wide for an atomic | [`Mutex`] |
//! | read it often and change it rarely | [`RwLock`] |
//! | let a limited number of threads in | [`Semaphore`] |
//! | wait for a number of arrivals, again and again or once | [`Barrier`], [`Latch`] |
//! | wait for those of a block that are still at work | [`Participant`] |
//! | wait for the whole grid | [`GridBarrier`] |
//! | hold a guard, or study a classic lock | [`raw`] |
//! | write a wait of your own | [`Backoff`] |
//!
//! All work in global and shared memory, and those without a count are valid as zero bytes. A lock takes a scope, which is
//! [`Device`] unless you name one. [`Block`] makes a lock in shared memory faster, and is taken as
//! `Device` anywhere else, where it would not be safe.
//!
//! # Legacy targets
//!
//! From PTX below `sm_70`, a lane that leaves a loop waits there for the rest of its warp. If it holds a
//! lock that they want, the warp is stuck. The forms that take a closure run it inside the loop, and work
//! on every target. Those that return with the lock held are a compile error there.
//!
//! # Nesting
//!
//! From `sm_70` on, a closure may take other locks, if all threads take them in one order.
//!
//! On a legacy target, a lane keeps its place in one queue while another lane of its warp runs a closure.
//! So locks nest only by level: divide them into levels, take them from the outermost level in, and let
//! each call in the source take locks of one level. A table's lock and then an allocator's is fine. Two
//! accounts of one array are not: use [`Mutex::with_both`] or [`Mutex::with_all`].
//!
//! On any target, a closure must not wait for lanes that may be waiting for its lock, as a barrier or a
//! shuffle with a fixed mask does.
//!
//! [`Block`]: crate::atomic::Block
//! [`Device`]: crate::atomic::Device

mod arrivals;
mod barrier;
pub mod checked;
mod exclusive;
mod grid_barrier;
mod guarded;
mod mutex;
mod once;
pub mod raw;
mod rooms;
mod rwlock;
mod semaphore;
mod target;
mod tickets;
mod turns;
pub(crate) mod wait;
mod word;

pub use crate::backoff::Backoff;
pub(crate) use barrier::Counter;
pub use barrier::{Arrival, Barrier, Latch, Participant};
pub use grid_barrier::GridBarrier;
pub use mutex::{Mutex, SameMutex, TimedOut};
pub(crate) use rooms::Rooms;
pub use rwlock::{ReadGuard, RwLock, WriteGuard};
pub use semaphore::Semaphore;
