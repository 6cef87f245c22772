//! Path-sensitive analysis of one thread, by the *property simulation* of Das, Lerner and Seigle (ESP, PLDI
//! 2002).
//!
//! An [`Observer`] keeps a small state, such as whether a lock is held. Paths that reach a block in the same
//! state are merged, and keep only the [`Facts`] that they share. Paths in different states stay apart. The
//! cost is close to linear, and a `done` flag still stays correlated with the lock that set it.

mod evaluator;
mod facts;
mod known_bits;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

pub(crate) use evaluator::Memo;
pub(crate) use facts::Facts;
pub(crate) use known_bits::KnownBits;

use crate::facts::flow::BlockId;
use crate::facts::program::Program;
use crate::facts::values::EventId;

#[derive(Clone, Debug)]
pub(crate) struct Path<State> {
    pub state: State,
    pub facts: Facts,
}

pub(crate) trait Observer {
    /// Each block is visited once for each state, so there must be few states.
    type State: Copy + Ord + std::hash::Hash;

    /// Applies an event to a path, and adds each possible continuation to `next`.
    fn event(&mut self, event: EventId, path: Path<Self::State>, next: &mut Vec<Path<Self::State>>);

    /// Called for each edge that the path's facts allow. Returns whether to follow it.
    fn edge(&mut self, from: BlockId, to: BlockId, path: &mut Path<Self::State>) -> bool;
}

/// Follows every path from the top of `start`.
pub(crate) fn explore<O: Observer>(
    program: &Program<'_>,
    start: BlockId,
    path: Path<O::State>,
    observer: &mut O,
) {
    let mut reached = FxHashMap::from_iter([((start, path.state), path.facts)]);
    let mut pending = BTreeSet::from([(start, path.state)]);
    let (mut paths, mut next) = (Vec::new(), Vec::new());
    while let Some((block, state)) = pending.pop_first() {
        paths.push(Path { state, facts: reached[&(block, state)].clone() });
        for (event, _) in program.events_in(block) {
            paths.drain(..).for_each(|path| observer.event(event, path, &mut next));
            std::mem::swap(&mut paths, &mut next);
            merge_alike(&mut paths);
        }
        if !program.spend(4 + program.events_in(block).count()) {
            return;
        }
        for path in paths.drain(..) {
            let condition = program.condition(block);
            let truth = condition.and_then(|condition| path.facts.truth(program, condition));
            for (position, &to) in program.flow.blocks[block].successors.iter().enumerate() {
                if truth.is_some_and(|truth| truth != (position == 0)) {
                    continue;
                }
                let mut path = path.clone();
                if let (Some(condition), None) = (condition, truth) {
                    path.facts.learn(program, condition, position == 0);
                }
                if !observer.edge(block, to, &mut path) {
                    continue;
                }
                path.facts.cross(program, block, to);
                let key = (to, path.state);
                let is_new = match reached.get_mut(&key) {
                    Some(facts) => facts.meet(&path.facts),
                    None => reached.insert(key, path.facts).is_none(),
                };
                pending.extend(is_new.then_some(key));
            }
        }
    }
}

fn merge_alike<State: Ord + Copy>(paths: &mut Vec<Path<State>>) {
    paths.sort_by_key(|path| path.state);
    paths.dedup_by(|later, kept| {
        let is_alike = later.state == kept.state;
        if is_alike {
            kept.facts.meet(&later.facts);
        }
        is_alike
    });
}
