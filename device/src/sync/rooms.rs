//! Two rooms, of which one at a time has threads in it, and then any number.
//!
//! See Blelloch, Cheng and Gibbons, "Scalable Room Synchronizations", 2003. When a room has emptied, the first in line at
//! either door lets in all who wait there. So the longer the lines, the more threads share each change of room.

use bytemuck::Zeroable;

use super::wait::{self, Pace};
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{self, Atomic, Device};
use crate::ptx;

/// All its counts are compared in their low 32 bits, as fewer threads than that can run at once.
#[repr(C)]
pub(crate) struct Rooms {
    /// The threads that have come to each door.
    arrived: [Line; 2],
    /// How many of those have been let in: a half for each room.
    admitted: Line,
    /// The threads that have left either room.
    departed: Line,
}

/// A word that fills a line of the cache, so that it delays no other.
#[repr(C, align(128))]
struct Line(Atomic<u64>);

// SAFETY: no thread has come.
unsafe impl Zeroable for Rooms {}

impl Rooms {
    /// Runs `visit` in `room`, which is 0 or 1. What was done in a room before it emptied happens before that.
    ///
    /// It waits only for threads that are in this call, so `visit` must not wait. It is safe on every target.
    #[inline(always)]
    pub(crate) fn with<R>(&self, room: usize, visit: impl FnOnce() -> R) -> R {
        let mut admitted = self.admitted.0.load(Relaxed);
        let ticket = self.arrived[room].0.fetch_add_alone(1, Relaxed) as u32;
        let poll = || {
            if ptx::opaque(halves(admitted)[room] == ticket) {
                self.try_open(room, admitted);
            }
            admitted = self.admitted.0.load(Relaxed);
            (halves(admitted)[room].wrapping_sub(ticket).cast_signed() <= 0).into()
        };
        wait::in_turn(1, Pace::of(self), poll, || {
            atomic::fence(Acquire, Device);
            let result = visit();
            self.departed.0.store_add(1, Release);
            result
        })
    }

    /// Lets in all who wait for `room`, if all that were `admitted` have left.
    #[inline(always)]
    fn try_open(&self, room: usize, admitted: u64) {
        let arrived = self.arrived[room].0.load(Relaxed) as u32;
        let mut counts = halves(admitted);
        if self.departed.0.load(Acquire) as u32 == counts[0].wrapping_add(counts[1]) {
            counts[room] = arrived;
            let opened = u64::from(counts[1]) << 32 | u64::from(counts[0]);
            // It fails if the other room has opened first.
            let _ = self.admitted.0.compare_exchange(admitted, opened, Release, Relaxed);
        }
    }
}

#[inline(always)]
fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}
