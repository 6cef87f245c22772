//! The part of a kernel that decides who waits for whom.
//!
//! This is Weiser's program slicing: from the barriers, follow data and control dependence backwards. A
//! branch that the slice lacks is skipped to its post-dominator, so the loops that only compute cost nothing.

use fixedbitset::FixedBitSet;
use index_vec::{IndexVec, define_index_type, index_vec};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::floats::{Floats, Policy};
use super::gate::Criteria;
use crate::facts::flow::{BlockId, Dependence, LoopId};
use crate::facts::program::Program;
use crate::facts::values::{Access, Event, EventId, EventKind, Node, Op, Sources, Space, Value};
use crate::facts::words::{Overlap, Word};
use crate::isa::Class;

/// Rough times in nanoseconds. They only choose which of the possible schedules is run.
const INSTRUCTION_TIME: u64 = 3;
const GLOBAL_READ_TIME: u64 = 400;

define_index_type! {
    /// A value of the slice. Its arguments come before it, and it comes before every assigned value that it can.
    pub(super) struct Slot = u32;
}

#[derive(Debug)]
pub(super) struct Slice<'a> {
    pub program: &'a Program<'a>,
    pub dependence: &'a Dependence,
    pub nodes: IndexVec<Slot, SlotSource>,
    /// How many of the first slots are the same for a whole block, from start to end.
    pub block_slots: usize,
    pub blocks: IndexVec<BlockId, SlicedBlock>,
    slots: Vec<Option<Slot>>,
    producers: FxHashMap<Value, EventId>,
    /// The events that are run with all their operands and results.
    events: FixedBitSet,
    /// Those whose use of memory is checked for races.
    watched: FixedBitSet,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum SlotSource {
    /// A function of its arguments.
    Computed(Op, [Slot; 3]),
    /// Something that the launch gives, or a result that is not computed and so is made up.
    Given(Value),
    /// A phi or the result of an event.
    Assigned,
}

#[derive(Clone, Debug)]
pub(super) struct SlicedBlock {
    pub events: Vec<EventId>,
    /// Indices into the graph's phis.
    pub phis: Vec<usize>,
    pub end: End,
    pub nanoseconds: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum End {
    Exit,
    Trap,
    Jump(BlockId),
    Branch(Value),
    /// The selector is missing if the table's index could not be found.
    Table(Option<Value>),
}

/// The control dependence of a kernel whose assertions hold. One that tests only the launch is kept, as it
/// says which arguments the kernel is meant for.
pub(super) fn dependence(program: &Program<'_>) -> Dependence {
    let flow = &program.flow;
    let mut is_doomed: IndexVec<BlockId, _> = index_vec![false; flow.blocks.len()];
    for (block, code) in flow.blocks.iter_enumerated().rev() {
        is_doomed[block] = match &code.successors[..] {
            [] => traps(program, block),
            successors => successors.iter().all(|&to| is_doomed[to]),
        };
    }
    let successors = flow.blocks.iter_enumerated().map(|(from, code)| {
        let keeps_traps =
            is_doomed[from] || program.condition(from).is_none_or(|it| is_of_launch(program, it));
        let taken =
            code.successors.iter().copied().filter(|&to| program.values.is_taken(flow, from, to));
        taken.filter(|&to| keeps_traps || !is_doomed[to]).collect()
    });
    Dependence::new(successors.collect())
}

fn is_of_launch(program: &Program<'_>, value: Value) -> bool {
    program.summaries.sources(value).is_within(Sources::LAUNCH)
}

fn traps(program: &Program<'_>, block: BlockId) -> bool {
    let last = program.flow.blocks[block].code.clone().last();
    last.is_some_and(|last| program.kernel.instructions[last].class == Class::Trap)
}

enum Need {
    Value(Value),
    Event(EventId),
    /// Whether a thread gets to the block.
    Block(BlockId),
    /// Which way a thread leaves it.
    Branch(BlockId),
}

struct Slicer<'a> {
    program: &'a Program<'a>,
    dependence: &'a Dependence,
    producers: FxHashMap<Value, EventId>,
    /// The writes that no read of the slice has been found to see.
    unseen_writes: Vec<EventId>,
    /// Those that one may see, and whose data has yet to be followed.
    seen_writes: Vec<EventId>,
    floats: Floats,
    values: FixedBitSet,
    events: FixedBitSet,
    watched: FixedBitSet,
    blocks: FixedBitSet,
    branches: FixedBitSet,
}

