//! Numbers that remember how they follow from the inputs, as in concolic testing (Godefroid, Klarlund and
//! Sen, PLDI 2005). A run is concrete; its terms say which other input would send it another way.

use std::num::NonZeroU32;

use index_vec::{Idx, IndexVec};
use rustc_hash::FxHashSet;

use super::input::Input;
use super::race::Doubt;
use crate::facts::values::Op;
use crate::hash::scramble;

/// A term's arguments come before it. It is never zero, so that a [`Concolic`] fits in eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TermId(NonZeroU32);

impl Idx for TermId {
    fn from_usize(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Concolic {
    pub number: u32,
    /// `None` if no input plays a part in it.
    pub term: Option<TermId>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Term {
    Input(Input, u32),
    Applied(Op, [Concolic; 3]),
}

/// The least trustworthy kind of input that plays a part in a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Taint {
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
    /// How far the address moves from this run's inputs to the [sample](Terms::sample)'s.
    shift: u32,
    pub taint: Taint,
}

#[derive(Debug, Default)]
pub(super) struct Terms {
    pub all: IndexVec<TermId, Term>,
    /// Each term's sample and taint.
    traits: IndexVec<TermId, (u32, Taint)>,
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

impl From<u32> for Concolic {
    fn from(number: u32) -> Self {
        Self { number, term: None }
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
        self.push(Term::Input(input, number), number, (sample, taint))
    }

    fn push(&mut self, term: Term, number: u32, traits: (u32, Taint)) -> Concolic {
        self.traits.push(traits);
        Concolic { number, term: Some(self.all.push(term)) }
    }

    /// What a number would be if each input were a random one. Numbers that agree both here and in the run almost
    /// surely agree for all inputs (Schwartz 1980, Zippel 1979).
    pub(super) fn sample(&self, word: Concolic) -> u32 {
        word.term.map_or(word.number, |term| self.traits[term].0)
    }

    /// Equal, in any run, for terms that are made in the same way from the same inputs.
    pub(super) fn identity(&self, word: Concolic) -> u32 {
        match word.term.map(|term| self.all[term]) {
            Some(Term::Applied(op, args)) if op.is_comparison() => {
                scramble((op, args.map(|arg| self.sample(arg))))
            }
            Some(Term::Applied(op, args)) if word.number < 2 && self.sample(word) < 2 => {
                let parts = self.parts(args).into_iter().map(|part| self.traits[part].0);
                scramble((op, parts.fold(0, u32::wrapping_add)))
            }
            _ => self.sample(word),
        }
    }

    pub(super) fn taint(&self, word: Concolic) -> Taint {
        word.term.map_or(Taint::None, |term| self.traits[term].1)
    }

    pub(super) fn origin(&self, address: Concolic) -> AddressOrigin {
        AddressOrigin {
            shift: self.sample(address).wrapping_sub(address.number),
            taint: self.taint(address),
        }
    }

    pub(super) fn apply(&mut self, op: Op, args: [Concolic; 3]) -> Concolic {
        let [a, b, c] = args;
        let number = op.apply([a.number, b.number, c.number]).unwrap_or_default();
        let zero = Concolic::default();
        match op {
            _ if a.term.is_none() && b.term.is_none() && c.term.is_none() => number.into(),
            Op::Select if a.term.is_none() => {
                if a == zero {
                    c
                } else {
                    b
                }
            }
            Op::Select if b == c => b,
            Op::And | Op::Mul | Op::MulHigh { .. } if a == zero || b == zero => zero,
            Op::Add | Op::Or | Op::Xor if b == zero => a,
            Op::Add | Op::Or | Op::Xor if a == zero => b,
            _ => {
                let sample =
                    op.apply([self.sample(a), self.sample(b), self.sample(c)]).unwrap_or_default();
                let taint = self.taint(a).max(self.taint(b)).max(self.taint(c));
                self.push(Term::Applied(op, args), number, (sample, taint))
            }
        }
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
        let taint = self.taint(picker);
        if taint < Taint::Data || taint <= self.taint(word) {
            word
        } else {
            self.entry(word, picker)
        }
    }

    /// `word`, as the entry of a table at an offset in which inputs play a part.
    pub(super) fn entry(&mut self, word: Concolic, picker: Concolic) -> Concolic {
        let taint = self.taint(picker).max(self.taint(word));
        self.push(
            Term::Applied(Op::Select, [picker, word, word]),
            word.number,
            (self.sample(word), taint),
        )
    }

    /// The terms that `words` are made of, in order.
    pub(super) fn parts(&self, words: impl IntoIterator<Item = Concolic>) -> Vec<TermId> {
        let mut seen = FxHashSet::default();
        let mut pending: Vec<TermId> = words.into_iter().filter_map(|word| word.term).collect();
        while let Some(term) = pending.pop() {
            if let (true, Term::Applied(_, args)) = (seen.insert(term), self.all[term]) {
                pending.extend(args.iter().filter_map(|arg| arg.term));
            }
        }
        let mut parts: Vec<_> = seen.into_iter().collect();
        parts.sort_unstable();
        parts
    }

    /// Whether `words` rest on a length that is negative, as two made-up offsets that do not ascend give.
    pub(super) fn has_descending_offsets(&self, words: impl IntoIterator<Item = Concolic>) -> bool {
        let loaded = |word: Concolic| match self.all[word.term?] {
            Term::Input(Input::Global(address), number) => Some((address, number)),
            _ => None,
        };
        let negated = |word: Concolic| match self.all[word.term?] {
            Term::Applied(Op::Mul, [inner, factor, _]) if factor == u32::MAX.into() => {
                loaded(inner)
            }
            _ => None,
        };
        let parts = self.parts(words);
        let starts: Vec<_> = parts
            .iter()
            .filter_map(|&part| negated(Concolic { number: 0, term: Some(part) }))
            .collect();
        let mut ends =
            parts.iter().filter_map(|&part| loaded(Concolic { number: 0, term: Some(part) }));
        ends.any(|(at, end)| {
            starts
                .iter()
                .any(|&(before, start)| matches!(at.wrapping_sub(before), 4 | 8) && end < start)
        })
    }

    /// The inputs that the run has read.
    pub(super) fn all_inputs(&self) -> impl Iterator<Item = Input> {
        self.all.indices().filter_map(|term| Some(self.input_at(term)?.0))
    }

    /// The inputs that play a part in `words`, with their values, in the order of their first use.
    pub(super) fn inputs(&self, words: impl IntoIterator<Item = Concolic>) -> Vec<(Input, u32)> {
        self.parts(words).into_iter().filter_map(|term| self.input_at(term)).collect()
    }

    /// Those that are the same for all threads, as arguments and lengths are.
    pub(super) fn launch_inputs(
        &self,
        words: impl IntoIterator<Item = Concolic>,
    ) -> impl Iterator<Item = Input> {
        let parts =
            self.parts(words).into_iter().filter(|&term| self.traits[term].1 != Taint::Data);
        parts.filter_map(|term| Some(self.input_at(term)?.0))
    }

    fn input_at(&self, term: TermId) -> Option<(Input, u32)> {
        let Term::Input(input, number) = self.all[term] else { return None };
        Some((input, number))
    }
}
