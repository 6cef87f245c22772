//! How one thread tells its group what it has read: through a word of shared memory, or a barrier's vote.
//!
//! Such a word is followed as if it were a register. The thread that stores to it then hears its own answer, and
//! so stands for the group. A warp's votes and shuffles need no such help.

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Access, Action, Event, EventKind, Op, Space, Summaries, Value, Values};
use crate::facts::flow::{BlockId, Flow};
use crate::isa::Register;

/// The branches before a store of a constant that it may be the outcome of.
const NEAREST_BRANCHES: usize = 3;

/// An instruction, in one copy of its function.
type Place = (BlockId, usize);

#[derive(Debug, Default)]
pub(crate) struct Relays {
    /// The words of each access that are relays, with the registers that stand for them.
    words: FxHashMap<Place, SmallVec<[(usize, Register); 2]>>,
    votes: FxHashSet<Place>,
}

impl Relays {
    pub(crate) fn find(flow: &Flow, values: &Values, summaries: &Summaries) -> Self {
        let mut relays = Self::default();
        let informed = informed(values);
        if informed.is_clear() {
            return relays;
        }
        let is_informed = |value: Value| informed.contains(value.index());
        let is_outcome = |block| {
            let tests = flow.branches_taken(block).take(NEAREST_BRANCHES);
            tests.filter_map(|(from, _)| values.blocks[from].condition).any(is_informed)
        };
        let mut by_word: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut told = Vec::new();
        for event in &values.events {
            if let EventKind::Barrier(barrier) = event.kind
                && barrier.reduction.is_some_and(|vote| is_informed(vote.predicate))
            {
                relays.votes.insert(place(event));
            }
            let Some(access) = event.access().filter(|it| it.space == Space::Shared) else {
                continue;
            };
            for (part, value) in moved(access).enumerate() {
                let address = summaries.fingerprint(access.address).wrapping_add(4 * part as u32);
                let word = (address, access.size.min(4));
                by_word.entry(word).or_default().push((event, access, part, value));
                let is_answer = values.graph.as_const(value).is_some() && is_outcome(event.block);
                if access.action == Action::Store && (is_informed(value) || is_answer) {
                    told.push((word, event.block));
                }
            }
        }

        let stores = told.iter().copied().into_group_map();
        let heard = told.iter().map(|(word, _)| word).unique().filter_map(|word| {
            let hears = |load: &Event, value| {
                summaries.is_tested(value)
                    && stores[word].iter().any(|&store| flow.can_reach(store, load.block))
            };
            let uses = by_word[word].iter();
            let uses =
                uses.filter(|(event, access, _, value)| access.writes() || hears(event, *value));
            Some(uses.collect_vec()).filter(|uses| uses.iter().any(|it| !it.1.writes()))
        });
        for (uses, register) in heard.zip(Register::relays()) {
            for &(event, _, part, _) in uses {
                relays.words.entry(place(event)).or_default().push((part, register));
            }
        }
        relays
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.words.is_empty() && self.votes.is_empty()
    }

    pub(super) fn words_at(&self, place: Place) -> &[(usize, Register)] {
        self.words.get(&place).map_or(&[], SmallVec::as_slice)
    }

    pub(super) fn has_vote_at(&self, place: Place) -> bool {
        self.votes.contains(&place)
    }
}

fn place(event: &Event) -> Place {
    (event.block, event.instruction)
}

/// Each word that an access stores, or else reads.
fn moved(access: &Access) -> impl Iterator<Item = Value> + '_ {
    access.results().chain(access.written()).take(access.size.div_ceil(4) as usize)
}

/// The values that are computed from an atomic or volatile read of global memory.
fn informed(values: &Values) -> FixedBitSet {
    let graph = &values.graph;
    let mut informed = FixedBitSet::with_capacity(graph.len());
    // The second pass carries it round loops.
    for value in graph.values().chain(graph.values()) {
        let is_informed = match graph[value].op {
            Op::Read { event, .. } => values.events[event].access().is_some_and(Access::is_signal),
            _ => graph.inputs(value).any(|input| informed.contains(input.index())),
        };
        informed.set(value.index(), is_informed);
    }
    informed
}
