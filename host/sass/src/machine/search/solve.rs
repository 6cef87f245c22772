//! Finds inputs that send a run the other way at one of its decisions.
//!
//! One input is changed at a time, and by as little as will do, so that a loop gets one more round and not a
//! million. The conditions are small and nearly always monotonic, so trying numbers does what a solver would. Where no
//! single input will do, those that are equal are changed together, and then several are given random values.

use std::cell::{Cell, LazyCell, OnceCell};

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::facts::values::Op;
use crate::hash::scramble;
use crate::limits;
use crate::machine::addresses::pointer_address;
use crate::machine::input::Input;
use crate::machine::term::{Concolic, Term, Terms};

/// The conditions of a run's decisions, as one program that can be run on other inputs.
pub(super) struct Solver {
    steps: Vec<Step>,
    /// What each step gave in the run.
    numbers: Vec<u32>,
    /// The step of each decision.
    conditions: Vec<usize>,
    /// The work done so far, in the machine's steps.
    pub work: Cell<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Input(Input),
    Number(u32),
    Apply(Op, [usize; 3]),
}

/// The steps by which some inputs bear on some conditions.
struct Cone<'a> {
    solver: &'a Solver,
    inputs: Vec<usize>,
    steps: Vec<usize>,
    conditions: Vec<usize>,
    numbers: Vec<u32>,
}

pub(super) struct Solution {
    pub changes: Vec<(Input, u32)>,
    /// Whether the earlier decisions stay as they were, so that the run is sure to get as far.
    pub is_sure: bool,
}

impl Solver {
    pub(super) fn new(terms: &Terms, conditions: &[Concolic]) -> Self {
        let (mut steps, mut numbers) = (Vec::new(), Vec::new());
        // Every warp computes the same terms afresh.
        let mut known = FxHashMap::default();
        let mut add = |step: Step, number: u32| {
            *known.entry(step).or_insert_with(|| {
                steps.push(step);
                numbers.push(number);
                steps.len() - 1
            })
        };
        let parts = terms.parts(conditions.iter().copied(), limits::CONDITION_TERMS);
        let mut places = FxHashMap::with_capacity_and_hasher(parts.len(), FxBuildHasher);
        for &part in &parts {
            let step = match terms.of(part) {
                Some(Term::Input(input)) => Step::Input(input),
                Some(Term::Applied(op, args)) => {
                    let args = args.map(|arg| match arg.term.and(places.get(&arg.term)) {
                        Some(&place) => place,
                        None => add(Step::Number(arg.number), arg.number),
                    });
                    Step::Apply(op, args)
                }
                None => Step::Number(part.number),
            };
            places.insert(part.term, add(step, part.number));
        }
        let conditions =
            conditions.iter().filter_map(|word| places.get(&word.term).copied()).collect();
        Self { steps, numbers, conditions, work: Cell::new(2 * parts.len() as u64) }
    }

    /// Changes by which the decision at `position` comes out the other way, and the `earlier` ones as they
    /// did if they can. Past `most_work`, no further input is tried.
    pub(super) fn flip(
        &self,
        position: usize,
        earlier: &[usize],
        may_combine: bool,
        most_work: u64,
        is_high_word: impl Fn(Input) -> bool,
        fixed: &[(Input, u32)],
    ) -> Option<Solution> {
        let target = self.conditions[position];
        let earlier =
            earlier.iter().map(|&it| self.conditions[it]).filter(|&it| it != target).collect_vec();
        let (parts, earlier_parts) = (self.parts(&[target]), OnceCell::new());
        let prefix = |inputs: &[usize]| {
            self.cone(inputs, earlier_parts.get_or_init(|| self.parts(&earlier)), &earlier)
        };
        let is_free = |input| fixed.iter().all(|it| it.0 != input);
        // What was read last has the least bearing on what came before.
        let inputs =
            parts.iter().copied().rev().filter(|&step| self.input(step).is_some_and(is_free));
        let mut inputs = inputs.take(limits::INPUTS_TRIED).collect_vec();
        // A change to the high word of a size makes it billions.
        inputs.sort_by_key(|&step| self.input(step).is_some_and(&is_high_word));
        let is_size = |step: &usize| {
            let is_size =
                |it| matches!(it, Input::Argument(_) | Input::Global(_)) && !is_high_word(it);
            self.input(*step).is_some_and(is_size)
        };
        let sizes = inputs.iter().copied().filter(is_size).collect_vec();
        // The least of several equal sizes grows only if they all do.
        let equals = sizes.iter().copied().into_group_map_by(|&step| self.numbers[step]);
        let equals = equals.into_values().filter(|it| it.len() > 1).sorted().collect_vec();
        let mut found = None;
        for changed in inputs.chunks(1).chain(equals.iter().map(Vec::as_slice)) {
            if self.work.get() >= most_work || changed.len() > 1 && found.is_some() {
                break;
            }
            let mut cone = self.cone(changed, &parts, &[target]);
            let (values, mut prefix) = (cone.flipping_values(), LazyCell::new(|| prefix(changed)));
            for value in values {
                let values = cone.needed_of(vec![value; changed.len()]);
                if prefix.holds_for(&values) {
                    return Some(self.solution(changed, &values, true));
                }
                found.get_or_insert_with(|| self.solution(changed, &values, false));
            }
        }

        if !may_combine || sizes.len() < 2 {
            return found;
        }
        let (mut cone, mut prefix) = (self.cone(&sizes, &parts, &[target]), prefix(&sizes));
        let current = sizes.iter().map(|&step| self.numbers[step]).collect_vec();
        let trials = limits::RANDOM_TRIALS.0.min(limits::RANDOM_TRIALS.1 / cone.steps.len().max(1));
        for trial in 0..trials {
            let values = mutate(&current, (trial, target));
            if cone.holds_for(&values) {
                continue;
            }
            let values = cone.needed_of(values);
            if prefix.holds_for(&values) {
                return Some(self.solution(&sizes, &values, true));
            }
            found.get_or_insert_with(|| self.solution(&sizes, &values, false));
        }
        found
    }

