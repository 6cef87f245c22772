//! The few runs that between them go everywhere that a search has been, for a later pass to start from.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::facts::flow::BlockId;
use crate::machine::input::Scenario;
use crate::machine::run::{Goal, Record};

/// Runs that finished, each with its steps.
#[derive(Debug, Default)]
pub(crate) struct Tours(Vec<(u64, Scenario, Vec<Landmark>)>);

/// What one run may show and another not. The round in which a loop ends is none: a longer run has had that round too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Landmark {
    Edge(BlockId, BlockId),
    Round { branch: BlockId, trips: u32 },
    Other(Goal),
}

impl Tours {
    pub(super) fn add(&mut self, Record { trace, steps, .. }: &Record, scenario: &Scenario) {
        let edges = trace.edges.keys().map(|&(from, to)| Landmark::Edge(from, to));
        let goals = trace.goals.iter().map(|&goal| match goal {
            Goal::Branch { block, trips, .. } => Landmark::Round { branch: block, trips },
            _ => Landmark::Other(goal),
        });
        self.0.push((*steps, scenario.clone(), edges.chain(goals).collect()));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn longest(&self) -> Option<Scenario> {
        self.0.iter().min_by_key(|(steps, ..)| Reverse(steps)).map(|it| it.1.clone())
    }

    /// The longest comes first, and each of the others has a landmark that those before it lack.
    pub(crate) fn scenarios(&self) -> Vec<Scenario> {
        let mut seen = FxHashSet::<Landmark>::default();
        let longest_first = self.0.iter().sorted_by_key(|(steps, ..)| Reverse(steps));
        let needed = longest_first.enumerate().filter(|(position, (.., landmarks))| {
            let known = seen.len();
            seen.extend(landmarks);
            seen.len() > known || *position == 0
        });
        needed.map(|(_, (_, scenario, _))| scenario.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shorter_run_is_kept_only_if_it_goes_somewhere_new() {
        let rounds = |count| (0..count).map(|trips| Landmark::Round { branch: 1.into(), trips });
        let run = |count: u32, detour: Option<Landmark>| {
            (count.into(), Scenario::sized(count), rounds(count).chain(detour).collect())
        };
        let detour = Landmark::Edge(2.into(), 3.into());
        let tours = Tours(vec![run(1, Some(detour)), run(2, None), run(3, None)]);
        assert_eq!(tours.scenarios(), [3, 1].map(Scenario::sized));
    }
}
