//! Happens-before, by vector clocks (Fidge 1988, Mattern 1989).
//!
//! A run takes one schedule. As in WEFT (Sharma, Bauer and Aiken, PLDI 2015), it stands for all of them if
//! each use of a barrier happens after the whole of the use before it, so that arrivals pair in one way only.
//!
//! A clock has a component for each *agent*: a warp, or a source of asynchronous operations. On a GPU, that one
//! access was executed before another does not mean that the other sees it. So a component has a tick for each [`Order`].

use crate::facts::values::{EventId, Scope};

/// What may be known of an earlier access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    /// It comes first in every schedule.
    Executed,
    /// An access that bypasses L1 would see it.
    Published,
    /// A plain load would see it.
    Visible,
    /// The async proxy would see it.
    Proxied,
    /// A fence has followed it, so a flag passes it on within the block.
    Fenced,
    /// A fence of device scope has followed it, so a flag passes it on to any block.
    Flushed,
}

use Order::*;

type Ticks = [u32; Flushed as usize + 1];

/// A point in the history of one agent. Warps are the first agents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Epoch {
    pub agent: u32,
    pub tick: u32,
}

/// One event of one warp.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub warp: usize,
    pub event: EventId,
    tick: u32,
}

/// For each agent, the last of its epochs that is sure to be past. It also carries the time in this schedule.
#[derive(Clone, Debug, Default)]
pub(super) struct Clock {
    agents: Vec<Ticks>,
    pub nanoseconds: u64,
}

impl Moment {
    pub(super) fn epoch(self) -> Epoch {
        Epoch { agent: self.warp as u32, tick: self.tick }
    }
}

impl Clock {
    /// Starts a moment of the warp whose clock this is.
    pub(super) fn tick(&mut self, warp: usize, event: EventId) -> Moment {
        let moment = Moment { warp, event, tick: self.ticks(warp) + 1 };
        self.learn(moment.epoch());
        moment
    }

    /// How many of an agent's epochs have been executed.
    pub(super) fn ticks(&self, agent: usize) -> u32 {
        self.agents.get(agent).map_or(0, |ticks| ticks[Executed as usize])
    }

    /// Notes that an epoch of this block is over.
    pub(super) fn learn(&mut self, Epoch { agent, tick }: Epoch) {
        self.grow(agent as usize + 1);
        for own in &mut self.agents[agent as usize][..=Visible as usize] {
            *own = tick.max(*own);
        }
    }

    pub(super) fn knows(&self, order: Order, Epoch { agent, tick }: Epoch) -> bool {
        self.agents.get(agent as usize).is_some_and(|ticks| ticks[order as usize] >= tick)
    }

    /// Learns all that `other` knows, as at a barrier.
    pub(super) fn join(&mut self, other: &Self) {
        self.grow(other.agents.len());
        let ticks = self.agents.as_flattened_mut().iter_mut().zip(other.agents.as_flattened());
        ticks.for_each(|(own, &other)| *own = other.max(*own));
        self.nanoseconds = self.nanoseconds.max(other.nanoseconds);
    }

    /// Meets `other` in a way that orders no memory.
    pub(super) fn join_execution(&mut self, other: &Self) {
        self.take(other, &[(Executed, Executed)]);
    }

    /// Reads a flag that was written at `release` in this block.
    pub(super) fn acquire_in_block(&mut self, release: &Self) {
        let kept = [Executed, Proxied, Fenced, Flushed].map(|order| (order, order));
        self.take(release, &kept);
        self.take(release, &[(Published, Fenced), (Visible, Fenced)]);
    }

    /// Reads a flag that another block wrote at `release`. `scope` is the narrower of the write's and the read's.
    pub(super) fn acquire_from_afar(&mut self, release: &Self, scope: Scope) {
        self.take(release, &[(Executed, Executed), (Fenced, Fenced)]);
        if scope == Scope::Device {
            self.take(release, &[(Published, Flushed), (Flushed, Flushed)]);
        }
    }

    pub(super) fn fence(&mut self, scope: Scope) {
        self.promote(Fenced, Visible);
        if scope == Scope::Device {
            self.promote(Flushed, Published);
        }
    }

    /// Drops the stale lines of L1.
    pub(super) fn invalidate(&mut self) {
        self.promote(Visible, Published);
    }

    pub(super) fn fence_proxy(&mut self) {
        self.promote(Proxied, Visible);
    }

    /// One of `moments` that some schedule puts after now.
    pub(super) fn unordered(&self, moments: &[Moment]) -> Option<Moment> {
        moments.iter().copied().find(|moment| !self.knows(Executed, moment.epoch()))
    }

    fn promote(&mut self, to: Order, from: Order) {
        for ticks in &mut self.agents {
            ticks[to as usize] = ticks[to as usize].max(ticks[from as usize]);
        }
    }

    /// For each pair, what `other` knows in the second order becomes known here in the first.
    fn take(&mut self, other: &Self, orders: &[(Order, Order)]) {
        self.grow(other.agents.len());
        for (own, other) in self.agents.iter_mut().zip(&other.agents) {
            for &(to, from) in orders {
                own[to as usize] = own[to as usize].max(other[from as usize]);
            }
        }
        self.nanoseconds = self.nanoseconds.max(other.nanoseconds);
    }

    fn grow(&mut self, agents: usize) {
        self.agents.resize(self.agents.len().max(agents), Ticks::default());
    }
}
