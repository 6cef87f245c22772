//! Votes, shuffles and the other exchanges between lanes.

use smallvec::SmallVec;

use super::warp::State;
use super::{Active, Run};
use crate::facts::values::{
    Action, Collective, EventId, EventKind, Exchange, Op, Shuffle, Value, Vote,
};
use crate::machine::Pass;
use crate::machine::term::{Concolic, Terms};
use crate::machine::vector::{LaneMask, Vector, each_lane};

/// The groups that run a barrier or an exchange as one, each with its own copy of the instruction.
pub(super) type Party = SmallVec<[(Active, EventId); 2]>;

impl Run<'_> {
    /// Runs a barrier or an exchange, once all the lanes that a warp sync has brought together are at it.
    pub(super) fn gather(&mut self, active: Active, id: EventId) {
        self.group(active).state = State::Gathering;
        let warp = &self.warps[active.warp];
        let together = warp.groups[active.group].together | active.lanes;
        // Lanes of the same sync may be on their way in another copy of the code.
        if warp.groups.iter().any(|group| {
            group.is_ready() && group.together & active.lanes != 0 && self.event_of(group).is_some()
        }) {
            return;
        }
        let groups = warp.groups.iter().enumerate();
        let gathered = groups.filter(|(_, group)| {
            matches!(group.state, State::Gathering) && group.lanes & together != 0
        });
        let party: Party = gathered
            .filter_map(|(index, group)| {
                Some((Active { group: index, lanes: group.lanes, ..active }, self.event_of(group)?))
            })
            .collect();
        party.iter().for_each(|&(member, _)| self.group(member).together = 0);
        match &self.setup.slice.program.event(id).kind {
            EventKind::Barrier(barrier) => self.arrive_at_barrier(active, id, barrier, &party),
            EventKind::Collective(collective) => self.exchange(collective.exchange, &party),
            _ => {}
        }
    }

    /// One vector from an operand of each member's instruction.
    pub(super) fn read_across(
        &mut self,
        party: &Party,
        operand: impl Fn(&EventKind) -> Option<Value>,
    ) -> Vector {
        let program = self.setup.slice.program;
        let mut read = |&(member, id): &(Active, EventId)| {
            (member.lanes, self.read(member, operand(&program.event(id).kind).unwrap_or_default()))
        };
        let vectors: SmallVec<[_; 2]> = party.iter().map(&mut read).collect();
        match &vectors[..] {
            [(_, only)] => only.clone(),
            _ => Vector::of(lanes_of(party), |lane| {
                let own = vectors.iter().find(|(lanes, _)| lanes >> lane & 1 == 1);
                own.map(|(_, vector)| vector.at(lane)).unwrap_or_default()
            }),
        }
    }

    fn exchange(&mut self, exchange: Exchange, party: &Party) {
        let collective =
            |kind: &EventKind| if let EventKind::Collective(it) = kind { Some(*it) } else { None };
        let input = self.read_across(party, |kind| Some(collective(kind)?.input[0]));
        let lanes = lanes_of(party);
        self.world.steps += 8;
        let (result, predicate) = match exchange {
            Exchange::Vote(vote) => self::vote(&mut self.world.terms, vote, &input, lanes),
            Exchange::Shuffle { mode, .. } => {
                let [index, clamp] = [0, 1].map(|which| {
                    self.read_across(party, |kind| match collective(kind)?.exchange {
                        Exchange::Shuffle { lane, clamp, .. } => Some([lane, clamp][which]),
                        _ => None,
                    })
                });
                let source =
                    |lane| shuffle_source(mode, lane, index.at(lane).number, clamp.at(lane).number);
                let present = |lane| source(lane).filter(|source| lanes >> source & 1 == 1);
                (
                    Vector::of(lanes, |lane| input.at(present(lane).unwrap_or(lane))),
                    Vector::of(lanes, |lane| source(lane).is_some().into()),
                )
            }
            Exchange::Match { all } => {
                let high = self.read_across(party, |kind| Some(collective(kind)?.input[1]));
                let key = |lane| [input.at(lane).number, high.at(lane).number];
                let peers = |lane| {
                    each_lane(lanes)
                        .filter(|&other| key(other) == key(lane))
                        .fold(0, |all, other| all | 1 << other)
                };
                let is_same = peers(lanes.trailing_zeros() as usize) == lanes;
                let result = Vector::of(lanes, |lane| {
                    let peers = if all && !is_same { 0 } else { peers(lane) }.into();
                    if self.setup.pass == Pass::Hangs {
                        peers
                    } else {
                        self.world.terms.picked_by(peers, input.at(lane))
                    }
                });
                (result, Vector::Same(is_same.into()))
            }
            Exchange::Elect => {
                let leader = input.truths(lanes).trailing_zeros();
                (
                    Vector::Same(leader.into()),
                    Vector::of(lanes, |lane| (lane as u32 == leader).into()),
                )
            }
            Exchange::First => {
                let guards = self.read_across(party, |kind| Some(collective(kind)?.input[1]));
                let first = input.first(
                    Some(guards.truths(lanes)).filter(|&guarded| guarded != 0).unwrap_or(lanes),
                );
                (
                    Vector::Same(first),
                    Vector::of(lanes, |lane| (input.at(lane).number != first.number).into()),
                )
            }
            Exchange::Reduce(action) => {
                let words = each_lane(lanes).map(|lane| input.at(lane));
                let reduced = words.reduce(|a, b| combine(&mut self.world.terms, action, a, b));
                (Vector::Same(reduced.unwrap_or_default()), Vector::Same(true.into()))
            }
        };
        for &(member, id) in party {
            if let Some(Collective { result: word, predicate: truth, .. }) =
                collective(&self.setup.slice.program.event(id).kind)
            {
                self.assign(member, word, result.clone());
                self.assign(member, truth, predicate.clone());
            }
            self.group(member).pass();
        }
    }
}

