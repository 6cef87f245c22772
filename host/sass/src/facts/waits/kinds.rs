//! The one classifier of loops, for the lints, the machine and core dumps.
//!
//! Beside the [`Wait`]s, which simulation proves to be endless, it knows by their form the retries of a sync, the spins
//! that give up, and the loops that nothing can end.

use itertools::Itertools;

use super::Wait;
use crate::facts::flow::{BlockId, LoopId};
use crate::facts::program::Program;
use crate::facts::values::{
    Access, Action, Event, EventId, EventKind, Op, Scope, Sources, Space, Value,
};
use crate::isa;

/// Why a thread that does no work goes round a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LoopKind {
    /// It repeats this read, test or request until that succeeds.
    Spin(EventId),
    /// It repeats this read until that succeeds, or a clock or a counter runs out.
    Bounded(EventId),
    /// The loop is [dead](Loops::is_dead), and does nothing.
    Idle,
}

#[derive(Clone, Copy)]
pub(crate) struct Loops<'a> {
    pub program: &'a Program<'a>,
    pub waits: &'a [Wait],
}

impl Loops<'_> {
    /// The kind of a loop for a thread in `block`, or `None` if it works there.
    pub(crate) fn kind(&self, within: LoopId, block: BlockId) -> Option<LoopKind> {
        let mut waits = self.waits.iter().filter(|wait| wait.poll.within == within);
        let wait = waits.find(|wait| wait.losers().contains(&block));
        let only_yields =
            || self.events(within).all(|(_, it)| matches!(it.kind, EventKind::Yield { .. }));
        self.retry(within)
            .or(wait.map(|wait| wait.poll.event))
            .map(LoopKind::Spin)
            .or_else(|| self.spin(within))
            .or_else(|| (only_yields() && self.is_dead(within)).then_some(LoopKind::Idle))
    }

    /// Whether the conditions of all its exits are computed before a loop starts.
    pub(crate) fn is_dead(&self, within: LoopId) -> bool {
        let (program, flow) = (self.program, &self.program.flow);
        let blocks = &flow.loops[within].blocks;
        // A loop that accesses memory and tests only arguments is the compiler's copy of a counted loop for a step of zero.
        let is_settled = |condition| {
            self.is_invariant(condition, within)
                && (program.summaries.sources(condition).has(Sources::MEMORY)
                    || self.events(within).all(|(_, event)| event.access().is_none()))
        };
        let stays = |&block: &BlockId| {
            !flow.leaves(block, within) || program.condition(block).is_some_and(is_settled)
        };
        // Texture and matrix instructions write more registers than are tracked, so a condition may change unseen.
        let is_unmodelled = |index: usize| {
            let mnemonic = isa::mnemonic(&program.kernel.instructions[index].text);
            mnemonic.starts_with('T') || mnemonic.ends_with("MMA")
        };
        blocks.iter().all(stays)
            && !blocks.iter().flat_map(|&block| flow.blocks[block].code.clone()).any(is_unmodelled)
    }

    fn events(&self, within: LoopId) -> impl Iterator<Item = (EventId, &Event)> {
        let blocks = self.program.flow.loops[within].blocks.iter();
        blocks.flat_map(|&block| self.program.events_in(block))
    }

    fn is_invariant(&self, value: Value, within: LoopId) -> bool {
        self.program.graph()[value].defined_in < self.program.flow.loops[within].header
    }

    /// Whether a failed iteration has no effect that other threads can see, apart from the `relays`: the events
    /// by which one thread passes what it polled to its block.
    fn has_no_effect(&self, within: LoopId, relays: &[EventId]) -> bool {
        self.events(within).filter(|(id, _)| !relays.contains(id)).all(|(_, event)| {
            match &event.kind {
                // A lock attempt writes the same value each time, and a lock-free retry a new one.
                EventKind::Access(access) if access.writes() => {
                    matches!(access.action, Action::Exchange | Action::CompareAndSwap { .. })
                        && access.operands().all(|operand| self.is_invariant(operand, within))
                }
                EventKind::Mbarrier(_) => event.kind.is_mbarrier_test(),
                EventKind::Barrier(_) => !relays.is_empty(),
                EventKind::ClusterArrive | EventKind::WarpgroupSync { .. } => false,
                _ => true,
            }
        })
    }

    /// The mbarrier test, or the request for registers or tensor memory, that the loop retries.
    fn retry(&self, within: LoopId) -> Option<EventId> {
        let tries = self.events(within).filter(|(_, event)| {
            event.kind.is_mbarrier_test()
                || matches!(event.kind, EventKind::SetRegisters { .. } | EventKind::TensorMemory(_))
        });
        let tries = tries.collect_vec();
        // An outer loop contains the inline first try of each wait inside it, and is no retry loop itself.
        let is_own = |(_, it): &(_, &Event)| {
            self.program.flow.blocks[it.block].innermost_loop == Some(within)
        };
        tries
            .first()
            .filter(|_| tries.iter().all(is_own) && self.has_no_effect(within, &[]))
            .map(|it| it.0)
    }

    /// A read from a loop-invariant address on which the loop's exit depends.
    fn spin(&self, within: LoopId) -> Option<LoopKind> {
        let (program, graph) = (self.program, self.program.graph());
        let made_from = |roots: Vec<Value>| {
            let mut parts = program.slice(roots, |value| !self.is_invariant(value, within));
            parts.retain(|&value| !self.is_invariant(value, within));
            parts
        };
        let reads =
            |parts: &[Value]| parts.iter().filter_map(|&it| program.reader(it)).collect_vec();
        // In SASS a volatile access to shared memory looks like an ordinary one. If the compiler left it in the
        // loop, it was volatile.
        let is_shared = |read: &EventId| program.access(*read).space == Space::Shared;
        let is_strong = |read: &EventId| program.access(*read).scope != Scope::Thread;
        let leaves = |&&block: &&BlockId| program.flow.leaves(block, within);
        let exits = program.flow.loops[within].blocks.iter().filter(leaves);
        let tested = made_from(exits.filter_map(|&block| program.condition(block)).collect());

        // One thread may poll for its block, and tell the others through shared memory or a barrier.
        let relayed = self.events(within).filter_map(|(id, event)| {
            let passed_on = match event.kind {
                EventKind::Access(Access {
                    action: Action::Store,
                    space: Space::Shared,
                    data,
                    ..
                }) => data[0],
                EventKind::Barrier(barrier) => barrier.reduction?.predicate,
                _ => return None,
            };
            Some((id, reads(&made_from(vec![passed_on])).into_iter().find(is_strong)?))
        });
        let (relays, relayed): (Vec<_>, Vec<_>) = relayed.unzip();
        let is_relayed = reads(&tested).iter().any(is_shared)
            || tested.iter().any(|&it| graph[it].op == Op::Outcome);
        let own = || reads(&tested).into_iter().find(|read| is_strong(read) || is_shared(read));
        let poll = relayed.first().copied().filter(|_| is_relayed).or_else(own)?;

        let mut accesses = self.events(within).filter_map(|(_, event)| event.access());
        let stands_still = accesses.all(|access| self.is_invariant(access.address, within));
        let runs_out = |&value: &Value| {
            graph[value].op == Op::Clock
                || graph.phi(value).is_some()
                    && graph.inputs(value).any(|it| graph[it].op == Op::Add)
        };
        let kind = if tested.iter().any(runs_out) { LoopKind::Bounded } else { LoopKind::Spin };
        (stands_still && self.has_no_effect(within, &relays)).then(|| kind(poll))
    }
}
