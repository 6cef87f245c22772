//! Numbers that remember how they follow from the inputs, as in concolic testing (Godefroid, Klarlund and
//! Sen, PLDI 2005). A run is concrete; its terms say which other input would send it another way.

use std::num::NonZeroU32;

use itertools::Itertools;

use super::input::Input;
use super::race::Doubt;
use super::vector::{LaneMask, Vector, apply_to_lanes, each_lane};
use crate::facts::values::Op;
use crate::hash::scramble;

/// The memory of an operation on differing lanes, in units of that of any other.
const LANEWISE_SIZE: usize = 8;
/// How deep the tests that a condition joins may lie, and still tell it from another.
const IDENTITY_DEPTH: u32 = 5;

/// One lane of an operation that a run has recorded. A term's arguments come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TermId(NonZeroU32);

impl TermId {
    fn new(node: usize, lane: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add((32 * node + lane) as u32))
    }

    fn node_and_lane(self) -> (usize, usize) {
        let index = self.0.get() as usize - 1;
        (index / 32, index % 32)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Concolic {
    pub number: u32,
    /// How far its [sample](Self::sample) is from its number.
    pub shift: u32,
    /// `None` if no input plays a part in it.
    pub term: Option<TermId>,
    pub taint: Taint,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Term {
    Input(Input),
    Applied(Op, [Concolic; 3]),
}

/// The terms of all the lanes that made one operation.
#[derive(Debug)]
enum Node {
    Input(Input),
    Applied(Op, [Vector; 3]),
}

/// The least trustworthy kind of input that plays a part in a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Taint {
    #[default]
    None,
    /// The index of a block, in a launch that is given whole. Any value that it takes is a real one.
    Place,
    /// The same for all threads, as arguments are.
    Launch,
    /// Data, of which each thread may have its own.
    Data,
    Unmodelled,
}

/// What it takes to tell whether two equal addresses would be equal for other inputs too.
#[derive(Clone, Copy, Debug)]
pub(super) struct AddressOrigin {
    shift: u32,
    pub taint: Taint,
}

#[derive(Debug, Default)]
pub(super) struct Terms {
    nodes: Vec<Node>,
    /// The memory that they take, in nodes.
    pub size: usize,
}

impl AddressOrigin {
    /// Why two addresses that are equal in this run may differ in a real one.
    pub(super) fn doubt(self, other: Self) -> Option<Doubt> {
        match (self.taint.min(other.taint), self.taint.max(other.taint)) {
            // Data that picks an element of an array may pick any, as in a histogram.
            (Taint::None, Taint::Data) => None,
            (_, Taint::Data | Taint::Unmodelled) => Some(Doubt::Data),
            _ => (self.shift != other.shift).then_some(Doubt::Arguments),
        }
    }
}

impl Concolic {
    /// What it would be if each input were a random one. Numbers that agree both here and in the run almost surely
    /// agree for all inputs (Schwartz 1980, Zippel 1979).
    pub(super) fn sample(self) -> u32 {
        self.number.wrapping_add(self.shift)
    }

    /// The same, with its own number for a sample.
    pub(super) fn certain(self) -> Self {
        Self { shift: 0, ..self }
    }

    pub(super) fn origin(self) -> AddressOrigin {
        AddressOrigin { shift: self.shift, taint: self.taint }
    }
}

impl From<u32> for Concolic {
    fn from(number: u32) -> Self {
        Self { number, ..Self::default() }
    }
}

impl From<bool> for Concolic {
    fn from(truth: bool) -> Self {
        u32::from(truth).into()
    }
}

impl Terms {
    pub(super) fn input(&mut self, input: Input, number: u32, taint: Taint) -> Concolic {
        // Positive, and far larger than an index, so that sizes let every thread in and keep rows apart.
        let sample = scramble(input) >> 10 | 1 << 22;
        self.push(Node::Input(input), number, sample, taint)
    }

    fn push(&mut self, node: Node, number: u32, sample: u32, taint: Taint) -> Concolic {
        let term = Some(TermId::new(self.nodes.len(), 0));
        self.nodes.push(node);
        self.size += 1;
        Concolic { number, shift: sample.wrapping_sub(number), term, taint }
    }

    /// How a word was made, if an input plays a part in it.
    pub(super) fn of(&self, word: Concolic) -> Option<Term> {
        let (node, lane) = word.term?.node_and_lane();
        Some(match &self.nodes[node] {
            &Node::Input(input) => Term::Input(input),
            Node::Applied(op, [a, b, c]) => {
                Term::Applied(*op, [a.at(lane), b.at(lane), c.at(lane)])
            }
        })
    }

    /// Equal, in any run, for terms that are made in the same way from the same inputs.
    pub(super) fn identity(&self, word: Concolic) -> u32 {
        self.identity_within(word, IDENTITY_DEPTH)
    }

    /// A sample of zero or one tells little, so the terms below such a one are looked at too.
    fn identity_within(&self, word: Concolic, depth: u32) -> u32 {
        match self.of(word) {
            Some(Term::Applied(op, args)) if depth > 0 && word.sample() < 2 => {
                scramble((op, args.map(|arg| self.identity_within(arg, depth - 1))))
            }
            _ => word.sample(),
        }
    }

    pub(super) fn apply(&mut self, op: Op, args: [Concolic; 3]) -> Concolic {
        let [a, b, c] = args;
        let number = op.apply([a.number, b.number, c.number]).unwrap_or_default();
        if a.term.is_none() && b.term.is_none() && c.term.is_none() {
            return number.into();
        }
        simplified(op, args).unwrap_or_else(|| {
            let sample = op.apply([a.sample(), b.sample(), c.sample()]).unwrap_or_default();
            let node = Node::Applied(op, [Vector::Same(a), Vector::Same(b), Vector::Same(c)]);
            self.push(node, number, sample, a.taint.max(b.taint).max(c.taint))
        })
    }

    /// The same for each of `lanes`.
    pub(super) fn apply_to_lanes(&mut self, op: Op, args: [Vector; 3], lanes: LaneMask) -> Vector {
        let [a, b, c] = &args;
        let numbers = apply_to_lanes(op, &[a.numbers(), b.numbers(), c.numbers()]);
        let inputs = [a.steered(lanes), b.steered(lanes), c.steered(lanes)];
        let steered = inputs[0] | inputs[1] | inputs[2];
        if steered == 0 {
            return Vector::filled(lanes, |result| result.numbers = numbers);
        }
        let samples = apply_to_lanes(op, &[a.samples(), b.samples(), c.samples()]);
        let taints = [a.taints(), b.taints(), c.taints()];
        let may_simplify = match op {
            Op::Select => steered,
            _ => steered & !((inputs[0] | a.truths(lanes)) & (inputs[1] | b.truths(lanes))),
        };
        let result = Vector::filled(lanes, |result| {
            result.numbers = numbers;
            for lane in 0..32 {
                result.shifts[lane] = samples[lane].wrapping_sub(numbers[lane]);
                result.terms[lane] = Some(TermId::new(self.nodes.len(), lane));
                result.taints[lane] = taints[0][lane].max(taints[1][lane]).max(taints[2][lane]);
            }
            each_lane(lanes & !steered).for_each(|lane| result.set(lane, numbers[lane].into()));
            // Lanes with the same arguments share a term, so that they are seen to agree.
            for lane in each_lane(a.repeats(steered) & b.repeats(steered) & c.repeats(steered)) {
                result.terms[lane] = result.terms[lane - 1];
            }
            for lane in each_lane(may_simplify) {
                if let Some(word) = simplified(op, [a.at(lane), b.at(lane), c.at(lane)]) {
                    result.set(lane, word);
                }
            }
        });
        self.nodes.push(Node::Applied(op, args));
        self.size += LANEWISE_SIZE;
        result
    }

    pub(super) fn binary(
        &mut self,
        op: Op,
        a: impl Into<Concolic>,
        b: impl Into<Concolic>,
    ) -> Concolic {
        self.apply(op, [a.into(), b.into(), Concolic::default()])
    }

    /// `word`, marked as picked by `picker`, where that is data.
    pub(super) fn picked_by(&mut self, word: Concolic, picker: Concolic) -> Concolic {
        if picker.taint < Taint::Data || picker.taint <= word.taint {
            word
        } else {
            self.entry(word, picker)
        }
    }

    /// `word`, as the entry of a table at an offset in which inputs play a part.
    pub(super) fn entry(&mut self, word: Concolic, picker: Concolic) -> Concolic {
        let node = Node::Applied(Op::Select, [picker, word, word].map(Vector::Same));
        self.push(node, word.number, word.sample(), picker.taint.max(word.taint))
    }

    /// The words with terms that `words` are made of, in order. Each adds at most `most` of them, the nearest first.
    pub(super) fn parts(
        &self,
        words: impl IntoIterator<Item = Concolic>,
        most: usize,
    ) -> Vec<Concolic> {
        let mut seen: Vec<LaneMask> = vec![0; self.nodes.len()];
        let mut is_new = |word: &Concolic| {
            word.term.map(TermId::node_and_lane).is_some_and(|(node, lane)| {
                let before = seen[node];
                seen[node] |= 1 << lane;
                seen[node] != before
            })
        };
        let mut parts = Vec::new();
        for word in words {
            let (start, mut done) = (parts.len(), parts.len());
            parts.extend(Some(word).filter(&mut is_new));
            while let Some(&part) = parts.get(done).filter(|_| parts.len() - start < most) {
                if let Some(Term::Applied(_, args)) = self.of(part) {
                    parts.extend(args.into_iter().filter(&mut is_new));
                }
                done += 1;
            }
        }
        parts.sort_unstable_by_key(|part| part.term);
        parts
    }

    /// Whether `words` rest on a length that is negative, as two made-up offsets that do not ascend give.
    pub(super) fn has_descending_offsets(&self, words: impl IntoIterator<Item = Concolic>) -> bool {
        let loaded = |word: Concolic| match self.input_of(word)? {
            Input::Global(address) => Some((address, word.number)),
            _ => None,
        };
        let negated = |word: Concolic| match self.of(word)? {
            Term::Applied(Op::Mul, [inner, factor, _]) if factor == u32::MAX.into() => {
                loaded(inner)
            }
            _ => None,
        };
        let parts = self.parts(words, usize::MAX);
        let starts = parts.iter().copied().filter_map(negated).collect_vec();
        let mut ends = parts.into_iter().filter_map(loaded);
        ends.any(|(at, end)| {
            starts
                .iter()
                .any(|&(before, start)| matches!(at.wrapping_sub(before), 4 | 8) && end < start)
        })
    }

    /// The inputs that play a part in `words`, each with its word, in the order of their first use.
    pub(super) fn inputs(
        &self,
        words: impl IntoIterator<Item = Concolic>,
    ) -> impl Iterator<Item = (Input, Concolic)> {
        self.parts(words, usize::MAX)
            .into_iter()
            .filter_map(|part| Some((self.input_of(part)?, part)))
    }

    fn input_of(&self, word: Concolic) -> Option<Input> {
        let Term::Input(input) = self.of(word)? else { return None };
        Some(input)
    }
}

/// The result of an operation, where that is zero or one of its arguments whatever the inputs are.
fn simplified(op: Op, [a, b, c]: [Concolic; 3]) -> Option<Concolic> {
    let is_zero = |word: Concolic| word.number == 0 && word.term.is_none();
    Some(match op {
        Op::Select if is_zero(a) => c,
        Op::Select if a.term.is_none() || b == c => b,
        Op::And | Op::Mul | Op::MulHigh { .. } if is_zero(a) || is_zero(b) => Concolic::default(),
        Op::Add | Op::Or | Op::Xor if is_zero(b) => a,
        Op::Add | Op::Or | Op::Xor if is_zero(a) => b,
        _ => return None,
    })
}