impl<'a> Slice<'a> {
    /// All that it takes to run the `events` of the criteria, to go round or leave at their branches, and to know which
    /// memory is used by those that they watch.
    pub(super) fn new(
        program: &'a Program<'a>,
        dependence: &'a Dependence,
        criteria: &Criteria,
    ) -> Self {
        let sliced = |policy| Self::sliced(program, dependence, criteria, policy);
        let slicer = match criteria.watched[..] {
            [] => Some(sliced(Policy::Whole))
                .filter(|it| it.floats.are_few())
                .unwrap_or_else(|| sliced(Policy::ByThread)),
            _ => sliced(Policy::Shallow),
        };
        slicer.finish()
    }

    fn sliced(
        program: &'a Program<'a>,
        dependence: &'a Dependence,
        criteria: &Criteria,
        policy: Policy,
    ) -> Slicer<'a> {
        let Criteria { branches, watched, .. } = criteria;
        let mut slicer = Slicer::new(program, dependence, policy);
        let assertions = dependence
            .successors
            .indices()
            .filter(|&block| traps(program, block) && !dependence.branches[block].is_empty());
        let assertions = assertions.flat_map(|trap| &dependence.branches[trap]);
        let branches = branches.iter().chain(assertions).copied().map(Need::Branch);
        slicer.close(criteria.events().map(Need::Event).chain(branches).collect());
        for &id in watched {
            let event = program.event(id);
            let stored = event.access().into_iter().flat_map(Access::written);
            let constants = stored.filter(|&value| program.graph().as_const(value).is_some());
            let footprint = event.kind.footprint().into_iter().chain(constants).map(Need::Value);
            slicer.close(footprint.chain([Need::Block(event.block)]).collect());
            slicer.watched.insert(id.index());
        }
        // A read may see any write to its array. Following their floats would take in the kernel's whole computation.
        if policy != Policy::Whole {
            slicer.floats.policy = Policy::None;
        }
        while let Some(write) = slicer.seen_writes.pop() {
            slicer.close(vec![Need::Event(write)]);
        }

        // Lanes meet where the code has them meet, wherever that is on a path that they are led along.
        let is_passed = |id: EventId| match program.event(id).kind {
            EventKind::Open(_) | EventKind::Join(_) | EventKind::WarpgroupSync { .. } => true,
            EventKind::WarpSync { mask, .. } => program.graph().as_const(mask).is_some(),
            _ => false,
        };
        let passed = program.events().map(|(id, _)| id).filter(|&id| is_passed(id)).collect_vec();
        let masks = passed.iter().flat_map(|&id| program.event(id).kind.operands());
        slicer.close(masks.chain([Value::ZERO]).map(Need::Value).collect());
        slicer.events.extend(passed.iter().map(|id| id.index()));
        slicer
    }

    /// The place of a value that an event, a phi or a branch of the slice takes.
    pub(super) fn slot(&self, value: Value) -> Slot {
        self.slot_if_needed(value).expect("the slice has all that its parts take")
    }

    /// A wait on an mbarrier is compiled to several tests, each made only if one before it has failed. This
    /// gives each such test the one before it.
    pub(super) fn retries(&self) -> FxHashMap<EventId, EventId> {
        let program = self.program;
        let is_test = |id: EventId| program.event(id).kind.is_mbarrier_test();
        let earlier = |id: EventId| {
            let branches = self.dependence.branches[program.block_of(id)].iter();
            let conditions = branches.filter_map(|&branch| program.condition(branch));
            let is_flag =
                |value| !matches!(program.graph()[value].op, Op::Add | Op::Mul | Op::Read { .. });
            let tests = program
                .slice(conditions, is_flag)
                .into_iter()
                .filter_map(|part| self.producers.get(&part));
            Some((id, tests.copied().filter(|&test| test < id && is_test(test)).max()?))
        };
        program.events().map(|(id, _)| id).filter(|&id| is_test(id)).filter_map(earlier).collect()
    }

    /// The readings of a clock, without those in a loop that they cannot end.
    pub(super) fn timers(&self) -> FxHashSet<EventId> {
        let (program, flow) = (self.program, &self.program.flow);
        let can_end = |result: Value, of_loop: LoopId| {
            let leaves = |&&block: &&BlockId| flow.leaves(block, of_loop);
            let around = &flow.loops[of_loop];
            // Whether an exit is come to may itself be up to the clock.
            let exits = around
                .blocks
                .iter()
                .filter(leaves)
                .flat_map(|exit| self.dependence.branches[*exit].iter().chain([exit]));
            let conditions = exits.filter_map(|&block| program.condition(block));
            program
                .slice(conditions, |value| program.graph()[value].defined_in >= around.header)
                .contains(&result)
        };
        let is_timer = |event: &Event| match event.kind {
            EventKind::Clock { result } => {
                flow.blocks[event.block].innermost_loop.is_none_or(|it| can_end(result, it))
            }
            _ => false,
        };
        program.events().filter(|(_, event)| is_timer(event)).map(|(id, _)| id).collect()
    }

    pub(super) fn carries_data(&self, event: EventId) -> bool {
        self.events.contains(event.index())
    }

    pub(super) fn has_all(&self, mut values: impl Iterator<Item = Value>) -> bool {
        values.all(|value| self.slot_if_needed(value).is_some())
    }

    pub(super) fn is_watched(&self, event: EventId) -> bool {
        self.watched.contains(event.index())
    }

    pub(super) fn slot_if_needed(&self, value: Value) -> Option<Slot> {
        self.slots[value.index()]
    }
}

