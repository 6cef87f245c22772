//! Work for a kernel, and the check of what came of it.

use fastrand::Rng;
use itertools::Itertools;

use super::{
    kernels::{Memory, Operation, Space, Step},
    model::{Mix, Type, gives_old_value},
    order,
};

const MEMORY_BYTES: usize = size_of::<Memory>();

pub(super) struct Job {
    pub(super) kernel: &'static str,
    pub(super) space: Space,
    pub(super) memory: Vec<u8>,
    pub(super) steps: Vec<Step>,
}

/// What a kernel left.
pub(super) struct Outcome {
    pub(super) memory: Vec<u8>,
    pub(super) olds: Vec<u128>,
}

impl Job {
    /// `count` steps, each one of `operations`, on atomics that have one of `mixes` each. Padding is
    /// random, and the atomics beyond those must stay as they are.
    pub(super) fn new(
        kernel: &'static str,
        space: Space,
        operations: &[Operation],
        mixes: &[Mix],
        count: usize,
        rng: &mut Rng,
    ) -> Self {
        let ty = Type::of(kernel);
        let mut memory = vec![0; MEMORY_BYTES];
        rng.fill(&mut memory);
        let all_mixes = mixes.iter().chain([&Mix::Random].into_iter().cycle());
        for (atomic, &mix) in memory.chunks_mut(ty.stride).zip(all_mixes) {
            atomic[..ty.bytes].copy_from_slice(&ty.draw(mix, rng).to_le_bytes()[..ty.bytes]);
        }
        let usual: Vec<_> = mixes.iter().map(|&mix| ty.draw(mix, rng)).collect();
        let step = |_| {
            let (operation, index) = (*rng.choice(operations).unwrap(), rng.usize(..mixes.len()));
            // With no old values to go by, the result must not depend on the order.
            let is_repeated = operation == Operation::Store
                || ty.is_float() && matches!(operation, Operation::StoreAdd | Operation::StoreSub);
            let operand = if is_repeated { usual[index] } else { ty.draw(mixes[index], rng) };
            Step { operation, index: index as u32, operand, expected: ty.draw(mixes[index], rng) }
        };
        Self { kernel, space, steps: (0..count).map(step).collect(), memory }
    }

    /// Panics unless the steps on each atomic, with the old values that they gave, form one order.
    pub(super) fn check(&self, outcome: &Outcome, is_gpu: bool) {
        let ty = Type::of(self.kernel);
        let flush = is_gpu && matches!(self.space, Space::Global | Space::Heap);
        let operations = self.steps.iter().map(|step| step.operation as u32).unique().count();
        let makes_nans = ty.is_float()
            && self.steps.iter().any(|step| {
                use Operation::*;
                matches!(step.operation, Add | Sub | Mul | StoreAdd | StoreSub)
            });
        // Arithmetic may give any NaN.
        let node = |bits| if makes_nans && ty.to_float(bits).is_nan() { u128::MAX } else { bits };
        let read = |bytes: &[u8]| {
            bytes[..ty.bytes].iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte))
        };

        let mut edges = vec![Vec::new(); MEMORY_BYTES / ty.stride];
        let mut in_sequence: Vec<_> = self.memory.chunks(ty.stride).map(read).collect();
        for (step, &old) in self.steps.iter().zip(&outcome.olds) {
            let index = step.index as usize;
            let old = if gives_old_value(step.operation) { old } else { in_sequence[index] };
            in_sequence[index] = ty.apply(step, old, flush);
            edges[index].push((node(old), node(in_sequence[index])));
        }
        let ends = self.memory.chunks(ty.stride).zip(outcome.memory.chunks(ty.stride));
        for (index, (edges, (first, last))) in edges.iter().zip(ends).enumerate() {
            if let Some(fault) = order::find_fault(node(read(first)), edges, node(read(last))) {
                let Self { kernel, space, steps, .. } = self;
                let operation = steps[0].operation;
                panic!(
                    "{kernel}[{index}] in {space:?}, {operation:?} of {operations} operation(s): {fault}"
                );
            }
        }
    }
}

/// The operations that can be checked when they are mixed on one atomic.
pub(super) fn mixable(kernel: &str) -> Vec<Operation> {
    let ty = Type::of(kernel);
    // An xor of a float's bits could make a NaN whose payload matters.
    let is_mixable = |&operation: &_| {
        gives_old_value(operation) && !(ty.is_float() && operation == Operation::Update)
    };
    ty.operations().into_iter().filter(is_mixable).collect()
}
