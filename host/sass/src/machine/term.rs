//! Numbers that remember how they follow from the inputs, as in concolic testing (Godefroid, Klarlund and
//! Sen, PLDI 2005). A run is concrete; its terms say which other input would send it another way.

use index_vec::{IndexVec, define_index_type};
use rustc_hash::FxHashSet;

use super::input::Input;
use crate::facts::values::Op;

define_index_type! {
    /// A term's arguments come before it.
    pub(super) struct TermId = u32;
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

#[derive(Debug, Default)]
pub(super) struct Terms(pub IndexVec<TermId, Term>);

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
    pub(super) fn input(&mut self, input: Input, number: u32) -> Concolic {
        Concolic { number, term: Some(self.0.push(Term::Input(input, number))) }
    }

    pub(super) fn apply(&mut self, op: Op, args: [Concolic; 3]) -> Concolic {
        let number = op.apply(args.map(|arg| arg.number)).unwrap_or_default();
        let [a, b, c] = args;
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
            _ => Concolic { number, term: Some(self.0.push(Term::Applied(op, args))) },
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

    /// The terms that `words` are made of, in order.
    pub(super) fn parts(&self, words: impl IntoIterator<Item = Concolic>) -> Vec<TermId> {
        let mut seen = FxHashSet::default();
        let mut pending: Vec<TermId> = words.into_iter().filter_map(|word| word.term).collect();
        while let Some(term) = pending.pop() {
            if let (true, Term::Applied(_, args)) = (seen.insert(term), self.0[term]) {
                pending.extend(args.iter().filter_map(|arg| arg.term));
            }
        }
        let mut parts: Vec<_> = seen.into_iter().collect();
        parts.sort_unstable();
        parts
    }

    /// The inputs that play a part in `words`, with their values, in the order of their first use.
    pub(super) fn inputs(&self, words: impl IntoIterator<Item = Concolic>) -> Vec<(Input, u32)> {
        let input = |term: TermId| match self.0[term] {
            Term::Input(input, number) => Some((input, number)),
            Term::Applied(..) => None,
        };
        self.parts(words).into_iter().filter_map(input).collect()
    }
}
