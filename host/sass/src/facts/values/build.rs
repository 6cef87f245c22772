//! Runs the blocks in order, merging the registers where paths meet.
//!
//! A pass supposes that no loop changes a register unless an earlier pass saw it do so, and passes
//! repeat until one learns nothing. So a value that is only moved about, or spilled to the stack and
//! reloaded, stays the same value.

use std::rc::Rc;

use index_vec::{IndexVec, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lower::Lowering;
use super::{BlockValues, Op, Phi, Relays, Value, Values};
use crate::Kernel;
use crate::facts::flow::{BlockId, Flow};
use crate::ids::ids;
use crate::isa::{Decoded, Register};
use crate::limits;
use crate::undecided::Undecided;

/// The registers, followed by the words of the stack.
type State = Rc<Vec<Value>>;

struct Builder<'a> {
    flow: &'a Flow,
    watched: &'a FxHashSet<usize>,
    code: Vec<Option<Decoded<'a>>>,
    lowering: Lowering<'a>,
    /// By loop header, the places in the state that the loop changes.
    changed: FxHashMap<BlockId, FxHashSet<usize>>,
    /// The state after each block, while a later block still needs it.
    after: IndexVec<BlockId, Option<State>>,
    at_header: FxHashMap<BlockId, State>,
}

impl Values {
    /// Keeps the [registers](Self::registers) at the `watched` instructions.
    pub(crate) fn new(
        kernel: &Kernel,
        flow: &Flow,
        relays: &Relays,
        watched: &FxHashSet<usize>,
    ) -> Self {
        let mut code = vec![None; kernel.instructions.len()];
        for index in flow.blocks.iter().flat_map(|block| block.code.clone().chain(block.test)) {
            code[index].get_or_insert_with(|| Decoded::new(&kernel.instructions[index]));
        }
        let mut builder = Builder {
            flow,
            watched,
            code,
            lowering: Lowering::new(kernel, flow, relays),
            changed: FxHashMap::default(),
            after: index_vec![None; flow.blocks.len()],
            at_header: FxHashMap::default(),
        };
        if !(0..limits::VALUE_PASSES).any(|_| builder.pass()) {
            builder.lowering.values.undecided =
                Some(Undecided::everywhere("the values in its loops did not settle"));
        }
        builder.lowering.values
    }

    /// Whether an edge is not ruled out by a constant condition.
    pub(crate) fn is_taken(&self, flow: &Flow, from: BlockId, to: BlockId) -> bool {
        let truth =
            self.blocks[from].condition.and_then(|condition| self.graph.as_const(condition));
        truth.is_none_or(|truth| flow.blocks[from].successors[usize::from(truth == 0)] == to)
    }
}

