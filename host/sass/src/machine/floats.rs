//! How far a slice follows float arithmetic, which would otherwise take in a kernel's whole computation.

use rustc_hash::FxHashMap;

use crate::facts::program::Program;
use crate::facts::values::{Op, Sources, Value};
use crate::limits;

/// How many operations one in an inner loop counts as.
const NESTED_WEIGHT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Policy {
    /// To their sources, as long as they are few. Only so does it show whether threads agree on a test.
    Whole,
    /// A few operations back. The results before those differ by the thread's [indices](thread_indices).
    ByThread,
    /// As far, and those results are the same in every thread.
    Shallow,
    None,
}

#[derive(Debug)]
pub(super) struct Floats {
    pub policy: Policy,
    /// The results that are not followed, each with the operands that stand for its own.
    pub cut: FxHashMap<Value, [Value; 3]>,
    /// How many float operations lie between a value and the event or the branch that needs it.
    depths: FxHashMap<Value, u32>,
    weight: usize,
}

impl Floats {
    pub(super) fn new(policy: Policy) -> Self {
        Self { policy, cut: FxHashMap::default(), depths: FxHashMap::default(), weight: 0 }
    }

    pub(super) fn are_few(&self) -> bool {
        self.weight <= limits::FLOATS
    }

    /// Notes a value that the slice needs, and cuts it if it is a float that lies too far back.
    pub(super) fn visit(&mut self, program: &Program<'_>, value: Value) {
        let graph = program.graph();
        let is_float = matches!(graph[value].op, Op::Other(_));
        let depth = self.depths.get(&value).copied().unwrap_or_default() + u32::from(is_float);
        for input in graph.inputs(value).filter(|_| depth > 0) {
            self.depths.entry(input).or_insert(depth);
        }
        if !is_float {
            return;
        }
        let is_nested = program.flow.loops_around(graph[value].defined_in).nth(1).is_some();
        self.weight += if is_nested { NESTED_WEIGHT } else { 1 };
        let operands = match self.policy {
            Policy::Whole if self.are_few() => return,
            Policy::ByThread | Policy::Shallow if depth <= limits::FLOAT_DEPTH => return,
            Policy::ByThread => thread_indices(program, value),
            _ => [Value::ZERO; 3],
        };
        self.cut.insert(value, operands);
    }
}

/// Some of the numbers that set one thread's operands of a float apart from another's, such as the index of the element
/// that it loads. There are none if lanes exchange the operands, and so may all end with the same.
fn thread_indices(program: &Program<'_>, float: Value) -> [Value; 3] {
    let sources = |value| program.summaries.sources(value);
    let parts = program.slice([float], |it| !sources(it).is_within(Sources::LAUNCH));
    let is_exchanged = parts.iter().any(|&it| sources(it).has(Sources::VOTE));
    let mut indices = parts.into_iter().filter(|&it| {
        !is_exchanged
            && it < float
            && sources(it).is_within(Sources::LAUNCH)
            && sources(it).has(Sources::THREAD)
    });
    [(); 3].map(|()| indices.next().unwrap_or(Value::ZERO))
}
