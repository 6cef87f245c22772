//! Follows a thread from a signal to what it then loads.

use std::collections::BTreeMap;

use super::HandOffFinder;
use crate::facts::flow::BlockId;
use crate::facts::paths::{self, Facts, Observer, Path};
use crate::facts::values::{EventId, Scope};
use crate::facts::waits::Wait;
use crate::facts::words::{Word, sample};
use crate::lints::fences::Fences;

struct Consumer<'a> {
    finder: &'a HandOffFinder<'a>,
    signal: EventId,
    /// What the signal is taken to hold.
    contents: Option<u64>,
    loads: BTreeMap<EventId, Scope>,
}

/// The loads that a thread makes only once it has been signalled, each with how far the fences between reach.
pub(super) fn loads_behind(
    finder: &HandOffFinder<'_>,
    signal: EventId,
    wait: Option<&Wait>,
) -> BTreeMap<EventId, Scope> {
    let program = finder.program;
    let follow = |contents| {
        let mut consumer = Consumer { finder, signal, contents, loads: BTreeMap::new() };
        let block = program.block_of(signal);
        paths::explore(
            program,
            block,
            Path { state: None, facts: Facts::at(program, block) },
            &mut consumer,
        );
        consumer.loads
    };
    let mut loads = follow(None);
    if let Some(wait) = wait {
        loads.retain(|&load, _| !wait.cycle.blocks.contains(&program.block_of(load)));
        return loads;
    }
    // The first thread to count, or to claim a word, has been handed nothing.
    let expected = program.access(signal).expected();
    let unclaimed =
        expected.filter(|pair| pair.iter().all(|&it| program.graph().as_const(it).is_some()));
    let of_first = follow(Some(unclaimed.map_or(0, |pair| sample(program, pair))));
    loads.retain(|load, _| !of_first.contains_key(load));
    loads
}

impl Observer for Consumer<'_> {
    /// `None` until the signal has been read.
    type State = Option<Fences>;

    fn event(
        &mut self,
        id: EventId,
        mut path: Path<Self::State>,
        next: &mut Vec<Path<Self::State>>,
    ) {
        let HandOffFinder { program, lanes, polls, .. } = self.finder;
        match &mut path.state {
            None if id == self.signal => {
                if self.contents.is_some() {
                    let access = program.access(id);
                    Word::of(program, access).execute(
                        program,
                        access,
                        self.contents,
                        &mut path.facts,
                    );
                }
                path.state = Some(Fences::START);
            }
            None => {}
            // What follows is behind that one.
            Some(_) if id == self.signal || polls.contains(&id) => return,
            Some(fences) => {
                fences.pass(program, lanes, id);
                if program.event(id).access().is_some_and(|access| !access.writes()) {
                    let least = self.loads.entry(id).or_insert(fences.acquired);
                    *least = fences.acquired.min(*least);
                }
            }
        }
        next.push(path);
    }

    fn edge(&mut self, _: BlockId, to: BlockId, _: &mut Path<Self::State>) -> bool {
        !self.finder.lanes.threads(to).is_clear()
    }
}
