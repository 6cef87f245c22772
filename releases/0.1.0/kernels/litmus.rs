//! Litmus tests: what one block can see of another's stores, with each kind of fence.
//!
//! A thread and its partner in the next block share two words, and run a test on them round after round.
//! Each store is of the round's number, so nothing is reset between rounds and no thread waits for another.
//! Every round also adds to a random word of a large array, which keeps the memory system under stress.

#![no_std]
#![feature(abi_ptx)]

use warplock_device::{
    atomic::{
        Atomic, Block, Device,
        Ordering::{self, Acquire, Relaxed, Release, SeqCst},
        fence,
    },
    ptx,
};

const THREADS: usize = 132 * 256;
const ROUNDS: usize = 2048;

/// A word with a cache line to itself, so that it travels alone.
#[derive(Debug)]
#[repr(C, align(128))]
struct Line(Atomic<u32>);

/// The memory of one test, which starts as zeros. The host knows its size.
#[derive(Debug)]
#[repr(C)]
pub struct Arena {
    /// The two words of a pair lie far apart: neighbouring lines were not seen to overtake each other.
    words: [[Line; THREADS / 2]; 2],
    stress: [Atomic<u32>; 1 << 20],
    /// What each thread read in each round of store buffering.
    log: [[[Atomic<u32>; THREADS / 2]; 2]; ROUNDS],
}

impl Arena {
    fn words_of(&self, pair: usize) -> [&Atomic<u32>; 2] {
        [&self.words[0][pair].0, &self.words[1][pair].0]
    }
}

/// How many reads were stale and how many fresh. A round in which a thread did not meet its partner counts
/// as neither.
#[derive(Debug)]
#[repr(C)]
pub struct Histogram {
    stale: Atomic<u32>,
    fresh: Atomic<u32>,
}

/// What keeps a thread's two accesses in order.
#[derive(Clone, Copy)]
enum Guard {
    Nothing,
    BlockFence,
    DeviceFence,
    /// The orderings of the store and the load themselves.
    Orderings(Ordering, Ordering),
}

impl Guard {
    #[inline(always)]
    fn fence(self) {
        match self {
            Self::BlockFence => fence(SeqCst, Block),
            Self::DeviceFence => fence(SeqCst, Device),
            Self::Nothing | Self::Orderings(..) => {}
        }
    }

    #[inline(always)]
    fn orderings(self) -> (Ordering, Ordering) {
        if let Self::Orderings(store, load) = self { (store, load) } else { (Relaxed, Relaxed) }
    }
}

/// This thread's pair, and which of the two it is.
fn place() -> (usize, usize) {
    let block = ptx::block_idx().x as usize;
    (block / 2 * 256 + ptx::thread_idx().x as usize, block % 2)
}

/// Runs `test` for rounds 1 and up. It says whether it read a stale value, if it can tell.
#[inline(always)]
fn repeat(arena: &Arena, histogram: &Histogram, mut test: impl FnMut(u32) -> Option<bool>) {
    let (mut stale, mut fresh, mut round) = (0, 0, 0);
    let mut random = ptx::block_idx().x << 8 | ptx::thread_idx().x;
    while round < ROUNDS as u32 {
        // Hiding the count keeps the loop from being unrolled.
        round = ptx::opaque(round + 1);
        random = random.wrapping_mul(0x9e37_79b9).wrapping_add(round);
        arena.stress[random as usize >> 12].store_add(1, Relaxed);
        let outcome = test(round);
        stale += u32::from(outcome == Some(true));
        fresh += u32::from(outcome == Some(false));
    }
    histogram.stale.store_add(stale, Relaxed);
    histogram.fresh.store_add(fresh, Relaxed);
}