impl<'a> Slicer<'a> {
    fn new(program: &'a Program<'a>, dependence: &'a Dependence, policy: Policy) -> Self {
        let results = program.events().flat_map(|(id, event)| {
            event.kind.results().into_iter().map(move |result| (result, id))
        });
        let writes = program
            .events()
            .filter(|(_, event)| any_access(&event.kind).is_some_and(Access::writes));
        let [values, events, blocks, branches] = [
            program.graph().len(),
            program.values.events.len(),
            program.flow.blocks.len(),
            program.flow.blocks.len(),
        ]
        .map(FixedBitSet::with_capacity);
        Self {
            program,
            dependence,
            producers: results
                .filter(|&(result, _)| program.graph().as_const(result).is_none())
                .collect(),
            unseen_writes: writes.map(|(id, _)| id).collect(),
            seen_writes: Vec::new(),
            floats: Floats::new(policy),
            values,
            watched: events.clone(),
            events,
            blocks,
            branches,
        }
    }

    fn close(&mut self, mut pending: Vec<Need>) {
        let program = self.program;
        while let Some(need) = pending.pop() {
            match need {
                Need::Value(value) if !self.values.put(value.index()) => {
                    self.floats.visit(program, value);
                    if let Some(phi) = program.graph().phi(value) {
                        for &(from, input) in &phi.inputs {
                            pending.extend([Need::Value(input), Need::Branch(from)]);
                        }
                    } else if let Some(&event) = self.producers.get(&value) {
                        pending.push(Need::Event(event));
                    } else if let Some((_, operands)) = self.computation(value) {
                        pending.extend(operands.map(Need::Value));
                    }
                }
                Need::Event(id) if !self.events.put(id.index()) => {
                    let event = program.event(id);
                    pending.push(Need::Block(event.block));
                    pending.extend(event.kind.operands().into_iter().map(Need::Value));
                    if let Some(read) = any_access(&event.kind).filter(|it| it.reads()) {
                        let seen = self.unseen_writes.extract_if(.., |&mut write| {
                            any_access(&program.event(write).kind)
                                .is_some_and(|write| may_see(program, read, write))
                        });
                        self.seen_writes.extend(seen);
                    }
                }
                Need::Block(block) if !self.blocks.put(block.index()) => {
                    pending
                        .extend(self.dependence.branches[block].iter().copied().map(Need::Branch));
                }
                Need::Branch(block) if !self.branches.put(block.index()) => {
                    pending.push(Need::Block(block));
                    let values = &program.values.blocks[block];
                    let is_choice = self.dependence.successors[block].len() > 1;
                    pending.extend(values.choice().filter(|_| is_choice).map(Need::Value));
                }
                _ => {}
            }
        }
    }

    fn is_assigned(&self, value: Value) -> bool {
        self.program.graph().phi(value).is_some() || self.producers.contains_key(&value)
    }

    /// The operation that gives a value, and its operands.
    fn computation(&self, value: Value) -> Option<(Op, [Value; 3])> {
        let Node { op, args, .. } = self.program.graph()[value];
        match self.floats.cut.get(&value) {
            Some(&indices) => Some((Op::Other(self.program.summaries.fingerprint(value)), indices)),
            None => is_computed(op).then_some((op, args)),
        }
    }

    /// The values, each right after the last assigned one that it depends on, so that a loop computes only what changes
    /// in it. Those that are the same for a whole block come first, and are counted.
    fn hoisted_values(&self) -> (Vec<Value>, usize) {
        const OF_BLOCK: usize = 0;
        const OF_THREAD: usize = 1;
        let graph = self.program.graph();
        let values = graph.values().filter(|value| self.values.contains(value.index()));
        let mut values = values.sorted_by_key(|&value| graph[value].defined_in).collect_vec();
        let mut places = vec![OF_BLOCK; graph.len()];
        for (place, &value) in (OF_THREAD + 1..).zip(&values) {
            places[value.index()] = match graph[value].op {
                _ if self.is_assigned(value) => place,
                _ if let Some((_, args)) = self.computation(value) => {
                    args.iter().fold(OF_BLOCK, |last, it| last.max(places[it.index()]))
                }
                Op::Thread(_) | Op::Lane => OF_THREAD,
                _ => OF_BLOCK,
            };
        }
        values.sort_by_key(|value| places[value.index()]);
        let of_block = values.partition_point(|value| places[value.index()] == OF_BLOCK);
        (values, of_block)
    }

