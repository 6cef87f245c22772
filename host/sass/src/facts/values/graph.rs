//! Values in static single assignment form, shared as they are made.

use std::ops::Index;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Op, Space};
use crate::facts::flow::BlockId;

/// A node of a [`Graph`]. Its arguments are all smaller than it, except those of a phi.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Value(u32);

impl Value {
    /// Also false, and what fills the place of an argument that an operation does not take.
    pub(crate) const ZERO: Self = Self(0);
    /// Also true.
    pub(crate) const ONE: Self = Self(1);

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub args: [Value; 3],
    /// The latest block that it depends on. It is invariant in any loop that starts after that.
    pub defined_in: BlockId,
    /// Whether it is always 0 or 1.
    pub is_boolean: bool,
    /// The stack or shared memory, if the start of either is added into it.
    pub window: Option<Space>,
}

#[derive(Clone, Debug)]
pub(crate) struct Phi {
    pub value: Value,
    /// By predecessor, in ascending order.
    pub inputs: SmallVec<[(BlockId, Value); 2]>,
}

#[derive(Debug, Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    shared: FxHashMap<(Op, [Value; 3]), Value>,
    pub phis: Vec<Phi>,
    told: FxHashMap<Value, Value>,
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

impl Graph {
    /// Forgets everything but zero and one.
    pub(super) fn reset(&mut self) {
        self.nodes.clear();
        self.shared.clear();
        self.phis.clear();
        self.told.clear();
        for (value, number) in [(Value::ZERO, 0), (Value::ONE, 1)] {
            self.nodes.push(Node {
                op: Op::Const(number),
                args: [Value::ZERO; 3],
                defined_in: BlockId::ENTRY,
                is_boolean: true,
                window: None,
            });
            self.shared.insert((Op::Const(number), [Value::ZERO; 3]), value);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.nodes.len() as u32).map(Value)
    }

    /// What a value is made from: its arguments, or a phi's inputs.
    pub(crate) fn inputs(&self, value: Value) -> impl Iterator<Item = Value> + '_ {
        let inputs =
            self.phi(value).into_iter().flat_map(|phi| phi.inputs.iter().map(|&(_, input)| input));
        self[value].args.into_iter().filter(|&arg| arg != Value::ZERO).chain(inputs)
    }

    /// For what comes out of a [relay](super::Relays), what this thread has put in.
    pub(crate) fn told(&self, value: Value) -> Option<Value> {
        let is_heard = matches!(self[value].op, Op::Read { .. } | Op::Outcome);
        is_heard.then(|| self.told.get(&value).copied()).flatten()
    }

    pub(super) fn tell(&mut self, heard: Value, told: Value) {
        self.told.insert(heard, told);
    }

    /// Whether the kernel reads an input.
    pub(crate) fn has_leaf(&self, op: Op) -> bool {
        self.shared.contains_key(&(op, [Value::ZERO; 3]))
    }

    pub(crate) fn phi(&self, value: Value) -> Option<&Phi> {
        let Op::Phi(index) = self[value].op else { return None };
        Some(&self.phis[index as usize])
    }

    pub(crate) fn as_const(&self, value: Value) -> Option<u32> {
        let Op::Const(number) = self[value].op else { return None };
        Some(number)
    }

    /// The condition that `value` is the negation of, if it is one.
    pub(crate) fn negated(&self, value: Value) -> Option<Value> {
        let Node { op, args: [inner, mask, _], is_boolean, .. } = self[value];
        (op == Op::Xor && mask == Value::ONE && is_boolean).then_some(inner)
    }

    /// Moves a negation from a condition into its truth.
    pub(crate) fn without_negation(&self, condition: Value, truth: bool) -> (Value, bool) {
        self.negated(condition).map_or((condition, truth), |inner| (inner, !truth))
    }

    /// Splits off a constant addend.
    pub(crate) fn without_offset(&self, value: Value) -> (Value, u32) {
        match self[value] {
            Node { op: Op::Const(offset), .. } => (Value::ZERO, offset),
            Node { op: Op::Add, args: [base, offset, _], .. } => {
                self.as_const(offset).map_or((value, 0), |offset| (base, offset))
            }
            _ => (value, 0),
        }
    }

    /// A value that equals no other, made in `block`.
    pub(super) fn fresh(
        &mut self,
        op: Op,
        args: [Value; 3],
        block: BlockId,
        is_boolean: bool,
    ) -> Value {
        self.nodes.push(Node { op, args, defined_in: block, is_boolean, window: None });
        Value(self.nodes.len() as u32 - 1)
    }

    /// A phi in `block`. It points where its first input does.
    pub(super) fn merge(&mut self, mut phi: Phi, block: BlockId, is_boolean: bool) -> Value {
        let value =
            self.fresh(Op::Phi(self.phis.len() as u32), [Value::ZERO; 3], block, is_boolean);
        self.nodes[value.index()].window = phi.inputs.first().and_then(|&(_, it)| self[it].window);
        phi.value = value;
        self.phis.push(phi);
        value
    }

    pub(super) fn leaf(&mut self, op: Op) -> Value {
        self.share(op, [Value::ZERO; 3])
    }

    pub(super) fn constant(&mut self, number: u32) -> Value {
        if number < 2 { Value(number) } else { self.leaf(Op::Const(number)) }
    }

    pub(super) fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.make(op, [a, b, Value::ZERO])
    }

    pub(super) fn with_const(&mut self, op: Op, a: Value, number: u32) -> Value {
        let b = self.constant(number);
        self.binary(op, a, b)
    }

    pub(super) fn not(&mut self, condition: Value) -> Value {
        self.binary(Op::Xor, condition, Value::ONE)
    }

    pub(super) fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.make(Op::Select, [condition, then, otherwise])
    }

    pub(super) fn share(&mut self, op: Op, args: [Value; 3]) -> Value {
        *self.shared.entry((op, args)).or_insert_with(|| {
            let [a, b, c] = args.map(|arg| self.nodes[arg.index()]);
            let is_boolean = match op {
                Op::And => a.is_boolean || b.is_boolean,
                Op::Or | Op::Xor => a.is_boolean && b.is_boolean,
                Op::Select => b.is_boolean && c.is_boolean,
                _ => op.is_comparison(),
            };
            let window = match op {
                Op::Stack => Some(Space::Local),
                Op::SharedWindow => Some(Space::Shared),
                Op::Add | Op::Or => a.window.or(b.window),
                Op::And => a.window,
                _ => None,
            };
            self.nodes.push(Node {
                op,
                args,
                window,
                defined_in: a.defined_in.max(b.defined_in).max(c.defined_in),
                is_boolean,
            });
            Value(self.nodes.len() as u32 - 1)
        })
    }
}
