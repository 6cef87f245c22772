//! A kernel's control flow and data flow together, which the later layers query.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::facts::flow::{BlockId, Flow};
use crate::facts::paths::Memo;
use crate::facts::values::{
    Access, Event, EventId, EventKind, Graph, Op, Ordering, ReconvergencePoint, Relays, Summaries,
    Value, Values,
};
use crate::ids::ids;
use crate::limits;
use crate::undecided::Undecided;
use crate::{Kernel, Label};

#[derive(Debug)]
pub(crate) struct Program<'a> {
    pub kernel: &'a Kernel,
    pub flow: Flow,
    pub values: Values,
    pub summaries: Summaries,
    pub memo: RefCell<Memo>,
    /// The first thing that could not be settled.
    pub undecided: OnceCell<Undecided>,
    openings: OnceCell<HashMap<ReconvergencePoint, Vec<EventId>>>,
    budget: Cell<usize>,
}

impl<'a> Program<'a> {
    pub(crate) fn new(kernel: &'a Kernel, flow: Flow) -> Self {
        let follow = |flow, relays: &Relays| {
            let values = Values::new(kernel, &flow, relays, &FxHashSet::default());
            Self::with_values(kernel, flow, values)
        };
        let plain = follow(flow, &Relays::default());
        let relays = Relays::find(&plain.flow, &plain.values, &plain.summaries);
        if relays.is_empty() { plain } else { follow(plain.flow, &relays) }
    }

    pub(crate) fn with_values(kernel: &'a Kernel, flow: Flow, values: Values) -> Self {
        let summaries = Summaries::new(&flow, &values);
        let size: usize = flow.blocks.iter().map(|block| block.code.len()).sum();
        let undecided = flow.undecided.clone().or_else(|| values.undecided.clone());
        Self {
            undecided: undecided.map(OnceCell::from).unwrap_or_default(),
            kernel,
            flow,
            values,
            summaries,
            memo: RefCell::default(),
            openings: OnceCell::new(),
            budget: Cell::new(limits::PATH_STEPS.0 + limits::PATH_STEPS.1 * size),
        }
    }

    /// Takes steps from the budget. A search stops when this returns false.
    pub(crate) fn spend(&self, steps: usize) -> bool {
        self.budget.update(|left| left.saturating_sub(steps));
        self.budget.get() > 0
    }

    /// Keeps the kernel from being called clean.
    pub(crate) fn give_up(&self, instruction: usize, reason: impl Into<String>) {
        self.undecided.get_or_init(|| Undecided::at(instruction, reason));
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.values.graph
    }

    pub(crate) fn event(&self, id: EventId) -> &Event {
        &self.values.events[id]
    }

    pub(crate) fn block_of(&self, event: EventId) -> BlockId {
        self.event(event).block
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = (EventId, &Event)> {
        self.values.events.iter_enumerated()
    }

    pub(crate) fn events_in(&self, block: BlockId) -> impl Iterator<Item = (EventId, &Event)> {
        ids(self.values.blocks[block].events.clone()).map(|id| (id, self.event(id)))
    }

    pub(crate) fn accesses(&self) -> impl Iterator<Item = (EventId, &Access)> {
        self.events().filter_map(|(id, event)| Some((id, event.access()?)))
    }

    pub(crate) fn accesses_in(&self, block: BlockId) -> impl Iterator<Item = (EventId, &Access)> {
        self.events_in(block).filter_map(|(id, event)| Some((id, event.access()?)))
    }

    /// The events that name a reconvergence point.
    pub(crate) fn openings(&self, point: ReconvergencePoint) -> &[EventId] {
        let opening = |(id, event): (_, &Event)| match event.kind {
            EventKind::Open(point) => Some((point, id)),
            _ => None,
        };
        let all = self.openings.get_or_init(|| self.events().filter_map(opening).into_group_map());
        all.get(&point).map_or(&[], Vec::as_slice)
    }

    /// The access that an event is known to be.
    pub(crate) fn access(&self, id: EventId) -> &Access {
        let EventKind::Access(access) = &self.event(id).kind else {
            unreachable!("event {id:?} is not an access")
        };
        access
    }

    /// Whether an access or a fence has system scope. The other layers do not tell that from the device's.
    pub(crate) fn is_for_system(&self, id: EventId) -> bool {
        self.kernel.instructions[self.event(id).instruction].text.contains(".SYS")
    }

    /// Whether it has a fence or an atomic that reaches the host and other GPUs, if it has any of those.
    pub(crate) fn talks_to_system(&self) -> Option<bool> {
        let orderings = self.events().filter(|(_, event)| {
            matches!(event.kind, EventKind::Fence(_))
                || event.access().is_some_and(Access::is_atomic)
        });
        orderings.map(|(id, _)| self.is_for_system(id)).max()
    }

    /// The access whose result `value` is, if it is one.
    pub(crate) fn reader(&self, value: Value) -> Option<EventId> {
        let Op::Read { event, .. } = self.graph()[value].op else { return None };
        Some(event)
    }

    pub(crate) fn condition(&self, block: BlockId) -> Option<Value> {
        self.values.blocks[block].condition
    }

    /// The condition on an edge, and the truth value that takes it.
    pub(crate) fn edge_condition(&self, from: BlockId, to: BlockId) -> Option<(Value, bool)> {
        Some((self.condition(from)?, self.flow.blocks[from].successors[0] == to))
    }

    /// Each `griddepcontrol.wait`, with its predicate.
    pub(crate) fn dependency_waits(&self) -> impl Iterator<Item = (EventId, Value)> {
        self.events().filter_map(|(id, event)| match event.kind {
            EventKind::Ordering { guard, ordering: Ordering::DependencyWait } => Some((id, guard)),
            _ => None,
        })
    }

    /// The conditions that every path to `block` has met, nearest first.
    pub(crate) fn conditions_met(
        &self,
        block: BlockId,
    ) -> impl Iterator<Item = (Value, bool)> + '_ {
        self.flow.branches_taken(block).filter_map(|(from, to)| self.edge_condition(from, to))
    }

