//! Follows a thread from the data that it stores to the signal that it raises.

use std::collections::BTreeMap;

use super::HandOffFinder;
use crate::facts::flow::BlockId;
use crate::facts::paths::{self, Facts, Observer, Path};
use crate::facts::values::{EventId, Scope, Sources};
use crate::lints::fences::{Fences, Others};

/// A write that tells other blocks of data.
#[derive(Debug)]
pub(crate) struct Publication {
    pub raise: EventId,
    /// The store of data that is least well ordered before it.
    pub store: EventId,
    pub fences: Fences,
}

struct Producer<'a> {
    finder: &'a HandOffFinder<'a>,
    stores: &'a [EventId],
    raises: &'a [EventId],
    /// Whether one warp raises the signal for its block.
    is_for_block: bool,
    found: BTreeMap<EventId, (EventId, Fences)>,
}

pub(super) fn follow(
    finder: &HandOffFinder<'_>,
    stores: &[EventId],
    raises: &[EventId],
) -> Vec<Publication> {
    let (program, lanes) = (finder.program, finder.lanes);
    // A kernel with no barrier may be meant for blocks of one warp.
    let has_warps =
        lanes.shape.is_given || program.events().any(|(_, it)| it.kind.waits_for_warps());
    let is_for_block =
        has_warps && raises.iter().all(|&raise| !lanes.crowd(program.block_of(raise)).warps);
    let mut producer = Producer { finder, stores, raises, is_for_block, found: BTreeMap::new() };
    let start = program.block_before(stores);
    paths::explore(
        program,
        start,
        Path { state: None, facts: Facts::at(program, start) },
        &mut producer,
    );
    producer
        .found
        .into_iter()
        .map(|(raise, (store, fences))| Publication { raise, store, fences })
        .collect()
}

impl Observer for Producer<'_> {
    /// From the first store on: the last one, and what has been ordered since.
    type State = Option<(EventId, Fences)>;

    fn event(
        &mut self,
        id: EventId,
        mut path: Path<Self::State>,
        next: &mut Vec<Path<Self::State>>,
    ) {
        let HandOffFinder { program, lanes, .. } = self.finder;
        if self.stores.contains(&id) {
            let is_of_group = self.is_for_block
                && lanes.crowd(program.block_of(id)).warps
                && program.summaries.sources(program.access(id).address).has(Sources::THREAD);
            let before = path.state.map_or(Others::Apart, |(_, fences)| fences.others);
            let others = if is_of_group { Others::AtWork } else { before };
            path.state = Some((id, Fences { published: Scope::Thread, others, ..Fences::START }));
        } else if let Some((store, fences)) = &mut path.state {
            fences.pass(program, lanes, id);
            if self.raises.contains(&id) {
                let least = self.found.entry(id).or_insert((*store, *fences));
                if fences.published < least.1.published || fences.others > least.1.others {
                    least.0 = *store;
                }
                least.1.meet(*fences);
            }
            if fences.published == Scope::Device && fences.others != Others::AtWork {
                path.state = None;
            }
        }
        next.push(path);
    }

    fn edge(&mut self, _: BlockId, to: BlockId, _: &mut Path<Self::State>) -> bool {
        let earliest = self.finder.program.flow.earliest_from(to);
        self.raises.iter().any(|&raise| earliest <= self.finder.program.block_of(raise))
    }
}
