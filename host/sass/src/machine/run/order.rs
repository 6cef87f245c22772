//! Which events come before which in every schedule, by vector clocks (Fidge 1988, Mattern 1989).
//!
//! A run takes one schedule. As in WEFT (Sharma, Bauer and Aiken, PLDI 2015), it stands for all of them if
//! each use of a barrier happens after the whole of the use before it, so that arrivals pair in one way only.

use crate::facts::values::EventId;

/// One event of one warp.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub warp: usize,
    pub event: EventId,
    tick: u32,
}

/// For each warp, the last of its moments that is sure to be past. It also carries the time in this schedule.
#[derive(Clone, Debug, Default)]
pub(super) struct Clock {
    ticks: Vec<u32>,
    pub nanoseconds: u64,
}

impl Clock {
    /// Starts a moment of the warp whose clock this is.
    pub(super) fn tick(&mut self, warp: usize, event: EventId) -> Moment {
        self.ticks.resize(self.ticks.len().max(warp + 1), 0);
        self.ticks[warp] += 1;
        Moment { warp, event, tick: self.ticks[warp] }
    }

    pub(super) fn join(&mut self, other: &Self) {
        self.ticks.resize(self.ticks.len().max(other.ticks.len()), 0);
        self.ticks.iter_mut().zip(&other.ticks).for_each(|(own, &other)| *own = other.max(*own));
        self.nanoseconds = self.nanoseconds.max(other.nanoseconds);
    }

    /// One of `moments` that some schedule puts after now.
    pub(super) fn unordered(&self, moments: &[Moment]) -> Option<Moment> {
        let is_past =
            |moment: &Moment| self.ticks.get(moment.warp).is_some_and(|&tick| tick >= moment.tick);
        moments.iter().copied().find(|moment| !is_past(moment))
    }
}
