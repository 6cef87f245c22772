//! In a run that has stalled: which warps owe the signal that others wait for, and where they went instead.

use itertools::Itertools;

use super::Run;
use super::warp::{Group, Read, State};
use crate::facts::flow::BlockId;
use crate::facts::values::{EventId, EventKind};
use crate::facts::words::Word;
use crate::machine::fault::WrongTurn;
use crate::stall::{Awaited, Phase};

#[derive(Default)]
pub(super) struct Debt {
    pub warps: Vec<usize>,
    /// The signal that one of them would have given.
    pub signal: Option<EventId>,
    /// Where they turned away from it, unless it is still ahead of them.
    pub turn: Option<WrongTurn>,
}

impl Run<'_> {
    /// What the other warps of its block owe to one that spins on `read`.
    pub(super) fn debt(&self, warp: usize, read: &Read, awaited: Awaited) -> Debt {
        let lacks_arrivals = awaited.phase().is_some_and(Phase::lacks_arrivals);
        if !lacks_arrivals && awaited.phase().is_some_and(|it| it.owed < 0) {
            return Debt::default();
        }
        let signals = self.signals_for(read, awaited);
        let mbarrier = self.mbarriers.get(&read.location).filter(|_| lacks_arrivals);
        let arrived = mbarrier.iter().flat_map(|it| &it.arrivals).map(|it| it.warp).collect_vec();
        let is_waiting = |group: &Group| {
            let State::Spinning(reads) = &group.state else { return false };
            reads.iter().any(|it| it.location == read.location)
        };
        let block = self.warps_of(self.rank(warp)).collect_vec();
        let able = block.iter().filter(|other| !arrived.contains(other)).filter_map(|&other| {
            let mut groups = self.warps[other].groups.iter().filter(|it| !is_waiting(it));
            Some((other, groups.find_map(|group| self.signal_ahead(&signals, group.block))?))
        });
        let (warps, ahead): (Vec<_>, Vec<_>) = able.unzip();
        // In a cluster, the arrivals may be up to another block.
        if !warps.is_empty() || !lacks_arrivals || self.world.shape.cluster_size() > 1 {
            return Debt { warps, signal: ahead.first().copied(), turn: None };
        }

        // Nobody can still arrive. Those that did so in earlier phases were meant to, or else those that came nearest.
        let owes = |warp: &usize| {
            !arrived.contains(warp) && !self.warps[*warp].groups.iter().any(is_waiting)
        };
        let has_signalled = |warp: &usize| {
            signals
                .iter()
                .any(|&id| self.trace.events[id] >> (warp % self.world.shape.warps()) & 1 == 1)
        };
        let mut warps = block.iter().copied().filter(owes).filter(has_signalled).collect_vec();
        let turn = self.last_turn(&signals, if warps.is_empty() { &block } else { &warps });
        let turn =
            turn.filter(|it| it.lanes.is_some() || it.warps.iter().any(|it| !arrived.contains(it)));
        if warps.is_empty() {
            warps.extend(turn.iter().flat_map(|it| &it.warps).copied().filter(owes));
        }
        let signal = turn.as_ref().and_then(|it| self.signal_ahead(&signals, it.branch));
        Debt { warps, signal, turn }
    }

    /// The last branch in the code at which some of `warps` took a way that leads to none of `signals`. Every role
    /// turns away from another's signals somewhere, and the one that came nearest was meant to give them.
    pub(super) fn last_turn(&self, signals: &[EventId], warps: &[usize]) -> Option<WrongTurn> {
        let leads_on = |block| self.signal_ahead(signals, block).is_some();
        let edges = self.trace.edges.iter().sorted_by_key(|(edge, _)| **edge).rev();
        let mut turns = edges.filter_map(|(&(branch, to), threads)| {
            let lanes = |warp: usize| {
                (0..32)
                    .filter(|lane| threads.contains(warp * 32 + lane))
                    .fold(0, |all, lane| all | 1 << lane)
            };
            let turned =
                warps.iter().map(|&warp| (warp, lanes(warp))).filter(|&(_, lanes)| lanes != 0);
            let (warps, lanes): (Vec<_>, Vec<u32>) = turned.unzip();
            let lanes = lanes.into_iter().all_equal_value().ok().filter(|&it| it != u32::MAX);
            (!warps.is_empty() && leads_on(branch) && !leads_on(to)).then_some(WrongTurn {
                branch,
                warps,
                lanes,
            })
        });
        turns.next()
    }

    fn signal_ahead(&self, signals: &[EventId], from: BlockId) -> Option<EventId> {
        let program = self.setup.slice.program;
        signals.iter().copied().find(|&id| program.flow.can_reach(from, program.block_of(id)))
    }

    /// The events that could end the wait, and may be on the word that `read` polls.
    fn signals_for(&self, read: &Read, awaited: Awaited) -> Vec<EventId> {
        let program = self.setup.slice.program;
        let known = self.mbarriers.get(&read.location).map(|mbarrier| &mbarrier.signallers);
        let offset = |address| program.graph().without_offset(address).1;
        let is_signal =
            |id: EventId| match (&program.event(read.event).kind, &program.event(id).kind) {
                (EventKind::Mbarrier(wait), EventKind::Mbarrier(other)) => {
                    known.is_some_and(|known| known.contains(&id))
                        || offset(wait.address) == offset(other.address)
                }
                (EventKind::Access(poll), EventKind::Access(other)) => {
                    Word::of(program, poll).is_touched_by(program, other)
                }
                _ => false,
            };
        awaited.signals(program, Some(read.event)).into_iter().filter(|&id| is_signal(id)).collect()
    }
}
