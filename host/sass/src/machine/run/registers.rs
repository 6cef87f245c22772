//! A warp's values. Each is computed when it is asked for, and kept until something before it is assigned.

use std::rc::Rc;

use index_vec::{IndexVec, index_vec};

use super::world::World;
use crate::facts::values::Op;
use crate::machine::slice::{Slot, SlotSource};
use crate::machine::term::Concolic;

/// A set of a warp's lanes, as bits.
pub(crate) type LaneMask = u32;

pub(crate) fn each_lane(mut lanes: LaneMask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros())?;
        lanes &= lanes - 1;
        Some(lane as usize)
    })
}

/// A word for each of some lanes.
#[derive(Clone, Debug)]
pub(super) enum Vector {
    Same(Concolic),
    Each(Rc<[Concolic; 32]>),
}

impl Vector {
    pub(super) fn of(lanes: LaneMask, mut word: impl FnMut(usize) -> Concolic) -> Self {
        let mut words = [Concolic::default(); 32];
        if lanes == LaneMask::MAX {
            (0..32).for_each(|lane| words[lane] = word(lane));
        } else {
            each_lane(lanes).for_each(|lane| words[lane] = word(lane));
        }
        common_word(&words, lanes).map_or_else(|| Self::Each(Rc::new(words)), Self::Same)
    }

    pub(super) fn at(&self, lane: usize) -> Concolic {
        match self {
            Self::Same(word) => *word,
            Self::Each(words) => words[lane % 32],
        }
    }

    fn numbers(&self) -> [u32; 32] {
        match self {
            Self::Same(word) => [word.number; 32],
            Self::Each(words) => std::array::from_fn(|lane| words[lane].number),
        }
    }

    pub(super) fn first(&self, lanes: LaneMask) -> Concolic {
        self.at(lanes.trailing_zeros() as usize)
    }

    /// Those of `lanes` in which it is not zero.
    pub(super) fn truths(&self, lanes: LaneMask) -> LaneMask {
        self.select(lanes, |word| word.number != 0)
    }

    /// Those of `lanes` in which an input plays a part in it.
    pub(super) fn steered(&self, lanes: LaneMask) -> LaneMask {
        self.select(lanes, |word| word.term.is_some())
    }

    /// The first of `lanes`, with those that follow it and have the same word.
    pub(super) fn run_of_equals(&self, lanes: LaneMask) -> LaneMask {
        let Self::Each(words) = self else { return lanes };
        let first = self.first(lanes);
        each_lane(lanes)
            .take_while(|&lane| words[lane] == first)
            .fold(0, |run, lane| run | 1 << lane)
    }

    fn select(&self, lanes: LaneMask, test: impl Fn(Concolic) -> bool) -> LaneMask {
        match self {
            Self::Same(word) => lanes * u32::from(test(*word)),
            Self::Each(words) => {
                lanes & (0..32).fold(0, |all, lane| all | u32::from(test(words[lane])) << lane)
            }
        }
    }
}

/// Most of a search for races is the arithmetic of addresses. A loop of its own lets each common operation be vectorised.
fn apply_to_lanes(op: Op, [a, b, c]: &[[u32; 32]; 3]) -> [u32; 32] {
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
        _ => each!(op),
    }
}

fn common_word(words: &[Concolic; 32], lanes: LaneMask) -> Option<Concolic> {
    let first = words[lanes.trailing_zeros() as usize % 32];
    each_lane(lanes).all(|lane| words[lane] == first).then_some(first)
}

#[derive(Debug)]
pub(super) struct Registers {
    /// The warp's number in the cluster.
    warp: usize,
    vectors: IndexVec<Slot, Vector>,
    /// The lanes for which each vector is up to date. Assigned ones always are, and are not marked.
    valid: IndexVec<Slot, LaneMask>,
    /// No slot from here on is marked.
    end: Slot,
    pending: Vec<Slot>,
}

impl Registers {
    pub(super) fn new(warp: usize, slots: usize) -> Self {
        Self {
            warp,
            vectors: index_vec![Vector::Same(Concolic::default()); slots],
            valid: index_vec![0; slots],
            end: Slot::new(0),
            pending: Vec::new(),
        }
    }

    pub(super) fn read(&mut self, world: &mut World<'_>, slot: Slot, lanes: LaneMask) -> Vector {
        let nodes = &world.slice.nodes;
        self.pending.push(slot);
        while let Some(&next) = self.pending.last() {
            let is_stale = |slot: Slot| {
                self.valid[slot] & lanes != lanes && !matches!(nodes[slot], SlotSource::Assigned)
            };
            self.vectors[next] = match nodes[next] {
                SlotSource::Computed(op, args) if is_stale(next) => {
                    if let Some(&arg) = args.iter().find(|&&arg| is_stale(arg)) {
                        self.pending.push(arg);
                        continue;
                    }
                    self.compute(world, op, args, lanes)
                }
                SlotSource::Given(value) if is_stale(next) => world.given(value, self.warp, lanes),
                _ => {
                    self.pending.pop();
                    continue;
                }
            };
            self.valid[next] = lanes;
            self.end = self.end.max(next + 1);
            self.pending.pop();
        }
        self.narrowed(slot, lanes)
    }

    fn narrowed(&self, slot: Slot, lanes: LaneMask) -> Vector {
        match &self.vectors[slot] {
            Vector::Each(words) if self.valid[slot] != lanes => {
                common_word(words, lanes).map_or_else(|| self.vectors[slot].clone(), Vector::Same)
            }
            vector => vector.clone(),
        }
    }

    fn compute(&self, world: &mut World<'_>, op: Op, args: [Slot; 3], lanes: LaneMask) -> Vector {
        let [a, b, c] = args;
        match [self.narrowed(a, lanes), self.narrowed(b, lanes), self.narrowed(c, lanes)] {
            [Vector::Same(a), Vector::Same(b), Vector::Same(c)] => {
                world.steps += 1;
                Vector::Same(world.apply(op, [a, b, c]))
            }
            [a, b, c] if op.is_exact() && [&a, &b, &c].iter().all(|it| it.steered(lanes) == 0) => {
                world.steps += 3;
                let numbers = apply_to_lanes(op, &[a.numbers(), b.numbers(), c.numbers()]);
                Vector::of(lanes, |lane| numbers[lane].into())
            }
            [a, b, c] => {
                world.steps += 1 + u64::from(lanes.count_ones()) / 4;
                // Lanes with the same arguments share a term, so that they are seen to agree.
                let mut last = None;
                Vector::of(lanes, |lane| {
                    let words = [a.at(lane), b.at(lane), c.at(lane)];
                    let known = last.filter(|&(before, _)| before == words);
                    last.insert(known.unwrap_or_else(|| (words, world.apply(op, words)))).1
                })
            }
        }
    }

    /// Gives `lanes`, of all those that are `live`, a value. Returns whether any lane's number changed.
    pub(super) fn assign(
        &mut self,
        slot: Slot,
        lanes: LaneMask,
        live: LaneMask,
        new: Vector,
    ) -> bool {
        let old = &self.vectors[slot];
        let has_changed = match (old, &new) {
            (Vector::Same(old), Vector::Same(new)) => old.number != new.number,
            _ => each_lane(lanes).any(|lane| old.at(lane).number != new.at(lane).number),
        };
        self.vectors[slot] = if lanes == live {
            new
        } else {
            Vector::of(
                live,
                |lane| if lanes >> lane & 1 == 1 { new.at(lane) } else { old.at(lane) },
            )
        };
        if slot < self.end {
            self.valid[slot..self.end].raw.fill(0);
            self.end = slot;
        }
        has_changed
    }
}
