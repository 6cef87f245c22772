//! The two loops in which a thread waits for its turn.
//!
//! Both are given the number of places that the thread is from the front of a queue, which is zero when
//! its turn has come, and a `poll` that reads it again.

use super::once::Once;
use crate::ptx::{self, is_legacy, pause};

/// Lanes that are done stay with the rest of their warp until no queue has moved for this many cycles.
const PATIENCE: u32 = 20_000;

/// The longest that `nanosleep` sleeps, in nanoseconds.
const LONGEST_SLEEP: u32 = 1_000_000;

/// How long a thread sleeps for its place in a queue.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// The places at the front whose threads do not sleep.
    pub(super) awake: u32,
    /// Nanoseconds for each place after those.
    pub(super) step: u32,
}

impl Pace {
    /// For a lock that has one holder at a time: a third of a hand-over, as a sleep may take twice as long.
    #[inline(always)]
    pub(crate) fn of<L>(lock: &L) -> Self {
        Self { awake: 1, step: if ptx::is_shared(lock) { 32 } else { 256 } }
    }

    #[inline(always)]
    fn sleep_at(self, places: u32) -> u32 {
        // In two steps, so that with one awake it is a bare subtraction.
        let behind = (places - 1).saturating_sub(self.awake - 1);
        behind.min(LONGEST_SLEEP / self.step) * self.step
    }
}

/// Returns when the turn has come. On a legacy target only one lane of a warp may wait like this.
#[inline(always)]
pub(crate) fn until_turn(mut places: u32, pace: Pace, mut poll: impl FnMut() -> u32) {
    while places != 0 {
        pause(pace.sleep_at(places));
        places = poll();
    }
}

/// Runs `section` when the turn has come, inside the loop, so that no lane leaves it with a lock held.
///
/// On a legacy target the loop must end in a vote, which LLVM can neither copy nor see through. That keeps
/// `section` inside, and leaves one back edge. Of several, ptxas makes nested loops, and parks lanes that
/// have a ticket at the end of the inner one.
///
/// On later targets lanes that are done stay as well, since a warp that keeps together halves the cost of
/// contention for many locks.
#[inline(always)]
pub(crate) fn in_turn<F: FnOnce() -> R, R>(
    mut places: u32,
    pace: Pace,
    mut poll: impl FnMut() -> u32,
    section: F,
) -> R {
    let mut section = Once::new(section);
    let mut is_waiting = true;
    let (entered, mut last_move) =
        if is_legacy() { (ptx::activemask(), 0) } else { (0, ptx::clock()) };
    loop {
        if ptx::opaque(is_waiting && places == 0) {
            // SAFETY: `is_waiting` is never true again.
            unsafe { section.run(|section| section()) };
            is_waiting = false;
        }
        is_waiting = ptx::opaque(is_waiting);
        if !is_legacy() {
            if !ptx::vote_any_here::<F>(is_waiting) {
                break;
            }
            // Lanes that sleep in one instruction wake with the first of them, so LLVM must not split it.
            pause(ptx::opaque(if is_waiting { pace.sleep_at(places) } else { LONGEST_SLEEP }));
        }
        let before = places;
        if ptx::opaque(is_waiting) {
            places = poll();
        }
        let stays = if is_legacy() {
            // SAFETY: the lanes that entered together reconverge here, and leave together.
            unsafe { ptx::vote_any(entered, is_waiting) }
        } else {
            // A lane that is done may hold an outer lock, for which the others' queues are waiting.
            let now = ptx::clock();
            if ptx::vote_any_here::<F>(places != before) {
                last_move = now;
            }
            ptx::opaque(is_waiting || now.wrapping_sub(last_move) <= PATIENCE)
        };
        if !stays {
            break;
        }
    }
    // SAFETY: a lane leaves the loop only when it is no longer waiting.
    unsafe { section.result() }
}