    /// Whether a branch depends on what an access reads.
    pub(crate) fn is_tested(&self, access: &Access) -> bool {
        access.results().any(|result| self.summaries.is_tested(result))
    }

    /// A block before all of `events`, and outside every loop round them.
    pub(crate) fn block_before(&self, events: &[EventId]) -> BlockId {
        let flow = &self.flow;
        // The test saves a walk up the tree for each event, which would be quadratic.
        let first = events
            .iter()
            .map(|&id| self.block_of(id))
            .reduce(|a, b| if flow.dominates(a, b) { a } else { flow.common_dominator(a, b) })
            .unwrap_or_default();
        flow.loops_around(first)
            .last()
            .map_or(first, |outermost| flow.blocks[flow.loops[outermost].header].dominator)
    }

    /// Whether a thread can meet one event and then the other without going round a loop.
    pub(crate) fn precedes(&self, first: EventId, second: EventId) -> bool {
        let (from, to) = (self.block_of(first), self.block_of(second));
        first < second
            && self.spend((to - from).index() / 16 + 1)
            && self.flow.leads_forward(from, to)
    }

    /// The events that [precede](Self::precedes) any of `targets`.
    pub(crate) fn leading_to(&self, targets: &FixedBitSet) -> FixedBitSet {
        let mut events = FixedBitSet::with_capacity(self.values.events.len());
        let mut leads_on = FixedBitSet::with_capacity(self.flow.blocks.len());
        for block in self.flow.blocks.indices().rev() {
            let mut is_ahead = leads_on[block.index()];
            let own = &self.values.blocks[block].events;
            for event in (own.start.index()..own.end.index()).rev() {
                events.set(event, is_ahead);
                is_ahead |= targets.contains(event);
            }
            leads_on
                .extend(self.flow.entries(block).iter().filter(|_| is_ahead).map(|it| it.index()));
        }
        events
    }

    /// The events that any of `sources` [precedes](Self::precedes).
    pub(crate) fn following(&self, sources: &FixedBitSet) -> FixedBitSet {
        let mut events = FixedBitSet::with_capacity(self.values.events.len());
        let mut has_passed = FixedBitSet::with_capacity(self.flow.blocks.len());
        for block in self.flow.blocks.indices() {
            let mut is_behind = self.flow.entries(block).iter().any(|it| has_passed[it.index()]);
            for (event, _) in self.events_in(block) {
                events.set(event.index(), is_behind);
                is_behind |= sources.contains(event.index());
            }
            has_passed.set(block.index(), is_behind);
        }
        events
    }

    /// `roots` and what they are made from, in ascending order, going only into values that `expand` accepts.
    pub(crate) fn slice(
        &self,
        roots: impl IntoIterator<Item = Value>,
        expand: impl FnMut(Value) -> bool,
    ) -> Vec<Value> {
        self.slice_with(roots, expand, |_| None)
    }

    /// The same, and on through relays to what was told.
    pub(crate) fn slice_through_relays(
        &self,
        roots: impl IntoIterator<Item = Value>,
        expand: impl FnMut(Value) -> bool,
    ) -> Vec<Value> {
        self.slice_with(roots, expand, |value| self.graph().told(value))
    }

    fn slice_with(
        &self,
        roots: impl IntoIterator<Item = Value>,
        mut expand: impl FnMut(Value) -> bool,
        further: impl Fn(Value) -> Option<Value>,
    ) -> Vec<Value> {
        let mut seen = FxHashSet::default();
        let mut pending: Vec<Value> = roots.into_iter().collect();
        while let Some(value) = pending.pop() {
            if seen.insert(value) && expand(value) && self.spend(1) {
                pending.extend(self.graph().inputs(value).chain(further(value)));
            }
        }
        let mut slice: Vec<Value> = seen.into_iter().collect();
        slice.sort_unstable();
        slice
    }

    /// Labels an event. Inside a wrapper with no branches, such as `atomicCAS` in a debug build, it
    /// labels the call.
    pub(crate) fn label(&self, event: EventId, text: impl Into<Cow<'static, str>>) -> Label {
        let Event { block, instruction, .. } = *self.event(event);
        let code = &self.kernel.instructions;
        let branches = |at: usize| {
            let start = code[..=at].iter().rposition(|line| line.function.is_some());
            start.is_none_or(|start| {
                let mut rest = code[start + 1..].iter().take_while(|line| line.function.is_none());
                rest.any(|line| line.class.is_control() && line.is_conditional())
            })
        };
        let mut places = std::iter::once(instruction).chain(self.flow.call_sites(block));
        Label::new(
            self.kernel,
            places
                .find(|&at| self.flow.blocks[block].copy == 0 || branches(at))
                .unwrap_or(instruction),
            text,
        )
    }
}
