//! A warp's values. Each is computed when it is asked for, and kept until something before it is assigned.

use index_vec::{IndexVec, index_vec};

use super::world::World;
use crate::facts::values::Op;
use crate::machine::slice::{Slot, SlotSource};
use crate::machine::term::Concolic;
use crate::machine::vector::{LaneMask, Vector, each_lane};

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
            if !is_stale(next) {
                self.pending.pop();
                continue;
            }
            let vector = match (world.block_word(self.warp, next).and_then(|it| *it), nodes[next]) {
                (Some(word), _) => Vector::Same(word),
                (_, SlotSource::Computed(op, args)) => {
                    if let Some(&arg) = args.iter().find(|&&arg| is_stale(arg)) {
                        self.pending.push(arg);
                        continue;
                    }
                    self.compute(world, op, args, lanes)
                }
                (_, SlotSource::Given(value)) => world.given(value, self.warp, lanes),
                (_, SlotSource::Assigned) => unreachable!("an assigned slot is never stale"),
            };
            self.valid[next] = lanes;
            if let Some(word) = world.block_word(self.warp, next) {
                (*word, self.valid[next]) = (Some(vector.first(lanes)), LaneMask::MAX);
            }
            self.vectors[next] = vector;
            self.end = self.end.max(next + 1);
            self.pending.pop();
        }
        self.narrowed(slot, lanes)
    }

    fn narrowed(&self, slot: Slot, lanes: LaneMask) -> Vector {
        let vector = &self.vectors[slot];
        if self.valid[slot] == lanes { vector.clone() } else { vector.narrowed(lanes) }
    }

    fn compute(&self, world: &mut World<'_>, op: Op, args: [Slot; 3], lanes: LaneMask) -> Vector {
        let [a, b, c] = args;
        match [self.narrowed(a, lanes), self.narrowed(b, lanes), self.narrowed(c, lanes)] {
            [Vector::Same(a), Vector::Same(b), Vector::Same(c)] => {
                world.steps += 1;
                Vector::Same(world.apply(op, [a, b, c]))
            }
            [a, b, c] if matches!(op, Op::Other(_) | Op::IndexedParameter { .. }) => {
                world.steps += 1 + u64::from(lanes.count_ones()) / 4;
                // Lanes with the same arguments share a term, so that they are seen to agree.
                let mut last = None;
                Vector::of(lanes, |lane| {
                    let words = [a.at(lane), b.at(lane), c.at(lane)];
                    let known = last.filter(|&(before, _)| before == words);
                    last.insert(known.unwrap_or_else(|| (words, world.apply(op, words)))).1
                })
            }
            args => {
                let result = world.terms.apply_to_lanes(op, args, lanes);
                world.steps += if result.first(lanes).term.is_some() { 9 } else { 3 };
                result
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
            Vector::of(live, |lane| if lanes >> lane & 1 == 1 { &new } else { old }.at(lane))
        };
        if slot < self.end {
            self.valid[slot..self.end].raw.fill(0);
            self.end = slot;
        }
        has_changed
    }
}
