//! A word for each lane of a warp.

use std::rc::Rc;

use super::term::{Concolic, Taint, TermId};
use crate::facts::values::Op;

/// A set of a warp's lanes, as bits.
pub(crate) type LaneMask = u32;

pub(crate) fn each_lane(mut lanes: LaneMask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros())?;
        lanes &= lanes - 1;
        Some(lane as usize)
    })
}

fn lanes_where(test: impl Fn(usize) -> bool) -> LaneMask {
    (0..32).fold(0, |lanes, lane| lanes | u32::from(test(lane)) << lane)
}

/// Only the lanes that it was made for have a meaning.
#[derive(Clone, Debug)]
pub(super) enum Vector {
    Same(Concolic),
    Each(Rc<Columns>),
}

/// Each field of a [`Concolic`] in an array of its own, so that the CPU computes several lanes at once.
#[derive(Clone, Debug, Default)]
pub(super) struct Columns {
    pub numbers: [u32; 32],
    pub shifts: [u32; 32],
    pub terms: [Option<TermId>; 32],
    pub taints: [Taint; 32],
}

impl Columns {
    pub(super) fn at(&self, lane: usize) -> Concolic {
        let lane = lane % 32;
        Concolic {
            number: self.numbers[lane],
            shift: self.shifts[lane],
            term: self.terms[lane],
            taint: self.taints[lane],
        }
    }

    pub(super) fn set(&mut self, lane: usize, word: Concolic) {
        let lane = lane % 32;
        (self.numbers[lane], self.shifts[lane]) = (word.number, word.shift);
        (self.terms[lane], self.taints[lane]) = (word.term, word.taint);
    }

    /// The word of all `lanes`, if they have the same.
    pub(super) fn common_word(&self, lanes: LaneMask) -> Option<Concolic> {
        let first = self.at(lanes.trailing_zeros() as usize);
        each_lane(lanes).all(|lane| self.has(lane, first)).then_some(first)
    }

    fn has(&self, lane: usize, word: Concolic) -> bool {
        self.numbers[lane % 32] == word.number && self.terms[lane % 32] == word.term
    }
}

impl Vector {
    pub(super) fn of(lanes: LaneMask, mut word: impl FnMut(usize) -> Concolic) -> Self {
        Self::filled(lanes, |all| each_lane(lanes).for_each(|lane| all.set(lane, word(lane))))
    }

    pub(super) fn filled(lanes: LaneMask, fill: impl FnOnce(&mut Columns)) -> Self {
        let mut columns = Rc::<Columns>::default();
        fill(Rc::make_mut(&mut columns));
        columns.common_word(lanes).map_or(Self::Each(columns), Self::Same)
    }

    /// The same, for a part of the lanes that it was made for.
    pub(super) fn narrowed(&self, lanes: LaneMask) -> Self {
        let Self::Each(columns) = self else { return self.clone() };
        columns.common_word(lanes).map_or_else(|| self.clone(), Self::Same)
    }

    pub(super) fn at(&self, lane: usize) -> Concolic {
        match self {
            Self::Same(word) => *word,
            Self::Each(columns) => columns.at(lane),
        }
    }

    pub(super) fn first(&self, lanes: LaneMask) -> Concolic {
        self.at(lanes.trailing_zeros() as usize)
    }

    pub(super) fn numbers(&self) -> [u32; 32] {
        match self {
            Self::Same(word) => [word.number; 32],
            Self::Each(columns) => columns.numbers,
        }
    }

    pub(super) fn samples(&self) -> [u32; 32] {
        match self {
            Self::Same(word) => [word.sample(); 32],
            Self::Each(it) => {
                std::array::from_fn(|lane| it.numbers[lane].wrapping_add(it.shifts[lane]))
            }
        }
    }

    pub(super) fn taints(&self) -> [Taint; 32] {
        match self {
            Self::Same(word) => [word.taint; 32],
            Self::Each(columns) => columns.taints,
        }
    }

    /// Those of `lanes` in which it is not zero.
    pub(super) fn truths(&self, lanes: LaneMask) -> LaneMask {
        match self {
            Self::Same(word) => lanes * u32::from(word.number != 0),
            Self::Each(columns) => lanes & lanes_where(|lane| columns.numbers[lane] != 0),
        }
    }

    /// Those of `lanes` in which an input plays a part in it.
    pub(super) fn steered(&self, lanes: LaneMask) -> LaneMask {
        match self {
            Self::Same(word) => lanes * u32::from(word.term.is_some()),
            Self::Each(columns) => lanes & lanes_where(|lane| columns.terms[lane].is_some()),
        }
    }

    /// Those of `lanes` that have the same word as the lane before, which is among them too.
    pub(super) fn repeats(&self, lanes: LaneMask) -> LaneMask {
        let followers = lanes & lanes << 1;
        match self {
            Self::Each(columns) if followers != 0 => {
                let Columns { numbers, terms, .. } = &**columns;
                let key = |lane: usize| (numbers[lane], terms[lane]);
                followers & lanes_where(|lane| lane > 0 && key(lane) == key(lane - 1))
            }
            _ => followers,
        }
    }

    /// The first of `lanes`, with those that follow it and have the same word.
    pub(super) fn run_of_equals(&self, lanes: LaneMask) -> LaneMask {
        let Self::Each(columns) = self else { return lanes };
        let first = self.first(lanes);
        each_lane(lanes)
            .take_while(|&lane| columns.has(lane, first))
            .fold(0, |run, lane| run | 1 << lane)
    }
}

/// Most of a search for races is the arithmetic of addresses. A loop of its own lets each common operation be vectorised.
pub(super) fn apply_to_lanes(op: Op, [a, b, c]: &[[u32; 32]; 3]) -> [u32; 32] {
    macro_rules! each {
        ($op:expr) => {
            std::array::from_fn(|lane| $op.apply([a[lane], b[lane], c[lane]]).unwrap_or_default())
        };
    }
    match op {
        Op::Add => each!(Op::Add),
        Op::Mul => each!(Op::Mul),
        Op::And => each!(Op::And),
        Op::Or => each!(Op::Or),
        Op::Xor => each!(Op::Xor),
        Op::Equal => each!(Op::Equal),
        Op::Less { signed: false } => each!(Op::Less { signed: false }),
        Op::Less { signed: true } => each!(Op::Less { signed: true }),
        Op::Select => each!(Op::Select),
        _ => each!(op),
    }
}