pub(super) fn lanes_of(party: &Party) -> LaneMask {
    party.iter().fold(0, |lanes, (member, _)| lanes | member.lanes)
}

/// The lanes in which a predicate is true.
pub(super) fn ballot(terms: &mut Terms, predicate: &Vector, lanes: LaneMask) -> Concolic {
    match predicate {
        Vector::Same(truth) => terms.binary(Op::Mul, *truth, lanes),
        Vector::Each(truths) => each_lane(lanes).fold(Concolic::default(), |ballot, lane| {
            let bit = terms.binary(Op::Mul, truths.at(lane), 1_u32 << lane);
            terms.binary(Op::Or, ballot, bit)
        }),
    }
}

fn vote(terms: &mut Terms, vote: Vote, predicate: &Vector, lanes: LaneMask) -> (Vector, Vector) {
    let ballot = ballot(terms, predicate, lanes);
    let [none, all] = [0, lanes].map(|votes| terms.binary(Op::Equal, ballot, votes));
    let truth = match vote {
        Vote::All => all,
        Vote::Any => terms.binary(Op::Xor, none, true),
        Vote::Same => terms.binary(Op::Or, none, all),
    };
    (Vector::Same(ballot), Vector::Same(truth))
}

/// The lane that `shfl.sync` reads, as the PTX manual computes it, unless that is out of range.
fn shuffle_source(mode: Shuffle, lane: usize, index: u32, clamp: u32) -> Option<usize> {
    let (lane, index, segment) = (lane as u32, index & 31, clamp >> 8 & 31);
    let bound = lane & segment | clamp & 31 & !segment;
    let source = match mode {
        Shuffle::Up => {
            return lane.checked_sub(index).filter(|&source| source >= bound).map(|it| it as usize);
        }
        Shuffle::Down => lane + index,
        Shuffle::Butterfly => lane ^ index,
        Shuffle::Index => lane & segment | index & !segment,
    };
    (source <= bound).then_some(source as usize)
}

/// What an atomic or a reduction makes of two words.
pub(super) fn combine(terms: &mut Terms, action: Action, a: Concolic, b: Concolic) -> Concolic {
    match action {
        Action::Add => terms.binary(Op::Add, a, b),
        Action::And => terms.binary(Op::And, a, b),
        Action::Or => terms.binary(Op::Or, a, b),
        Action::Xor => terms.binary(Op::Xor, a, b),
        Action::Min { signed } | Action::Max { signed } => {
            let is_less = terms.binary(Op::Less { signed }, a, b);
            let [then, otherwise] =
                if matches!(action, Action::Min { .. }) { [a, b] } else { [b, a] };
            terms.apply(Op::Select, [is_less, then, otherwise])
        }
        _ => b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffle_stays_in_its_segment() {
        // Segments of eight lanes, as `__shfl_*_sync(mask, value, 3, 8)` gives them.
        let sources = |mode, clamp| [9, 14].map(|lane| shuffle_source(mode, lane, 3, clamp));
        assert_eq!(sources(Shuffle::Index, 0x181f), [Some(11), Some(11)]);
        assert_eq!(sources(Shuffle::Up, 0x1800), [None, Some(11)]);
        assert_eq!(sources(Shuffle::Down, 0x181f), [Some(12), None]);
        assert_eq!(sources(Shuffle::Butterfly, 0x181f), [Some(10), Some(13)]);
    }
}