/// One thread stores data and then a flag, and the other loads the flag and then the data. The read is
/// stale if the data is older than the flag.
#[inline(always)]
fn message_passing(arena: &Arena, histogram: &Histogram, guard: Guard) {
    let ((pair, side), (store, load)) = (place(), guard.orderings());
    let [data, flag] = arena.words_of(pair);
    repeat(arena, histogram, |round| {
        if side == 0 {
            data.store(round, Relaxed);
            guard.fence();
            flag.store(round, store);
            return None;
        }
        let flagged = flag.load(load);
        guard.fence();
        let is_stale = data.load(Relaxed) < flagged;
        (is_stale || (1..ROUNDS as u32).contains(&flagged)).then_some(is_stale)
    });
}

/// Each thread stores to its own word and then loads the other's. [`store_buffering_tally`] reads the log.
#[inline(always)]
fn store_buffering(arena: &Arena, histogram: &Histogram, guard: Guard) {
    let ((pair, side), (store, load)) = (place(), guard.orderings());
    let (mine, theirs) = (&arena.words[side][pair].0, &arena.words[1 - side][pair].0);
    repeat(arena, histogram, |round| {
        mine.store(round, store);
        guard.fence();
        arena.log[round as usize - 1][side][pair].store(theirs.load(load), Relaxed);
        None
    });
}

/// For each load, takes the partner's first store that it missed. The reads are stale if the load after
/// that store missed this thread's store too, which no interleaving of the two threads can explain.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn store_buffering_tally(arena: &Arena, histogram: &Histogram) {
    let (pair, side) = place();
    repeat(arena, histogram, |round| {
        let seen = arena.log[round as usize - 1][side][pair].load(Relaxed);
        let is_stale = arena.log.get(seen as usize)?[1 - side][pair].load(Relaxed) < round;
        (is_stale || seen > 0).then_some(is_stale)
    });
}

/// The two threads take a lock in turn, whose free value counts the turns. The holder reads and writes the
/// count in plain memory too, and the read is stale if the two differ.
#[inline(always)]
fn hand_over(arena: &Arena, histogram: &Histogram, guard: Guard) {
    const HELD: u32 = u32::MAX;
    let ((pair, side), (store, load)) = (place(), guard.orderings());
    let [data, lock] = arena.words_of(pair);
    let mut turn = side as u32;
    repeat(arena, histogram, |_| {
        lock.compare_exchange(turn, HELD, load, Relaxed).ok()?;
        guard.fence();
        // SAFETY: the lock guards the word. Where it lacks the fences for that, the race is what is on show.
        let is_stale = unsafe { data.as_ptr().replace(turn + 1) } != turn;
        guard.fence();
        lock.store(turn + 1, store);
        turn += 2;
        Some(is_stale)
    });
}

macro_rules! kernels {
    ($($name:ident: $test:ident, $guard:expr;)*) => {$(
        /// Runs one test with one kind of fence, and counts its outcomes.
        #[unsafe(no_mangle)]
        pub extern "ptx-kernel" fn $name(arena: &Arena, histogram: &Histogram) {
            $test(arena, histogram, $guard);
        }
    )*};
}

kernels! {
    message_passing_no_fence: message_passing, Guard::Nothing;
    message_passing_block_fence: message_passing, Guard::BlockFence;
    message_passing_device_fence: message_passing, Guard::DeviceFence;
    message_passing_acq_rel: message_passing, Guard::Orderings(Release, Acquire);
    store_buffering_no_fence: store_buffering, Guard::Nothing;
    store_buffering_block_fence: store_buffering, Guard::BlockFence;
    store_buffering_device_fence: store_buffering, Guard::DeviceFence;
    store_buffering_acq_rel: store_buffering, Guard::Orderings(Release, Acquire);
    store_buffering_seq_cst: store_buffering, Guard::Orderings(SeqCst, SeqCst);
    hand_over_no_fence: hand_over, Guard::Nothing;
    hand_over_block_fence: hand_over, Guard::BlockFence;
    hand_over_device_fence: hand_over, Guard::DeviceFence;
    hand_over_acq_rel: hand_over, Guard::Orderings(Release, Acquire);
}