    /// The inputs that play a part in the decisions.
    pub(super) fn inputs(&self) -> Vec<Input> {
        (0..self.steps.len()).filter_map(|step| self.input(step)).collect()
    }

    fn solution(&self, inputs: &[usize], values: &[u32], is_sure: bool) -> Solution {
        let changed = inputs.iter().zip(values).filter(|&(&step, &new)| self.numbers[step] != new);
        let changes = changed.filter_map(|(&step, &value)| Some((self.input(step)?, value)));
        Solution { changes: changes.collect(), is_sure }
    }

    fn input(&self, step: usize) -> Option<Input> {
        let Step::Input(input) = self.steps[step] else { return None };
        Some(input)
    }

    /// The steps that `conditions` are made of, in order.
    fn parts(&self, conditions: &[usize]) -> Vec<usize> {
        let mut seen = FixedBitSet::with_capacity(self.steps.len());
        let mut pending = conditions.to_vec();
        while let Some(step) = pending.pop() {
            if let (false, Step::Apply(_, args)) = (seen.put(step), self.steps[step]) {
                pending.extend(args);
            }
        }
        self.spend(seen.count_ones(..));
        seen.ones().collect()
    }

    fn cone(&self, inputs: &[usize], parts: &[usize], conditions: &[usize]) -> Cone<'_> {
        let mut affected = FixedBitSet::with_capacity(self.steps.len());
        affected.extend(inputs.iter().copied());
        let steps = parts.iter().copied().filter(|&step| {
            let is_affected = matches!(self.steps[step], Step::Apply(_, args) if args.iter().any(|&arg| affected[arg]));
            affected.extend(is_affected.then_some(step));
            is_affected
        });
        let steps = steps.collect();
        self.spend(parts.len() / 2 + self.numbers.len() / 32);
        let conditions = conditions.iter().copied().filter(|&step| affected[step]).collect();
        Cone {
            solver: self,
            inputs: inputs.to_vec(),
            steps,
            conditions,
            numbers: self.numbers.clone(),
        }
    }

    fn spend(&self, operations: usize) {
        self.work.update(|work| work + 1 + operations as u64 / 6);
    }
}

/// Other values for some of `sizes`. Small ones are likelier, and so are equal ones: the least of several sizes, or a
/// product of zeros, changes only if they all do.
fn mutate(sizes: &[u32], seed: (usize, usize)) -> Vec<u32> {
    let draw = |which: usize| {
        let bits = scramble((seed, which));
        1 + (bits >> 8) % (1 << (bits % (limits::RANDOM_SIZE.ilog2() + 1)))
    };
    let (common, style) = (draw(usize::MAX), seed.0 % 8);
    let values = sizes.iter().enumerate().map(|(index, &size)| {
        let is_picked = scramble((index, seed)) as usize % sizes.len() < 3;
        match style {
            0 => common,
            1 if size == 0 => common,
            2 | 3 if is_picked => common,
            4.. if is_picked => draw(index),
            _ => size,
        }
    });
    values.collect()
}