    fn finish(self) -> Slice<'a> {
        let (program, graph) = (self.program, self.program.graph());
        let (values, block_slots) = self.hoisted_values();
        let mut slots = vec![None; graph.len()];
        for (slot, value) in values.iter().enumerate() {
            slots[value.index()] = Some(Slot::new(slot));
        }
        let nodes = values.iter().map(|&value| match self.computation(value) {
            _ if self.is_assigned(value) => SlotSource::Assigned,
            Some((op, args)) => {
                SlotSource::Computed(op, args.map(|arg| slots[arg.index()].unwrap_or(Slot::new(0))))
            }
            None => SlotSource::Given(value),
        });
        let nodes = nodes.collect();
        let blocks = program.flow.blocks.indices().map(|block| self.block(block)).collect();
        Slice {
            program,
            dependence: self.dependence,
            nodes,
            block_slots,
            blocks,
            slots,
            producers: self.producers,
            events: self.events,
            watched: self.watched,
        }
    }

    fn block(&self, block: BlockId) -> SlicedBlock {
        let (program, values) = (self.program, &self.program.values.blocks[block]);
        let end = match (&self.dependence.successors[block][..], values.condition) {
            ([], _) if traps(program, block) => End::Trap,
            ([], _) => End::Exit,
            (&[only], _) => End::Jump(only),
            _ if !self.branches.contains(block.index()) => {
                self.dependence.post_dominator[block].map_or(End::Exit, End::Jump)
            }
            (_, Some(condition)) => End::Branch(condition),
            (_, None) => End::Table(values.choice()),
        };
        let delays = program.events_in(block).map(|(_, event)| match &event.kind {
            EventKind::Yield { nanoseconds } => u64::from(*nanoseconds),
            EventKind::Access(access) if access.space == Space::Global && access.reads() => {
                GLOBAL_READ_TIME
            }
            _ => 0,
        });
        let instructions = program.flow.blocks[block].code.len() as u64;
        let is_needed =
            |&phi: &usize| self.values.contains(program.graph().phis[phi].value.index());
        SlicedBlock {
            events: program
                .events_in(block)
                .map(|(id, _)| id)
                .filter(|id| self.events.contains(id.index()) || self.watched.contains(id.index()))
                .collect(),
            phis: values.phis.clone().filter(is_needed).collect(),
            end,
            nanoseconds: INSTRUCTION_TIME * (instructions + 1) + delays.max().unwrap_or_default(),
        }
    }
}

fn is_computed(op: Op) -> bool {
    !matches!(op, Op::Const(_)) && op.apply([0; 3]).is_some()
}

pub(super) fn any_access(kind: &EventKind) -> Option<&Access> {
    let (EventKind::Access(access) | EventKind::Private(access)) = kind else { return None };
    Some(access)
}

/// Whether a read by one thread may see a write by any.
fn may_see(program: &Program<'_>, read: &Access, write: &Access) -> bool {
    let word = Word::of(program, read);
    let is_fixed = |access: &Access| {
        let varying = Sources::THREAD.and(Sources::PHI).and(Sources::MEMORY).and(Sources::VOTE);
        !program.summaries.sources(access.address).has(varying.and(Sources::BLOCK_INDEX))
    };
    // A pointer to the stack that has been through memory looks like any other.
    let may_be_on_stack = |access: &Access| {
        access.space == Space::Local
            || access.is_generic
                && access.space == Space::Global
                && program.graph().has_leaf(Op::LocalWindow)
                && program
                    .summaries
                    .sources(access.address)
                    .has(Sources::OPAQUE.and(Sources::MEMORY))
    };
    if read.space != write.space {
        return may_be_on_stack(read) && may_be_on_stack(write);
    }
    match word.overlap(program, write) {
        Overlap::Certain | Overlap::Possible => true,
        Overlap::Never => !is_fixed(read) || !is_fixed(write),
        // An address in another block is made in a way of its own.
        Overlap::Unrelated => {
            read.space == Space::Local || write.space == Space::Shared && write.is_generic
        }
    }
}