impl Builder<'_> {
    /// Returns whether the pass learnt nothing, so that its values hold.
    fn pass(&mut self) -> bool {
        self.lowering.reset();
        self.at_header.clear();
        let mut is_settled = true;
        for (id, block) in self.flow.blocks.iter_enumerated() {
            let (first_event, first_phi) =
                (self.lowering.values.events.next_idx(), self.lowering.values.graph.phis.len());
            self.lowering.block = id;
            if !self.enter(id) {
                let (events, phis) = (first_event..first_event, first_phi..first_phi);
                self.lowering.values.blocks.push(BlockValues {
                    events,
                    phis,
                    ..BlockValues::default()
                });
                continue;
            }
            for index in block.code.clone() {
                self.watch(index);
                self.code[index].iter().for_each(|decoded| self.lowering.run(index, decoded));
            }
            block.test.into_iter().for_each(|index| self.watch(index));
            let test = block.test.and_then(|index| self.code[index].as_ref());
            let condition = test.map(|decoded| self.lowering.condition(decoded));
            let last = block.code.clone().last().and_then(|index| self.code[index].as_ref());
            let selector = last.and_then(|decoded| self.lowering.selector(decoded));
            let values = &mut self.lowering.values;
            let (events, phis) =
                (first_event..values.events.next_idx(), first_phi..values.graph.phis.len());
            values.blocks.push(BlockValues { events, phis, condition, selector });
            for &header in block.successors.iter().filter(|&&to| to <= id) {
                is_settled &= !self.lowering.values.is_taken(self.flow, id, header)
                    || self.close_loop(id, header);
            }
            if block.successors.iter().any(|&to| to > id) {
                self.after[id] = Some(Rc::new(std::mem::take(&mut self.lowering.state)));
            }
        }
        is_settled
    }

    /// A thread that has yet to run a predicated instruction is in the block that tests for it.
    fn watch(&mut self, index: usize) {
        let Lowering { block, state, values, .. } = &mut self.lowering;
        if self.watched.contains(&index) && !self.flow.blocks[*block].is_predicated {
            values.registers.insert((*block, index), state[..Register::COUNT].into());
        }
    }

    /// Returns whether any thread gets to `block`.
    fn enter(&mut self, block: BlockId) -> bool {
        let mut states: Vec<(BlockId, State)> = Vec::new();
        for &from in self.flow.entries(block) {
            let is_last_use = self.flow.blocks[from].successors.iter().all(|&to| to <= block);
            let state =
                if is_last_use { self.after[from].take() } else { self.after[from].clone() };
            states.extend(
                state
                    .filter(|_| self.lowering.values.is_taken(self.flow, from, block))
                    .map(|state| (from, state)),
            );
        }
        if states.is_empty() && block != 0 {
            return false;
        }
        let changed = self.changed.get(&block);
        if states.len() == 1 && changed.is_none() {
            self.lowering.state = Rc::unwrap_or_clone(states.remove(0).1);
        } else {
            let size = Register::COUNT + self.lowering.stack_size();
            let mut merged = states.first().map(|(_, state)| state.to_vec()).unwrap_or_default();
            merged.resize(size, Value::ZERO);
            if states.is_empty() && !self.lowering.relays.is_empty() {
                let untold = self.lowering.values.graph.leaf(Op::Untold);
                Register::relays().for_each(|relay| merged[relay.index()] = untold);
            }
            let mut places: Vec<usize> = changed.into_iter().flatten().copied().collect();
            for (_, state) in states.iter().skip(1) {
                places.extend((0..size).filter(|&place| merged[place] != at(state, place)));
            }
            places.sort_unstable();
            places.dedup();
            let can_select = self.can_select(block);
            for place in places {
                let inputs = states.iter().map(|(from, state)| (*from, at(state, place))).collect();
                let phi = Phi { value: Value::ZERO, inputs };
                merged[place] =
                    if can_select { self.select(block, &phi) } else { self.phi(block, place, phi) };
            }
            self.lowering.state = merged;
        }
        if self.flow.is_header(block) {
            self.at_header.insert(block, Rc::new(self.lowering.state.clone()));
        }
        true
    }

    fn phi(&mut self, block: BlockId, place: usize, phi: Phi) -> Value {
        self.lowering.values.graph.merge(phi, block, Register::holds_predicate(place))
    }

    /// Whether the branches between `block` and its dominator are few, two-way and free of loops.
    fn can_select(&self, block: BlockId) -> bool {
        let dominator = self.flow.blocks[block].dominator;
        let is_simple = |at: BlockId| {
            self.flow.blocks[at].test.is_some() || self.flow.blocks[at].successors.len() < 2
        };
        block - dominator <= limits::SELECT_SPAN
            && ids(dominator..block).all(is_simple)
            && !ids(dominator + 1..block + 1).any(|at| self.flow.is_header(at))
    }

    /// The value of `phi` in terms of the branches that lead to it.
    fn select(&mut self, block: BlockId, phi: &Phi) -> Value {
        let dominator = self.flow.blocks[block].dominator;
        let values = &mut self.lowering.values;
        // What the value will be for a thread that is in each block, if it can get here.
        let mut outcomes = [None; limits::SELECT_SPAN];
        for from in ids(dominator..block).rev() {
            let mut arms = self.flow.blocks[from].successors.iter().map(|&to| match to {
                _ if to == block => {
                    phi.inputs.iter().find(|input| input.0 == from).map(|input| input.1)
                }
                _ if from < to && to < block && values.is_taken(self.flow, from, to) => {
                    outcomes[(to - dominator).index()]
                }
                _ => None,
            });
            outcomes[(from - dominator).index()] =
                match (values.blocks[from].condition, arms.next().flatten(), arms.next().flatten())
                {
                    (Some(condition), Some(then), Some(otherwise)) => {
                        Some(values.graph.select(condition, then, otherwise))
                    }
                    (_, first, second) => first.or(second),
                };
        }
        outcomes[0].unwrap_or_default()
    }

    /// Feeds a back edge to the header's phis. Returns whether every change had one.
    fn close_loop(&mut self, from: BlockId, header: BlockId) -> bool {
        let Some(before) = self.at_header.get(&header) else { return true };
        let changed = self.changed.entry(header).or_default();
        let values = &mut self.lowering.values;
        let mut is_settled = true;
        for place in 0..before.len().max(self.lowering.state.len()) {
            let (old, new) = (at(before, place), at(&self.lowering.state, place));
            match values.graph[old].op {
                Op::Phi(phi) if values.blocks[header].phis.contains(&(phi as usize)) => {
                    values.graph.phis[phi as usize].inputs.push((from, new));
                }
                _ if old != new => {
                    changed.insert(place);
                    is_settled = false;
                }
                _ => {}
            }
        }
        is_settled
    }
}

/// What has never been written counts as zero.
fn at(state: &[Value], place: usize) -> Value {
    state.get(place).copied().unwrap_or_default()
}