impl Cone<'_> {
    /// Whether the conditions all come out as they did, if each input is `value`.
    fn holds(&mut self, value: u32) -> bool {
        self.holds_for(&[value; limits::INPUTS_TRIED])
    }

    /// Values at which the conditions do not hold, with the changes undone that play no part in that.
    fn needed_of(&mut self, mut values: Vec<u32>) -> Vec<u32> {
        if values.len() == 1 {
            return values;
        }
        for index in 0..values.len() {
            let old = self.solver.numbers[self.inputs[index]];
            let new = std::mem::replace(&mut values[index], old);
            if new != old && self.holds_for(&values) {
                values[index] = new;
            }
        }
        values
    }

    fn holds_for(&mut self, values: &[u32]) -> bool {
        self.solver.spend(self.steps.len());
        self.inputs.iter().zip(values).for_each(|(&input, &value)| self.numbers[input] = value);
        for &step in &self.steps {
            if let Step::Apply(op, args) = self.solver.steps[step] {
                self.numbers[step] =
                    op.apply(args.map(|arg| self.numbers[arg])).unwrap_or_default();
            }
        }
        self.conditions
            .iter()
            .all(|&step| (self.numbers[step] == 0) == (self.solver.numbers[step] == 0))
    }

    fn operations(&self) -> impl Iterator<Item = (Op, [usize; 3])> + '_ {
        self.steps.iter().filter_map(|&step| match self.solver.steps[step] {
            Step::Apply(op, args) => Some((op, args)),
            _ => None,
        })
    }

    /// Values for all the inputs alike at which the conditions do not hold, the best first.
    fn flipping_values(&mut self) -> Vec<u32> {
        let solver = self.solver;
        let current = solver.numbers[self.inputs[0]];
        let compared =
            self.operations().filter(|(op, _)| op.is_comparison()).flat_map(|(_, args)| args);
        let compared = compared
            .map(|arg| solver.numbers[arg])
            .unique()
            .take(limits::CONSTANTS_TRIED)
            .collect_vec();
        let largest = match solver.input(self.inputs[0]) {
            Some(Input::Pointer(offset)) => {
                let address = pointer_address(offset);
                return [0, address, address + 4]
                    .into_iter()
                    .filter(|&value| !self.holds(value))
                    .collect();
            }
            Some(Input::LoadedPointer(_)) => {
                return [0].into_iter().filter(|&null| !self.holds(null)).collect();
            }
            Some(Input::Cluster(_) | Input::LaterClusters(_) | Input::TakenWork) => {
                limits::MADE_UP_INDEX
            }
            _ => limits::MADE_UP_SIZE,
        };
        let crossings = self.crossings();
        let near = (compared.iter().chain(&crossings))
            .chain([&current])
            .flat_map(|it| [*it, it.wrapping_add(1), it.wrapping_sub(1)]);
        let powers = (0..=limits::MADE_UP_SIZE.ilog2()).map(|exponent| 1 << exponent);
        let sizes = powers
            .chain(0..limits::TABLE_ENTRIES)
            .chain(near)
            .filter(|&size| size <= largest)
            .sorted()
            .dedup()
            .collect_vec();
        let (below, above) = sizes.split_at(sizes.partition_point(|&size| size < current));
        let above = above.iter().copied().filter(|&size| !self.holds(size)).take(3).collect_vec();
        let below = below.iter().copied().rfind(|&size| !self.holds(size));
        let nearest = above.first().copied().into_iter().chain(below);
        let mut values = nearest
            .map(|size| if current > largest { size } else { self.boundary(current, size) })
            .collect_vec();
        values.extend(above);
        if values.is_empty() && largest == limits::MADE_UP_SIZE {
            values.extend(self.special_value(&compared));
        }
        values
    }

    /// The values of the inputs at which the two sides of a comparison would meet, if those are linear in them.
    fn crossings(&mut self) -> Vec<u32> {
        let (before, current) = (&self.solver.numbers, self.solver.numbers[self.inputs[0]]);
        self.holds(current.wrapping_add(1));
        let comparisons = self.operations().filter(|(op, _)| op.is_comparison());
        let crossings = comparisons.filter_map(|(_, [a, b, _])| {
            let [gap, next] =
                [before, &self.numbers].map(|it| it[a].wrapping_sub(it[b]).cast_signed());
            current.checked_add_signed(gap.checked_div(gap.wrapping_sub(next))?)
        });
        crossings.unique().take(limits::CONSTANTS_TRIED).collect()
    }

    /// The value nearest to `from`, on the way to `to`, at which the conditions stop holding.
    fn boundary(&mut self, mut from: u32, mut to: u32) -> u32 {
        while from.abs_diff(to) > 1 {
            let middle = from.midpoint(to);
            *(if self.holds(middle) { &mut from } else { &mut to }) = middle;
        }
        to
    }

    /// A float, or a marker such as -1 that the code looks for. A size that is merely negative is not one
    /// that a kernel is meant for.
    fn special_value(&mut self, compared: &[u32]) -> Option<u32> {
        let is_data = matches!(
            self.solver.input(self.inputs[0]),
            Some(Input::Data(_) | Input::Unmodelled(_))
        );
        let is_float = self.operations().any(|(op, _)| matches!(op, Op::FloatCompare(_)));
        // A loaded word whose own sign is tested, as an index with -1 for none.
        let is_sign_test = matches!(
            self.solver.input(self.inputs[0]),
            Some(Input::Global(_) | Input::HighWord(_))
        ) && self.operations().any(|(op, [a, b, _])| {
            let other = if a == self.inputs[0] { b } else { a };
            op == Op::Less { signed: true }
                && [a, b].contains(&self.inputs[0])
                && matches!(self.solver.steps[other], Step::Number(0 | u32::MAX))
        });
        let floats = [1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY].map(f32::to_bits);
        let mut is_marker = |value: u32| {
            !self.holds(value)
                && (is_data
                    || self.holds(value.wrapping_sub(2)) && self.holds(value.wrapping_add(2)))
        };
        let marker = compared.iter().copied().find(|&value| is_marker(value));
        let marker = marker.or_else(|| (is_sign_test && !self.holds(u32::MAX)).then_some(u32::MAX));
        marker.or_else(|| floats.into_iter().find(|&value| is_float && !self.holds(value)))
    }
}
